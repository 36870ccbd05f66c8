"""Chat Completions, as OpenAI and compatible servers speak it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from promptopt.models.cache_keys import to_json
from promptopt.models.http.errors import TransientError
from promptopt.models.http.logprobs import alternatives_wanted, label_probabilities
from promptopt.models.http.negotiation import HttpCall, encode, splice
from promptopt.models.request import Answer, Finish, Message, Tokens

# Gateways pass on the words of the service behind them.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("", "stop", "eos", "eos_token", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "cut_off"),
    **dict.fromkeys(("content_filter", "refusal"), "refused"),
}
_INLINE_REASONING = re.compile(r"\s*<think>.*?(</think>\s*|\Z)", re.DOTALL)

EXPLICIT = {"mode": "explicit"}


@dataclass(frozen=True)
class ChatCompletions:
    model: str
    effort: str | None
    at_openai: bool = False
    """Adds what only OpenAI knows: storage off, and a cache breakpoint after the prefix."""
    cap_names: tuple[str, str] = ("max_tokens", "max_completion_tokens")

    def write(self, call: HttpCall) -> None:
        request = call.request
        effort = pick_effort(call, self.effort)
        cap = call.pick("output_cap", self.cap_names[0]) or self.cap_names[1]
        fields: dict[str, Any] = {
            "model": self.model,
            cap: call.cap_output(reasons=effort == "low"),
            "reasoning_effort": effort,
            "temperature": call.pick("temperature", request.temperature),
        }
        if request.temperature and call.pick("seed", True):
            fields["seed"] = request.attempt
        if wanted := pick_logprobs(call):
            fields |= {"logprobs": True, "top_logprobs": wanted}
        if schema := pick_schema(call):
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self.at_openai and call.pick("store", True):
            fields["store"] = False
        if marked := bool(self.at_openai and call.pick("prompt_cache", True)):
            fields["prompt_cache_options"] = EXPLICIT
        call.path = "/chat/completions"
        call.body = lambda: splice(
            given(fields), "messages", _prefix(request.prefix, marked), plain(request.turns)
        )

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
        return Answer(
            _text(message.get("content") or ""),
            _FINISHES.get(reason, "invalid"),
            label_probabilities(logprobs, choices),
            tokens,
        )


def pick_effort(call: HttpCall, effort: str | None) -> str | None:
    if call.request.reasoning:
        return call.pick("effort", effort)
    return call.pick("effort", "none", "low")


def pick_logprobs(call: HttpCall) -> int | None:
    choices = call.request.choices
    return call.pick("logprobs", *alternatives_wanted(choices)) if choices else None


def pick_schema(call: HttpCall) -> dict[str, Any] | None:
    schema = call.request.schema
    if schema is None or not call.pick("schema", to_json(schema)):
        return None
    return {"name": "answer", "strict": True, "schema": schema}


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Servers may reject a null where they accept an absent key."""
    return {name: value for name, value in fields.items() if value is not None}


def plain(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [{"role": role, "content": content} for role, content in messages]


@lru_cache(maxsize=64)
def _prefix(prefix: tuple[Message, ...], marked: bool) -> bytes:
    messages = plain(prefix)
    if marked and messages:
        part = {"type": "text", "text": prefix[-1].content, "prompt_cache_breakpoint": EXPLICIT}
        messages[-1]["content"] = [part]
    return encode(messages)[1:-1]


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    reasoning = _INLINE_REASONING.match(content)
    return str(content[reasoning.end() :] if reasoning else content)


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
