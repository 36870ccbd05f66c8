"""The Chat Completions API of OpenAI and of compatible servers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from promptopt.models.cache_keys import prefix_key, to_json
from promptopt.models.http.bodies import encode_items, list_field
from promptopt.models.http.errors import TransientError
from promptopt.models.http.logprobs import alternatives_wanted, label_probabilities
from promptopt.models.http.negotiation import HttpCall, efforts_from
from promptopt.models.http.schemas import within_enum_limit, without_bounds
from promptopt.models.request import Answer, Finish, Message, Tokens
from promptopt.util.answer_text import object_in_reasoning, without_reasoning

# Gateways pass on the finish reasons of the service behind them.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("", "stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("complete", "completed"), "stop"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "cut_off"),
    **dict.fromkeys(("content_filter", "refusal"), "refused"),
}
_EXPLICIT = {"mode": "explicit"}


@dataclass(frozen=True)
class ChatCompletions:
    """The dialect of `/chat/completions`."""

    model: str
    effort: str | None
    at_openai: bool = False
    """For OpenAI's own API, also on Azure: turns storage off, and sets a cache breakpoint."""

    def write(self, call: HttpCall) -> None:
        request = call.request
        effort = negotiate_effort(call, self.effort)
        caps = ("max_tokens", "max_completion_tokens")
        usual, other = reversed(caps) if self.at_openai else caps
        fields: dict[str, Any] = {
            "model": self.model,
            call.negotiate("output_cap", usual) or other: call.cap_output(reasons=effort == "low"),
            "reasoning_effort": effort,
            "temperature": call.negotiate("temperature", request.temperature),
        }
        if request.temperature and call.negotiate("seed", True):
            fields["seed"] = request.attempt
        if wanted := negotiate_logprobs(call):
            fields |= {"logprobs": True, "top_logprobs": wanted}
        if schema := negotiate_schema(call):
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.at_openai and call.negotiate("store", True):
            fields["store"] = False
        # A gateway that bills cache writes has OpenAI behind it, and would bill one for every row.
        if self.at_openai or call.capabilities.bills_cache_writes:
            fields |= negotiate_prompt_cache(call)
        call.path, call.fields = "/chat/completions", fields
        write_messages(call, "messages", "text")

    def read(self, reply: Any, choices: Sequence[str]) -> Answer:
        choice = reply["choices"][0]
        message, reason = choice.get("message") or {}, (choice.get("finish_reason") or "").lower()
        if reason in ("error", "abort"):
            raise TransientError(f"the server ended its answer with {reason!r}", maybe_billed=True)
        tokens = _tokens(reply.get("usage") or {})
        if message.get("refusal"):
            return Answer(message["refusal"], "refused", tokens=tokens)
        logprobs = choice.get("logprobs")
        logprobs = logprobs.get("content") if isinstance(logprobs, dict) else None
        finish = _FINISHES.get(reason, "invalid")
        return Answer(
            _text(message, finished=finish == "stop"),
            finish,
            label_probabilities(logprobs, choices),
            tokens,
        )


def negotiate_effort(call: HttpCall, effort: str | None) -> str | None:
    return call.negotiate("effort", *efforts_from(effort if call.request.reasoning else "none"))


def negotiate_logprobs(call: HttpCall) -> int | None:
    choices = call.request.choices
    return call.negotiate("logprobs", *alternatives_wanted(choices)) if choices else None


def negotiate_schema(call: HttpCall) -> dict[str, Any] | None:
    schema = call.request.schema
    if schema is None or not (text := call.negotiate("schema", to_json(schema))):
        return None
    if (unbounded := without_bounds(text)) != text:
        text = call.negotiate("schema_bounds", text) or unbounded
    return {"name": "answer", "strict": True, "schema": within_enum_limit(text)}


def negotiate_prompt_cache(call: HttpCall) -> dict[str, Any]:
    """The fields that have OpenAI cache the prefix alone.

    By default it would cache each whole request, at a premium, and never read one back.
    """
    key = prefix_key(call.request.prefix)[:16].hex()  # Routes a prefix's requests to one cache.
    return {
        "prompt_cache_options": call.negotiate("prompt_cache", True) and _EXPLICIT,
        "prompt_cache_key": call.negotiate("prompt_cache_key", True) and key,
    }


def write_messages(call: HttpCall, field: str, part_type: str) -> None:
    """Sets the call's messages. `field` and `part_type` differ between OpenAI's two APIs."""
    prefix, turns = call.request.prefix, call.request.turns
    if prefix and prefix[0].role == "system" and not call.negotiate("system_role", True):
        # Some chat templates have no system role, so its text opens the first user message.
        system, (role, text), *rest = call.request.messages
        folded = (Message(role, f"{system.content}\n\n{text}"), *rest)
        prefix, turns = folded[: len(prefix) - 1], folded[len(prefix) - 1 :]
    breakpoint_type = part_type if "prompt_cache" in call.sent else None
    call.messages = lambda: list_field(
        field, _encoded_prefix(prefix, breakpoint_type), encode_items(_as_dicts(turns))
    )


@lru_cache(maxsize=64)
def _encoded_prefix(prefix: tuple[Message, ...], breakpoint_type: str | None) -> bytes:
    messages = _as_dicts(prefix)
    # OpenAI ignores a breakpoint on an assistant message, so the last example's answer is not
    # cached.
    inputs = [message for message in messages if message["role"] != "assistant"]
    if breakpoint_type and inputs:
        part = {"type": breakpoint_type, "text": inputs[-1]["content"]}
        inputs[-1]["content"] = [part | {"prompt_cache_breakpoint": _EXPLICIT}]
    return encode_items(messages)


def _as_dicts(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [{"role": role, "content": content} for role, content in messages]


def _text(message: Mapping[str, Any], *, finished: bool) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    if finished and not content.strip():
        # A schema can keep a model from ever writing `</think>`. The server's parser then takes
        # the whole answer for reasoning.
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        return object_in_reasoning(reasoning) if isinstance(reasoning, str) else ""
    return without_reasoning(content)


def _tokens(usage: Mapping[str, Any]) -> Tokens:
    cache = usage.get("prompt_tokens_details") or {}
    details = usage.get("completion_tokens_details") or {}
    read, written = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
    # xAI bills reasoning, but counts it only in the total.
    unlisted = max(0, int(usage.get("total_tokens") or 0) - read - written)
    return Tokens(
        input=read,
        cached=int(cache.get("cached_tokens") or 0),
        cache_writes=int(cache.get("cache_write_tokens") or 0),
        output=written + unlisted,
        reasoning=int(details.get("reasoning_tokens") or unlisted),
    )
