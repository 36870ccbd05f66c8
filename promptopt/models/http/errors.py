"""Reads a server's error reply, and names the ways in which a call can fail."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from promptopt.models.http.negotiation import Fallbacks, HttpCall

_OUT_OF_MONEY = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|billing_hard_limit"
    r"|spend_limit|credit balance is too low|specified (\w+ )?api usage limits"
    r"|quota.*\blimit: 0\b(?!\.\d)"
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (model|context|prompt) length"
    r"|(prompt|input) is too long|string_above_max_length|maximum number of tokens allowed"
    r"|request too large|reduce the length of the messages"
)
_CONTEXT = re.compile(r"context[_ ](length|size|window|limit)")
_TOO_MUCH_OUTPUT = re.compile(
    r"max_\w*tokens.{0,80}(too large|less than|at most|exceed|greater than|maximum allowed|range)"
)
_CROWDED = re.compile(r"context|kv.cache|memory|\bslots?\b|overload|\bbusy\b|capacity")
_UNSUPPORTED = re.compile(r"not support|unsupported|must alternate")
_MISSED_SCHEMA = re.compile(
    r"json_validate_failed|output_parse_failed|failed to (generate|validate) json"
    r"|not match the expected schema"
)
_FILTERED = re.compile(r"content_filter|content_policy|content filtering|invalid_prompt")
_WEB_PAGE = re.compile(r"\s*<(?:.*?<title>([^<]*))?", re.DOTALL | re.IGNORECASE)


@dataclass(eq=False)
class TransientError(Exception):
    """A failure after which another try may work."""

    cause: str
    wait: float | None = None
    """The seconds that the server asks to wait."""
    busy: bool = False
    """Fewer calls at once may help."""
    unread: bool = False
    """The server did not take the request in, so its text cannot be at fault."""
    unreachable: bool = False
    maybe_billed: bool = False

    def __str__(self) -> str:
        return self.cause


@dataclass(eq=False)
class RebuildRequest(Exception):
    """The call cost nothing, and the request should be sent again in another form."""

    fallbacks: Fallbacks


@dataclass(eq=False)
class UnknownRejection(Exception):
    """A rejection that names no cause. It may hold for every request, or for this text alone."""

    call: HttpCall
    error: ApiError


@dataclass(frozen=True)
class ApiError:
    """An error reply, from any provider."""

    status: int
    message: str
    codes: str = ""
    param: str = ""
    wait: float | None = None

    @classmethod
    def of(cls, status: int, body: Any, headers: Mapping[str, str] | None = None) -> ApiError:
        if isinstance(body, bytes):
            body = body.decode(errors="replace")
        if isinstance(body, str):
            if page := _WEB_PAGE.match(body):
                body = f"a web page, titled {page[1]!r}" if page[1] else "a web page"
            with suppress(ValueError):
                body = json.loads(body)
        if isinstance(body, list) and body:  # Gemini wraps its error in a list.
            body = body[0]
        error = body.get("error", body) if isinstance(body, dict) else body
        if not isinstance(error, dict):
            error = {"message": error}
        codes = [error.get("type"), error.get("code"), _nested(error, "details", "error_code")]
        message, param = " ".join(str(error.get("message") or error).split()), error.get("param")
        if raw := _nested(error, "metadata", "raw"):  # OpenRouter: the reply that it got itself.
            cause = cls.of(status, raw)
            message, param = f"{message} {cause.message}", param or cause.param
            codes.append(cause.codes)
        joined = " ".join(str(code) for code in codes if code)
        return cls(status, message, joined, str(param or ""), _wait(headers or {}))

    @property
    def out_of_money(self) -> bool:
        return self.status == 402 or self._says(_OUT_OF_MONEY)

    @property
    def too_long(self) -> bool:
        if self.status == 429:  # OpenAI: the request alone is over the limit for a minute.
            return self.message.startswith("Request too large")
        if self.status == 413 or self._says(_TOO_LONG) or self._says(_TOO_MUCH_OUTPUT):
            return True
        # llama.cpp answers 500, "Context size has been exceeded", when parallel calls fill it.
        return self.status < 500 and self._says(_CONTEXT)

    @property
    def missed_schema(self) -> bool:
        """The server checked the model's answer against the schema, and withheld it."""
        return self._says(_MISSED_SCHEMA)

    @property
    def may_name_parameter(self) -> bool:
        """Some servers answer 500 when a chat template or an engine lacks a feature."""
        return not self.transient or (self.status == 500 and self._says(_UNSUPPORTED))

    @property
    def cut_off(self) -> bool:
        """OpenAI's reply when reasoning has used all the room for the answer."""
        return "model output limit was reached" in self.message

    @property
    def filtered(self) -> bool:
        return self._says(_FILTERED)

    @property
    def transient(self) -> bool:
        return self.status in (408, 409, 429, 499) or (self.status >= 500 and self.status != 501)

    def as_transient(self, cause: str) -> TransientError:
        unread = self.status in (429, 503, 529)
        return TransientError(cause, self.wait, busy=unread or self._says(_CROWDED), unread=unread)

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.codes} {self.message[:500]}".lower()))


def _nested(error: Mapping[str, Any], outer: str, inner: str) -> Any:
    return part.get(inner) if isinstance(part := error.get(outer), dict) else None


def _wait(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
