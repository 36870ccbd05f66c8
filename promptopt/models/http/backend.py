"""A model behind a server: a dialect, a wire, and what its errors mean."""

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
    Transient,
    UnknownRejection,
    no_probabilities,
)
from promptopt.models.http.negotiation import Call, Dialect, ServerCapabilities
from promptopt.models.http.transport import Rejected, Transport
from promptopt.models.request import Answer, Finish, Request, Tokens
from promptopt.models.token_estimates import likely_input, likely_tokens

log = logging.getLogger(__name__)

_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)
_LONGEST_QUOTE = 300
_ABOUT_TEXT = (400, 403, 422, 451)
"""The statuses with which moderation and firewalls turn a text away."""


class Server:
    width = 256
    """The most calls in flight, unless the user says otherwise."""

    def __init__(self, endpoint: Endpoint, dialect: Dialect, wire: Transport) -> None:
        self.endpoint = endpoint
        self.identity = f"{endpoint.name} {endpoint.url}"
        self.wire = wire
        self._dialect = dialect
        self._lessons = ServerCapabilities(endpoint.name)
        self.dropped = self._lessons.dropped
        self._warned: set[Finish] = set()

    def draft(self, request: Request, squeeze: int = 0) -> Call:
        call = Call(request, self._lessons, squeeze)
        self._dialect.write(call)
        if request.needs_probabilities and "logprobs" not in call.picks:
            raise no_probabilities(self.endpoint.name)
        return call

    async def send(self, call: Call) -> Answer:
        try:
            content = await self.wire.post(call.path, call.body())
        except Rejected as rejected:
            return self.judge(call, rejected.complaint)
        try:
            reply = json.loads(content)
            error = reply.get("error")
        except _UNREADABLE:
            raise self._unreadable() from None
        if error:  # Gateways report a failure upstream with status 200.
            code = error.get("code") if isinstance(error, dict) else None
            return self.judge(call, ApiError.of(code if isinstance(code, int) else 502, reply))
        self._lessons.accepted.update(call.picks.values())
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
            self._lessons.reasons_unasked = True
        if answer.tokens.input:
            return answer
        tokens = Tokens(likely_input(request), output=likely_tokens(answer.text))
        return replace(answer, tokens=tokens)

    def judge(self, call: Call, complaint: ApiError) -> Answer:
        """The answer if it fails alone. Or raises Redraft, Transient, Unexplained or Stopped."""
        if complaint.out_of_money or complaint.status == 401:
            raise self.fault(complaint)
        if complaint.cut_off:
            return self.fill_in_usage(call.request, Answer("", "cut_off"))
        if complaint.too_long:
            if call.most_output > call.request.max_tokens and call.squeeze < 2:
                raise RebuildRequest(call.squeeze + 1)
            return self.too_long(self._quote(complaint))
        if complaint.transient:
            raise self.fault(complaint)
        if complaint.filtered:
            return Answer("", "refused")
        if self._lessons.learn(call, complaint):
            raise RebuildRequest(call.squeeze)
        raise (
            UnknownRejection(complaint)
            if complaint.status in _ABOUT_TEXT
            else self.fault(complaint)
        )

    def fault(self, complaint: ApiError) -> Transient | Stopped:
        endpoint, status = self.endpoint, complaint.status
        said = self._quote(complaint)
        key = endpoint.variable("API_KEY")
        if complaint.out_of_money:
            remedy = f"is out of credit or over its spending limit ({said}). Check the billing"
        elif complaint.transient:
            return Transient(said, wait=complaint.wait, busy=status in (429, 503, 529))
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

    def turned_away(self, complaint: ApiError) -> Answer:
        which = f"Texts that {self.endpoint.name} turns away"
        return self._alone("refused", which, self._quote(complaint))

    async def close(self) -> None:
        await self.wire.close()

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

    def _unreadable(self) -> Transient:
        cause = f"the reply is not in the API's form; if none is, check {self._address}"
        return Transient(cause, maybe_billed=True)

    def _quote(self, complaint: ApiError) -> str:
        key, message = self.endpoint.key, complaint.message
        message = message.replace(key, "[key]") if key else message
        return f"{complaint.status}: {message[:_LONGEST_QUOTE]}"
