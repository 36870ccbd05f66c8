"""A model behind a server: a dialect, a transport, and what its errors mean."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from promptopt.errors import Stopped
from promptopt.models.endpoints import Endpoint
from promptopt.models.http.errors import (
    ApiError,
    RebuildRequest,
    TransientError,
    UnknownRejection,
    no_probabilities,
)
from promptopt.models.http.negotiation import Dialect, HttpCall, ServerCapabilities
from promptopt.models.http.transport import ErrorReply, Transport
from promptopt.models.request import Answer, Finish, Request, Tokens
from promptopt.models.token_estimates import likely_input, likely_tokens

log = logging.getLogger(__name__)

_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
_LONGEST_QUOTE = 300
_ABOUT_TEXT = (400, 403, 422, 451)
"""The statuses with which moderation and firewalls turn a text away."""


class HttpBackend:
    concurrency = 256
    """The most calls in flight, unless the user says otherwise."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect, transport: Transport) -> None:
        self.endpoint = endpoint
        self.identity = f"{endpoint.name} {endpoint.url}"
        self.transport = transport
        self._dialect = dialect
        self._capabilities = ServerCapabilities(endpoint.name)
        self.dropped = self._capabilities.dropped
        self._warned: set[Finish] = set()

    def build_call(self, request: Request, squeeze: int = 0) -> HttpCall:
        call = HttpCall(request, self._capabilities, squeeze)
        self._dialect.write(call)
        if request.needs_probabilities and "logprobs" not in call.sent:
            raise no_probabilities(self.endpoint.name)
        return call

    async def send(self, call: HttpCall) -> Answer:
        try:
            content = await self.transport.post(call.path, call.body())
        except ErrorReply as rejected:
            return self.classify_error(call, rejected.error)
        try:
            reply = json.loads(content)
            error = reply.get("error")
        except _UNREADABLE:
            raise self._unreadable() from None
        if error:  # Gateways report a failure upstream with status 200.
            code = error.get("code") if isinstance(error, dict) else None
            return self.classify_error(
                call, ApiError.of(code if isinstance(code, int) else 502, reply)
            )
        self._capabilities.accepted.update(call.sent.values())
        return self.fill_in_usage(call.request, self.read(reply, call.request.choices))

    def read(self, reply: Any, choices: Sequence[str]) -> Answer:
        try:
            answer = self._dialect.read(reply, choices)
        except _UNREADABLE:
            raise self._unreadable() from None
        if answer.finish == "stop" and not answer.text.strip():
            return replace(answer, finish="invalid")
        return answer

    def fill_in_usage(self, request: Request, answer: Answer) -> Answer:
        """Notes a model that reasons unasked, and estimates the tokens if none are reported."""
        spent_unseen = answer.finish == "cut_off" and not answer.text
        if not request.reasoning and (answer.tokens.reasoning or spent_unseen):
            self._capabilities.reasons_unasked = True
        if answer.tokens.input:
            return answer
        tokens = Tokens(likely_input(request), output=likely_tokens(answer.text))
        return replace(answer, tokens=tokens)

    def classify_error(self, call: HttpCall, error: ApiError) -> Answer:
        """A failed answer, if the error concerns this request alone. Otherwise raises."""
        if error.out_of_money or error.status == 401:
            raise self.fault(error)
        if error.cut_off:
            return self.fill_in_usage(call.request, Answer("", "cut_off"))
        if error.too_long:
            if call.most_output > call.request.max_tokens and call.squeeze < 2:
                raise RebuildRequest(call.squeeze + 1)
            return self.too_long(self._quote(error))
        if error.transient:
            raise self.fault(error)
        if error.filtered:
            return Answer("", "refused")
        if self._capabilities.learn(call, error):
            raise RebuildRequest(call.squeeze)
        raise (UnknownRejection(error) if error.status in _ABOUT_TEXT else self.fault(error))

    def fault(self, error: ApiError) -> TransientError | Stopped:
        endpoint, status = self.endpoint, error.status
        said = self._quote(error)
        key = endpoint.variable("API_KEY")
        if error.out_of_money:
            remedy = f"is out of credit or over its spending limit ({said}). Check the billing"
        elif error.transient:
            return TransientError(said, wait=error.wait, busy=status in (429, 503, 529))
        elif status == 401:  # The message is left out, since providers quote part of the key.
            remedy = f"does not accept the key (401). Check {key}"
        elif status == 403:
            remedy = f"denies access ({said}). Check what {key} may use"
        elif status in (404, 405) or status < 400:
            remedy = f"was not found at {endpoint.url} ({said}). Check its name and {self._address}"
        else:
            remedy = f"rejects the request ({said}). Correct that or name another model"
        return Stopped(f"{endpoint.name} {remedy}, then run the command again.")

    def too_long(self, why: str) -> Answer:
        return self._alone("too_long", f"Requests too long for {self.endpoint.name}", why)

    def turned_away(self, error: ApiError) -> Answer:
        which = f"Texts that {self.endpoint.name} turns away"
        return self._alone("refused", which, self._quote(error))

    async def close(self) -> None:
        await self.transport.close()

    def _alone(self, finish: Finish, which: str, why: str) -> Answer:
        if finish not in self._warned:
            self._warned.add(finish)
            log.warning("%s fail alone (%s)", which, why)
        return Answer("", finish)

    @property
    def _address(self) -> str:
        endpoint = self.endpoint
        lacks_path = endpoint.provider != "anthropic" and "/v1" not in endpoint.url
        return endpoint.variable("BASE_URL") + ", which usually ends in /v1" * lacks_path

    def _unreadable(self) -> TransientError:
        cause = f"the reply is not in the API's form; if none is, check {self._address}"
        return TransientError(cause, maybe_billed=True)

    def _quote(self, error: ApiError) -> str:
        key, message = self.endpoint.key, error.message
        message = message.replace(key, "[key]") if key else message
        return f"{error.status}: {message[:_LONGEST_QUOTE]}"
