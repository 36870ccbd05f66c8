"""The fake server's three APIs: the providers' documented rules, and the shapes of their replies.

A token here is four characters, and a message costs four more.
"""

import json
import math
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache


@dataclass(frozen=True)
class Reply:
    text: str = ""
    """The answer, or the error's message."""
    finish: str = "stop"
    """stop, cut_off, refused, or a provider's own word."""
    status: int = 200
    code: str | None = None
    param: str | None = None
    headers: dict | None = None
    fault: str | None = None
    """reset, timeout or bad_body."""
    probabilities: dict | None = None
    """By label. By default the answer's own label has 0.9."""
    reasoning: int = 0
    """Tokens of reasoning, which count against the output cap."""
    reasoning_text: str | None = None
    """What a Chat Completions server puts in `reasoning_content`."""

    def within(self, seen):
        room = (seen.cap or 10**9) - self.reasoning
        if tokens(self.text) <= room:
            return self
        cut = self.text[: 4 * max(0, room)]
        return replace(self, text=cut, finish="cut_off", reasoning=min(self.reasoning, seen.cap))


@dataclass
class Rules:
    """How the model behind the server behaves."""

    key: str | None = None
    rejects: tuple = ()
    """Parameters that draw a 400."""
    always_reasons: bool = False
    """Refuses effort `none` and disabled thinking, and so temperature and logprobs."""
    responses_only: bool = False
    logprobs: bool = True
    context: int = 1_000_000
    truncates: bool = False
    """Cuts a long prompt silently, as Ollama does."""
    shortest_cached: int = 1024
    efforts: tuple = ("none", "low", "medium", "high", "xhigh", "max")
    system_role: bool = True
    nested_bounds: bool = True
    """False refuses `maxItems` inside another bounded list, as Gemini does."""
    requires: dict = field(default_factory=dict)
    """Fields that a request must have, with their values."""
    errors: str = "plain"
    """`bare` gives no cause for a 400, as Gemini does. `wrapped` nests it, as OpenRouter does."""


@dataclass
class Seen:
    path: str
    body: dict
    headers: dict
    batch: bool
    messages: list = field(default_factory=list)
    schema: dict | None = None
    cap: int | None = None
    breakpoint: int = 0
    """How many messages the provider is asked to cache."""
    reply: Reply | None = None
    usage: dict | None = None
    """input, cached, writes and output, once the request is billed."""


class Refusal(Exception):
    def __init__(self, message, param=None, code=None, status=400):
        self.reply = Reply(message, status=status, code=code, param=param)


def tokens(text):
    return (len(text) + 3) // 4


def error_body(reply, anthropic, style="plain"):
    if style == "bare" and reply.status == 400:
        message = "Request contains an invalid argument."
        return [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]
    if style == "wrapped":
        metadata = {"raw": json.dumps(error_body(reply, anthropic))}
        error = {"message": "Provider returned error", "code": reply.status, "metadata": metadata}
        return {"error": error}
    if anthropic:
        kind = "invalid_request_error" if reply.status == 400 else "api_error"
        details = {"error_code": reply.code}
        return {"type": "error", "error": {"type": kind, "message": reply.text, "details": details}}
    kind = "insufficient_quota" if reply.code == "insufficient_quota" else "invalid_request_error"
    error = {"message": reply.text, "type": kind, "param": reply.param, "code": reply.code}
    return {"error": error}


class PromptCache:
    """A prefix is readable only once a request that wrote it has been answered."""

    def __init__(self):
        self._stored = set()

    def look_up(self, seen, rules):
        sizes = [tokens(message["content"]) + 4 for message in seen.messages]
        total, shared = sum(sizes), sum(sizes[: seen.breakpoint])
        if rules.truncates:
            total = _truncated(seen.messages, sizes, rules.context)
        elif total + (seen.cap or 0) > rules.context:
            message = f"This model's maximum context length is {rules.context} tokens."
            if seen.path == "/v1/messages":
                message = f"prompt is too long: {total} tokens > {rules.context} maximum"
            raise Refusal(message)
        if shared < rules.shortest_cached:
            seen.breakpoint = shared = 0
        hit = shared and self._key(seen) in self._stored
        return {"input": total, "cached": shared if hit else 0, "writes": 0 if hit else shared}

    def store(self, seen):
        if seen.breakpoint:
            self._stored.add(self._key(seen))

    def _key(self, seen):
        texts = [message["content"] for message in seen.messages[: seen.breakpoint]]
        return hash((seen.body["model"], str(seen.schema), *texts))


def _truncated(messages, sizes, context):
    total = sum(sizes)
    for message, size in zip(messages[:-1], sizes, strict=False):
        if total > context and message["role"] != "system":
            total -= size
    return total if total <= context else context // 2 + 2


def _check_fields(body, allowed, rules):
    for name, value in body.items():
        if (name not in allowed and name not in rules.requires) or name in rules.rejects:
            raise Refusal(f"Unsupported parameter: '{name}'", name, "unsupported_parameter")
        if value is None:
            raise Refusal(f"Invalid type for '{name}': got null", name, "invalid_type")
    for name, value in rules.requires.items():
        if body.get(name) != value:
            raise Refusal(f"{name} must be set to {json.dumps(value)}")


def _check_effort(body, name, effort, rules):
    if (rules.always_reasons and effort == "none") or effort not in (None, *rules.efforts):
        raise Refusal(f"Unsupported value: '{name}' does not support '{effort}'", name)
    if rules.always_reasons or effort not in (None, "none"):
        for other in ("temperature", "top_logprobs"):
            if other in body:
                raise Refusal(f"'{other}' is not supported with reasoning effort", other)
    if body.get("top_logprobs", 0) > 20:
        raise Refusal("top_logprobs must be at most 20", "top_logprobs")


def _check_schema(schema, name, banned=(), all_required=True):
    """Objects are closed and, for OpenAI, require every property."""
    if any(word in schema for word in banned):
        raise Refusal(f"{name}: the schema has an unsupported bound", name)
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        optional = all_required and set(schema.get("required", ())) != set(properties)
        if optional or schema.get("additionalProperties") is not False:
            raise Refusal(f"Invalid schema for {name}: objects must be closed and required", name)
    inner = [*properties.values(), *schema.get("anyOf", ()), *schema.get("$defs", {}).values()]
    for part in inner + ([schema["items"]] if "items" in schema else []):
        _check_schema(part, name, banned, all_required)


def _parts(schema):
    """The schema and every object in it. References are not followed."""
    if isinstance(schema, dict):
        yield schema
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _parts(inner)


def _resolved(part, definitions):
    if isinstance(part, list):
        return [_resolved(inner, definitions) for inner in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        return definitions[part["$ref"].removeprefix("#/$defs/")]
    return {key: _resolved(inner, definitions) for key, inner in part.items() if key != "$defs"}


def _read_openai_schema(seen, name, rules):
    """Checks `seen.schema`, and puts its definitions in place so that scripts can read it."""
    _check_schema(seen.schema, name)
    parts = list(_parts(seen.schema))
    if sum(len(part.get("enum", ())) for part in parts) > 1000:
        raise Refusal(f"Invalid schema for {name}: at most 1000 enum values in total", name)
    items = [part["items"] for part in parts if "maxItems" in part]
    if not rules.nested_bounds and any("maxItems" in part for part in _parts(items)):
        raise Refusal("The specified schema produces a constraint that has too many states")
    if definitions := seen.schema.get("$defs"):
        seen.schema = _resolved(seen.schema, definitions)


def _flatten(seen, messages, mark):
    """OpenAI takes a breakpoint on an assistant message, and ignores it."""
    ignored = "assistant" if mark == "prompt_cache_breakpoint" else None
    for message in messages:
        if not isinstance(content := message["content"], str):
            message = {"role": message["role"], "content": "".join(p["text"] for p in content)}
            if message["role"] != ignored and any(mark in part for part in content):
                seen.breakpoint = len(seen.messages) + 1
        seen.messages.append(message)
    if not seen.messages or seen.messages[-1]["role"] != "user":
        raise Refusal("The last message must be the user's")


def _logprobs(seen, reply, rules):
    if not (rules.logprobs and "top_logprobs" in seen.body and reply.finish == "stop"):
        return None
    labels = (seen.schema or {}).get("properties", {}).get("label", {}).get("enum", ())
    chances = reply.probabilities and tuple(reply.probabilities.items())
    return _tokenised(reply.text, tuple(labels), chances)


@lru_cache(maxsize=256)
def _tokenised(text, labels, chances):
    """One token before the label, one for it, and one after."""

    def token(piece, chance=1.0):
        logprob = math.log(chance) if chance else -9999.0
        return {"token": piece, "logprob": logprob, "bytes": list(piece.encode())}

    match = re.fullmatch(r'(.*"label":\s*")(.*?)(".*)', text, re.DOTALL)
    if not match:
        return [token(text) | {"top_logprobs": []}]
    before, spelt, after = match.groups()
    label = json.loads(f'"{spelt}"')
    others = [other for other in labels if other != label]
    chances = dict(
        chances or {label: 0.9 if others else 1} | {o: 0.1 / len(others) for o in others}
    )
    top = [token(f'{spelt if name == label else name}"', p) for name, p in chances.items()]
    return [
        token(before) | {"top_logprobs": [token(before)]},
        token(f'{spelt}"', chances[label]) | {"top_logprobs": top},
        token(after[1:]) | {"top_logprobs": [token(after[1:])]},
    ]


def _bill(seen, reply):
    seen.usage["output"] = tokens(reply.text) + reply.reasoning
    return [seen.usage[name] for name in ("input", "cached", "writes", "output")]


_OPENAI = {"model", "temperature", "top_p", "top_logprobs", "store"}
_OPENAI |= {"prompt_cache_options", "prompt_cache_key"}


def _implicit_breakpoint(seen):
    if seen.body.get("prompt_cache_options", {}).get("mode") != "explicit":
        seen.breakpoint = seen.breakpoint or len(seen.messages)


class Chat:
    fields = _OPENAI | {"messages", "max_tokens", "max_completion_tokens", "reasoning_effort"}
    fields |= {"seed", "logprobs", "response_format", "stop", "stream"}

    def read(self, seen, rules):
        body = seen.body
        _flatten(seen, body["messages"], "prompt_cache_breakpoint")
        spec = body.get("response_format", {}).get("json_schema", {})
        seen.schema = spec.get("schema")
        seen.cap = body.get("max_completion_tokens") or body.get("max_tokens")
        if rules.responses_only:
            message = "This model is only supported in v1/responses and not in v1/chat/completions."
            raise Refusal(message, "model", status=404)
        _check_fields(body, self.fields, rules)
        if rules.always_reasons and "max_tokens" in body:
            raise Refusal("'max_tokens' is not supported with this model", "max_tokens")
        _check_effort(body, "reasoning_effort", body.get("reasoning_effort"), rules)
        if spec.get("strict"):
            _read_openai_schema(seen, "response_format", rules)
        if not rules.system_role and seen.messages[0]["role"] == "system":
            raise Refusal("Conversation roles must alternate user/assistant/...", status=500)
        _implicit_breakpoint(seen)

    def write(self, seen, reply, rules):
        read, cached, writes, output = _bill(seen, reply)
        refused = reply.finish == "refused"
        message = {"role": "assistant", "content": None if refused else reply.text}
        if reply.reasoning_text:
            message["reasoning_content"] = reply.reasoning_text
        logprobs = _logprobs(seen, reply, rules)
        choice = {
            "index": 0,
            "message": message | {"refusal": reply.text if refused else None},
            "finish_reason": {"cut_off": "length", "refused": "stop"}.get(
                reply.finish, reply.finish
            ),
            "logprobs": logprobs and {"content": logprobs},
        }
        usage = {
            "prompt_tokens": read,
            "completion_tokens": output,
            "total_tokens": read + output,
            "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": writes},
            "completion_tokens_details": {"reasoning_tokens": reply.reasoning},
        }
        head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 0}
        return head | {"model": seen.body["model"], "choices": [choice], "usage": usage}


class Responses:
    fields = _OPENAI | {"input", "max_output_tokens", "reasoning", "include", "text"}

    def read(self, seen, rules):
        body = seen.body
        _flatten(seen, body["input"], "prompt_cache_breakpoint")
        seen.schema = body.get("text", {}).get("format", {}).get("schema")
        seen.cap = body.get("max_output_tokens")
        _check_fields(body, self.fields, rules)
        _check_effort(body, "reasoning.effort", body.get("reasoning", {}).get("effort"), rules)
        if seen.cap is not None and seen.cap < 16:
            raise Refusal("integer below minimum value", "max_output_tokens")
        if seen.schema:
            _read_openai_schema(seen, "text.format", rules)
        _implicit_breakpoint(seen)

    def write(self, seen, reply, rules):
        read, cached, writes, output = _bill(seen, reply)
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        part["logprobs"] = _logprobs(seen, reply, rules) or []
        if reply.finish == "refused":
            part = {"type": "refusal", "refusal": reply.text}
        reasons = {"stop": None, "refused": None, "cut_off": "max_output_tokens"}
        reason = reasons.get(reply.finish, reply.finish)
        return {
            "id": "resp_1",
            "object": "response",
            "error": None,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": [
                {"type": "reasoning", "id": "rs_1", "summary": []},
                {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]},
            ],
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": writes},
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": reply.reasoning},
                "total_tokens": read + output,
            },
        }


class Messages:
    fields = frozenset({"model", "max_tokens", "messages", "system", "thinking", "output_config"})

    def read(self, seen, rules):
        body = seen.body
        system = [{"role": "system", "content": body["system"]}] if "system" in body else []
        _flatten(seen, system + body["messages"], "cache_control")
        seen.schema = body.get("output_config", {}).get("format", {}).get("schema")
        seen.cap = body.get("max_tokens")
        _check_fields(body, self.fields, rules)
        if not seen.cap or "anthropic-version" not in seen.headers:
            raise Refusal("max_tokens and the anthropic-version header are required")
        if any(message["role"] == "system" for message in body["messages"]):
            raise Refusal("messages: use the top-level system parameter")
        if not all(message["content"].strip() for message in seen.messages):
            raise Refusal("messages: text content blocks must contain non-whitespace text")
        effort = body.get("output_config", {}).get("effort", "high")
        if effort == "none" or effort not in rules.efforts:
            raise Refusal(f"output_config.effort: this model does not support '{effort}'")
        thinking = body.get("thinking", {}).get("type", "adaptive")
        if rules.always_reasons and thinking != "adaptive":
            raise Refusal(f'"thinking.type.{thinking}" is not supported. Use output_config.effort.')
        if seen.schema:
            banned = ("maxItems", "minimum", "maximum", "minLength", "maxLength")
            _check_schema(seen.schema, "output_config.format", banned, all_required=False)

    def write(self, seen, reply, rules):
        read, cached, writes, output = _bill(seen, reply)
        thinking = [{"type": "thinking", "thinking": "", "signature": "s"}] * bool(reply.reasoning)
        reasons = {"stop": "end_turn", "cut_off": "max_tokens", "refused": "refusal"}
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": seen.body["model"],
            "content": [*thinking, {"type": "text", "text": reply.text}],
            "stop_reason": reasons.get(reply.finish, reply.finish),
            "usage": {
                "input_tokens": read - cached - writes,
                "cache_read_input_tokens": cached or None,
                "cache_creation_input_tokens": writes or None,
                "output_tokens": output,
                "output_tokens_details": {"thinking_tokens": reply.reasoning},
            },
        }


APIS = {"/v1/chat/completions": Chat(), "/v1/responses": Responses(), "/v1/messages": Messages()}
