"""OpenAI's Responses API, for a model that Chat Completions does not serve.

Chat Completions is tried first, because any server that `OPENAI_BASE_URL` names is likely to
have it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from promptopt.models.http.errors import TransientError
from promptopt.models.http.logprobs import label_probabilities
from promptopt.models.http.negotiation import HttpCall
from promptopt.models.http.openai_chat import (
    ChatCompletions,
    negotiate_effort,
    negotiate_logprobs,
    negotiate_prompt_cache,
    negotiate_schema,
    write_messages,
)
from promptopt.models.request import Answer, Finish, Tokens

_SMALLEST_CAP = 16
_FINISHES: dict[str | None, Finish] = {
    None: "stop",
    "max_output_tokens": "cut_off",
    "content_filter": "refused",
}


class ChatOrResponses:
    """OpenAI's dialect: Chat Completions, until the server says that a model needs Responses."""

    def __init__(self, model: str, effort: str | None) -> None:
        self._chat = ChatCompletions(model, effort, at_openai=True)

    def write(self, call: HttpCall) -> None:
        if call.negotiate("endpoint", "chat/completions"):
            self._chat.write(call)
        else:
            _write(call, self._chat.model, self._chat.effort)

    def read(self, reply: Any, choices: Sequence[str]) -> Answer:
        return self._chat.read(reply, choices) if "choices" in reply else _read(reply, choices)


def _write(call: HttpCall, model: str, effort: str | None) -> None:
    request = call.request
    effort = negotiate_effort(call, effort)
    call.most_output = max(_SMALLEST_CAP, call.cap_output(reasons=effort != "none"))
    fields: dict[str, Any] = {
        "model": model,
        "store": False,  # Never dropped: Responses stores everything unless told not to.
        "max_output_tokens": call.most_output,
        "reasoning": effort and {"effort": effort},
        "temperature": call.negotiate("temperature", request.temperature),
    }
    if wanted := negotiate_logprobs(call):
        fields |= {"include": ["message.output_text.logprobs"], "top_logprobs": wanted}
    if schema := negotiate_schema(call):
        fields["text"] = {"format": {"type": "json_schema", **schema}}
    call.path, call.fields = "/responses", fields | negotiate_prompt_cache(call)
    write_messages(call, "input", "input_text")


def _read(reply: Any, choices: Sequence[str]) -> Answer:
    if reply.get("status") in ("failed", "cancelled"):
        raise TransientError(
            f"the server ended its answer with {reply['status']!r}", maybe_billed=True
        )
    messages = [item for item in reply["output"] if item["type"] == "message"]
    parts = [
        part for item in messages if item.get("phase") != "commentary" for part in item["content"]
    ]
    tokens = _tokens(reply.get("usage") or {})
    for part in parts:
        if part["type"] == "refusal":
            return Answer(part["refusal"], "refused", tokens=tokens)
    logprobs = [token for part in parts for token in part.get("logprobs") or ()]
    return Answer(
        "".join(part["text"] for part in parts),
        _FINISHES.get((reply.get("incomplete_details") or {}).get("reason"), "invalid"),
        label_probabilities(logprobs, choices),
        tokens,
    )


def _tokens(usage: Mapping[str, Any]) -> Tokens:
    cache = usage.get("input_tokens_details") or {}
    return Tokens(
        input=int(usage.get("input_tokens") or 0),
        cached=int(cache.get("cached_tokens") or 0),
        cache_writes=int(cache.get("cache_write_tokens") or 0),
        output=int(usage.get("output_tokens") or 0),
        reasoning=int((usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0),
    )
