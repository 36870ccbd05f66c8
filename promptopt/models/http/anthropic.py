"""Anthropic's Messages API. It has no temperature, seed or log-probabilities."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from promptopt.models.cache_keys import to_json
from promptopt.models.http.bodies import encode_items, list_field
from promptopt.models.http.negotiation import HttpCall, efforts_from
from promptopt.models.request import Answer, Finish, Message, Tokens

_FINISHES: dict[str | None, Finish] = {
    None: "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "cut_off",
    "refusal": "refused",
    "model_context_window_exceeded": "too_long",
    "schema_enforcement_failed": "invalid",
    "tool_use": "invalid",
    "pause_turn": "invalid",
}


@dataclass(frozen=True)
class AnthropicMessages:
    """The dialect of `/v1/messages`."""

    model: str
    effort: str | None

    def write(self, call: HttpCall) -> None:
        request = call.request
        if request.reasoning:
            thinking = call.negotiate("thinking", "adaptive")
            wanted = "low" if self.effort in ("none", "minimal") else self.effort
            effort = call.negotiate("effort", *efforts_from(wanted))
        else:
            # With no tools in the request, `between_tools` also turns thinking off.
            thinking = call.negotiate("thinking", "disabled", "between_tools")
            effort = None if thinking else call.negotiate("effort", "low")
        schema = request.schema and call.negotiate("schema", to_json(request.schema))
        output = {"effort": effort, "format": _format(schema) if schema else None}
        system, examples = _prefix(request.prefix, bool(call.negotiate("prompt_cache", True)))
        call.path = "/v1/messages"
        call.fields = {
            "model": self.model,
            "max_tokens": call.cap_output(reasons=not thinking),
            "thinking": thinking and {"type": thinking},
            "output_config": {name: value for name, value in output.items() if value} or None,
            "system": system + _system(request.turns) or None,
        }
        call.messages = lambda: list_field(
            "messages", examples, encode_items(_turns(request.turns))
        )

    def read(self, reply: Any, choices: Sequence[str]) -> Answer:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        finish = _FINISHES.get(reply.get("stop_reason"), "invalid")
        tokens = _tokens(reply.get("usage") or {})
        return Answer("" if finish == "invalid" else text, finish, tokens=tokens)


@lru_cache(maxsize=64)
def _format(schema: Any) -> dict[str, Any]:
    from anthropic import transform_schema

    return {"type": "json_schema", "schema": transform_schema(json.loads(schema))}


@lru_cache(maxsize=64)
def _prefix(prefix: tuple[Message, ...], marked: bool) -> tuple[list[dict[str, Any]], bytes]:
    """The system blocks and the encoded examples. If `marked`, all of them are cached."""
    system, turns = _system(prefix), _turns(prefix)
    blocks = system + [turn["content"][0] for turn in turns]
    if marked and blocks:
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return system, encode_items(turns)


def _system(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [_block(text) for role, text in messages if role == "system" and text.strip()]


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [
        {"role": role, "content": [_block(text)]} for role, text in messages if role != "system"
    ]


def _block(text: str) -> dict[str, Any]:
    """The API rejects a blank block, and one blank row must not stop a job."""
    return {"type": "text", "text": text if text.strip() else '""'}


def _tokens(usage: Mapping[str, Any]) -> Tokens:
    cached = int(usage.get("cache_read_input_tokens") or 0)
    writes = int(usage.get("cache_creation_input_tokens") or 0)
    return Tokens(
        input=int(usage.get("input_tokens") or 0) + cached + writes,
        cached=cached,
        cache_writes=writes,
        output=int(usage.get("output_tokens") or 0),
        reasoning=int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0),
    )
