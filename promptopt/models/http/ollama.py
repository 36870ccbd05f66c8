"""Detects when Ollama drops part of an over-long prompt, which it does without an error."""

import json
from contextlib import suppress

from promptopt.errors import Stopped
from promptopt.models.endpoints import Endpoint
from promptopt.models.http.backend import HttpBackend
from promptopt.models.http.errors import TransientError
from promptopt.models.http.negotiation import Dialect, HttpCall
from promptopt.models.http.transport import AiohttpTransport, ErrorReply
from promptopt.models.request import Answer, Request
from promptopt.models.token_estimates import likely_input, likely_prefix, likely_tokens

_REMEDY = "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or set num_ctx in a Modelfile"
_SLACK = 16
_MOST_CHARACTERS_A_TOKEN = 7


class OllamaBackend(HttpBackend):
    """Fails an answer when the token counts show that Ollama read only part of its prompt."""

    concurrency = 4
    """Ollama answers one request at a time by default, and queues the rest."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect, transport: AiohttpTransport) -> None:
        super().__init__(endpoint, dialect, transport)
        self._plain = transport
        self._context: int | None = None
        self._asked = False

    async def send(self, call: HttpCall) -> Answer:
        answer = await super().send(call)
        if not answer.tokens.input:  # It was rejected before it was read.
            return answer
        if not self._asked:
            self._context = await self._context_length()
            self._asked = True
        if not _was_cut(call.request, answer.tokens.input, self._context):
            return answer
        name = self.endpoint.name
        if likely_prefix(call.request.prefix) > (self._context or answer.tokens.input):
            raise Stopped(
                f"{name} cuts the prompt short: it is longer than the context. {_REMEDY}."
            )
        return self.too_long(f"Ollama cut the prompt short. {_REMEDY}")

    async def _context_length(self) -> int | None:
        """Known only once the model is loaded, which the first answer ensures."""
        names = (self.endpoint.model, f"{self.endpoint.model}:latest")
        url = self.endpoint.url.removesuffix("/v1") + "/api/ps"
        with suppress(ErrorReply, TransientError, ValueError, KeyError, TypeError):
            for loaded in json.loads(await self._plain.request("GET", url))["models"]:
                if loaded["name"] in names:
                    return int(loaded["context_length"])
        return None


def _was_cut(request: Request, read: int, context: int | None) -> bool:
    """Decides from the number of tokens read. Close to the limit, it errs towards yes."""
    characters = sum(len(" ".join(text.split())) for _, text in request.messages)
    if characters > _MOST_CHARACTERS_A_TOKEN * read and (context is None or characters > context):
        return True
    if context is None:
        return False
    # Ollama drops the oldest messages until the rest fit, so less than one of them is left free.
    droppable = [likely_tokens(text) for role, text in request.messages[:-1] if role != "system"]
    if read + 2 * max(droppable, default=0) + _SLACK >= context:
        return True
    # If they still do not fit, it keeps enough tokens to fill half of the context.
    return 0 <= read - context // 2 <= _SLACK and likely_input(request) > 0.65 * context
