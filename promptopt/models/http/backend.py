"""One model on one server: builds its calls, reads its replies and decides what its errors mean."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from promptopt.data.text import digest
from promptopt.errors import Stopped
from promptopt.models.endpoints import Endpoint
from promptopt.models.http.bodies import merge
from promptopt.models.http.errors import ApiError, RebuildRequest, TransientError, UnknownRejection
from promptopt.models.http.negotiation import (
    LEFT_OUT,
    REASONING_CUTS,
    Dialect,
    Fallbacks,
    HttpCall,
    ServerCapabilities,
)
from promptopt.models.http.transport import ErrorReply, Transport
from promptopt.models.request import Answer, Finish, Request, Tokens, no_probabilities
from promptopt.models.token_estimates import likely_input, likely_tokens
from promptopt.util.answer_text import is_json_object, is_unfinished_json

log = logging.getLogger(__name__)

_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
_LONGEST_QUOTE = 300
_MAY_BE_ABOUT_TEXT = (400, 403, 422, 451)
"""The statuses with which moderation and firewalls reject a text."""


class HttpBackend:
    """Makes single calls to a model. `HttpSender` adds retries, limits and billing."""

    concurrency = 256
    """The most calls in flight, unless the user says otherwise."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect, transport: Transport) -> None:
        self.endpoint = endpoint
        self.transport = transport
        self.capabilities = ServerCapabilities(endpoint.name)
        self._dialect = dialect
        self._extra_body = endpoint.extra_body()
        self._warned: set[Finish] = set()
        self.identity = f"{endpoint.name} {endpoint.url}"
        if self._extra_body:  # Hashed, since the identity is stored and a field may hold a secret.
            self.identity += " " + digest(json.dumps(self._extra_body, sort_keys=True))

    def build_call(self, request: Request, fallbacks: Fallbacks) -> HttpCall:
        call = HttpCall(request, self.capabilities, fallbacks)
        self._dialect.write(call)
        call.fields = merge(call.fields, self._extra_body)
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
        self.capabilities.accepted.update(call.sent.values())
        return self.observe(call.request, self.read(reply, call.request.choices))

    def read(self, reply: Any, choices: Sequence[str]) -> Answer:
        try:
            answer = self._dialect.read(reply, choices)
        except _UNREADABLE:
            raise self._unreadable() from None
        if answer.finish == "stop" and not answer.text.strip():
            return replace(answer, finish="invalid")
        return answer

    def observe(self, request: Request, answer: Answer) -> Answer:
        """Notes what an answer shows of the model, and estimates tokens if none are reported."""
        if not request.reasoning and _shows_reasoning(request, answer):
            self.capabilities.reasons_unasked = True
        if answer.tokens.cache_writes:
            self.capabilities.bills_cache_writes = True
        if answer.tokens.input:
            return answer
        tokens = Tokens(likely_input(request), output=likely_tokens(answer.text))
        return replace(answer, tokens=tokens)

    def classify_error(self, call: HttpCall, error: ApiError) -> Answer:
        """Returns a failed answer if the error concerns this request alone.

        Otherwise it raises what should happen next: RebuildRequest, TransientError,
        UnknownRejection or Stopped.
        """
        if error.out_of_money or error.status == 401:
            raise self.as_exception(error)
        if error.cut_off:
            return self.observe(call.request, Answer("", "cut_off"))
        if error.missed_schema and "schema" in call.sent:
            raise RebuildRequest({**call.fallbacks, "schema": LEFT_OUT})
        if error.too_long:
            cuts = call.fallbacks.get(REASONING_CUTS, 0)
            if call.most_output > call.request.max_tokens and cuts < 2:
                raise RebuildRequest({**call.fallbacks, REASONING_CUTS: cuts + 1})
            return self.too_long(self._quote(error))
        if error.filtered and not error.transient:
            return Answer("", "refused")
        if error.may_name_parameter and self.capabilities.drop_named(call, error):
            raise RebuildRequest(call.fallbacks)
        if error.status in _MAY_BE_ABOUT_TEXT:
            raise UnknownRejection(call, error)
        raise self.as_exception(error)

    def as_exception(self, error: ApiError) -> TransientError | Stopped:
        """For an error that no change to the request can cure."""
        endpoint, status = self.endpoint, error.status
        said = self._quote(error)
        key = endpoint.variable("API_KEY")
        if error.out_of_money:
            remedy = f"is out of credit or over its spending limit ({said}). Check the billing"
        elif error.transient:
            return error.as_transient(said)
        elif status == 401:  # The message is left out, since providers quote part of the key.
            remedy = f"does not accept the key (401). Check {key}"
        elif status == 403:
            remedy = f"denies access ({said}). Check what {key} may use"
        elif status in (404, 405) or status < 400:
            remedy = f"was not found at {endpoint.url} ({said}). Check its name and {self._address}"
        else:
            remedy = (
                f"rejects the request ({said}). To add or change a request field, set "
                f"{endpoint.variable('EXTRA_BODY')} to a JSON object. Do that or name another model"
            )
        return Stopped(f"{endpoint.name} {remedy}, then run the command again.")

    def too_long(self, why: str) -> Answer:
        return self._failed("too_long", f"Some requests are too long for {self.endpoint.name}", why)

    def rejected_text(self, error: ApiError) -> Answer:
        what = f"{self.endpoint.name} rejects some texts"
        return self._failed("refused", what, self._quote(error))

    async def close(self) -> None:
        await self.transport.close()

    def _failed(self, finish: Finish, what: str, why: str) -> Answer:
        if finish not in self._warned:
            self._warned.add(finish)
            log.warning("%s, so their rows fail (%s)", what, why)
        return Answer("", finish)

    @property
    def _address(self) -> str:
        endpoint = self.endpoint
        lacks_path = endpoint.provider != "anthropic" and "/v1" not in endpoint.url
        return endpoint.variable("BASE_URL") + ", which usually ends in /v1" * lacks_path

    def _unreadable(self) -> TransientError:
        cause = f"the reply is not in the API's format; if that goes on, check {self._address}"
        return TransientError(cause, maybe_billed=True)

    def _quote(self, error: ApiError) -> str:
        key, message = self.endpoint.key, error.message
        message = message.replace(key, "[key]") if key else message
        return f"{error.status}: {message[:_LONGEST_QUOTE]}"


def _shows_reasoning(request: Request, answer: Answer) -> bool:
    """Whether tokens went on something other than the answer, reported as reasoning or not."""
    if answer.tokens.reasoning:
        return True
    if answer.finish != "cut_off":
        return False
    if request.schema is None:
        return not answer.text
    return not (is_unfinished_json(answer.text) or is_json_object(answer.text))
