"""What a server's error means: try again, change the request, fail it alone, or stop."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from promptopt.errors import Stopped

_OUT_OF_MONEY = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|billing_hard_limit"
    r"|spend_limit|credit balance is too low|specified (\w+ )?api usage limits"
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|maximum model length|(prompt|input) is too long"
    r"|string_above_max_length|maximum (number of tokens allowed|prompt length)"
    r"|request too large|reduce the length of the messages"
)
_TOO_MUCH_OUTPUT = re.compile(
    r"max_\w*tokens.{0,80}(too large|less than|at most|exceed|greater than|maximum allowed|range)"
)
_FILTERED = re.compile(r"content_filter|content_policy|content filtering|invalid_prompt")
_WEB_PAGE = re.compile(r"\s*<(?:.*?<title>([^<]*))?", re.DOTALL | re.IGNORECASE)


class TransientError(Exception):
    """Another try may work."""

    def __init__(
        self,
        cause: str,
        *,
        wait: float | None = None,
        busy: bool = False,
        maybe_billed: bool = False,
        unreachable: bool = False,
    ) -> None:
        super().__init__(cause)
        self.wait = wait
        self.busy = busy
        self.maybe_billed = maybe_billed
        self.unreachable = unreachable


class RebuildRequest(Exception):
    """The request cost nothing, and should be sent again in another form."""

    def __init__(self, squeeze: int = 0) -> None:
        self.squeeze = squeeze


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
            if page := _WEB_PAGE.match(body):
                body = f"a web page, titled {page[1]!r}" if page[1] else "a web page"
            with suppress(ValueError):
                body = json.loads(body)
        if isinstance(body, list) and body:  # Gemini wraps its error in a list.
            body = body[0]
        error = body.get("error", body) if isinstance(body, dict) else body
        if not isinstance(error, dict):
            error = {"message": error}
        details = error.get("details")
        detail = details.get("error_code") if isinstance(details, dict) else None
        codes = " ".join(str(c) for c in (error.get("type"), error.get("code"), detail) if c)
        message = " ".join(str(error.get("message") or error).split())
        return cls(status, message, codes, str(error.get("param") or ""), _wait(headers or {}))

    @property
    def out_of_money(self) -> bool:
        return self.status == 402 or self._says(_OUT_OF_MONEY)

    @property
    def too_long(self) -> bool:
        if self.status == 429:  # OpenAI: the request alone is over the limit for a minute.
            return self.message.startswith("Request too large")
        return self.status == 413 or self._says(_TOO_LONG) or self._says(_TOO_MUCH_OUTPUT)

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

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.codes} {self.message[:500]}".lower()))


class UnknownRejection(Exception):
    """A rejection that may hold for every request, or for this one's text alone."""

    def __init__(self, error: ApiError) -> None:
        self.error = error


def no_probabilities(model: str) -> Stopped:
    return Stopped(
        f"A stage needs label probabilities, and {model} gives none. Name a model that does, "
        "such as a local: or vllm: one, or take the threshold out of that stage."
    )


def _wait(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
