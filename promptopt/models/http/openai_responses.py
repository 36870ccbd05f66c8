"""OpenAI's dialect: Chat Completions, or Responses for a model that only that API serves.

Chat comes first because it can put a cache breakpoint after the last example's answer, and
because any server that `OPENAI_BASE_URL` names is likely to speak it.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from promptopt.models.http.errors import TransientError
from promptopt.models.http.logprobs import label_probabilities
from promptopt.models.http.negotiation import HttpCall, encode, splice
from promptopt.models.http.openai_chat import (
    EXPLICIT,
    ChatCompletions,
    given,
    pick_effort,
    pick_logprobs,
    pick_schema,
    plain,
)
from promptopt.models.request import Answer, Finish, Message, Tokens

_SMALLEST_CAP = 16
_FINISHES: dict[str | None, Finish] = {
    None: "stop",
    "max_output_tokens": "cut_off",
    "content_filter": "refused",
}


class ChatOrResponses:
    def __init__(self, model: str, effort: str | None) -> None:
        caps = ("max_completion_tokens", "max_tokens")
        self._chat = ChatCompletions(model, effort, at_openai=True, cap_names=caps)

    def write(self, call: HttpCall) -> None:
        if call.pick("endpoint", "chat/completions"):
            self._chat.write(call)
        else:
            _write(call, self._chat.model, self._chat.effort)

    def read(self, reply: Any, choices: Sequence[str]) -> Answer:
        return self._chat.read(reply, choices) if "choices" in reply else _read(reply, choices)


def _write(call: HttpCall, model: str, effort: str | None) -> None:
    request = call.request
    effort = pick_effort(call, effort)
    call.most_output = max(_SMALLEST_CAP, call.cap_output(reasons=effort != "none"))
    fields: dict[str, Any] = {
        "model": model,
        "store": False,  # Never given up: Responses stores everything unless told not to.
        "max_output_tokens": call.most_output,
        "reasoning": effort and {"effort": effort},
        "temperature": call.pick("temperature", request.temperature),
    }
    if wanted := pick_logprobs(call):
        fields |= {"include": ["message.output_text.logprobs"], "top_logprobs": wanted}
    if schema := pick_schema(call):
        fields["text"] = {"format": {"type": "json_schema", **schema}}
    if marked := bool(call.pick("prompt_cache", True)):
        fields["prompt_cache_options"] = EXPLICIT
    call.path = "/responses"
    call.body = lambda: splice(
        given(fields), "input", _prefix(request.prefix, marked), plain(request.turns)
    )


@lru_cache(maxsize=64)
def _prefix(prefix: tuple[Message, ...], marked: bool) -> bytes:
    messages = plain(prefix)
    inputs = [message for message in messages if message["role"] != "assistant"]
    if marked and inputs:  # Only an input part can carry a breakpoint.
        last = inputs[-1]
        part = {"type": "input_text", "text": last["content"], "prompt_cache_breakpoint": EXPLICIT}
        last["content"] = [part]
    return encode(messages)[1:-1]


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
