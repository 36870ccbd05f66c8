"""HTTP clients. They never follow a redirect, because the user agreed to one address only."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from promptopt.models.endpoints import Endpoint
from promptopt.models.http.errors import ApiError, TransientError

_CONNECT_SECONDS = 15
_SDK_CLIENTS = {"openai": "AsyncOpenAI", "anthropic": "AsyncAnthropic"}


class ErrorReply(Exception):
    """The server replied with a status other than 200."""

    def __init__(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        self.error = ApiError.of(status, body, headers)


class Transport(Protocol):
    """Posts bytes to one server."""

    async def post(self, path: str, body: bytes) -> bytes:
        """Raises ErrorReply for an error reply, and TransientError for no reply."""

    async def close(self) -> None: ...


class AiohttpTransport:
    """Posts to compatible servers, to which OpenAI's SDK would send the user's OpenAI headers."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_SECONDS)

    async def post(self, path: str, body: bytes) -> bytes:
        return await self.request("POST", self._endpoint.url + path, body)

    async def request(self, method: str, url: str, body: bytes | None = None) -> bytes:
        try:
            async with self._session.request(
                method, url, data=body, allow_redirects=False
            ) as reply:
                content = await reply.read()
        except (aiohttp.ClientError, OSError) as error:
            raise _no_reply(error, self._endpoint) from None
        if reply.status != 200:
            raise ErrorReply(reply.status, content, reply.headers)
        return content

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        headers = {"Content-Type": "application/json"}
        if key := self._endpoint.key:
            headers["Authorization"] = f"Bearer {key}"
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=headers,
            proxy=_proxy(self._endpoint),
            timeout=self._timeout,
        )


class SdkTransport:
    """Posts through the provider's own SDK, with encoded bodies and raw replies."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout

    async def post(self, path: str, body: bytes) -> bytes:
        url = self._endpoint.url + path  # The SDKs are slow to join it themselves.
        with self.translating_errors():
            reply: bytes = await self.client.post(url, cast_to=bytes, content=body)
        return reply

    async def close(self) -> None:
        if "client" in vars(self):
            await self.client.close()

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        import httpx2

        try:
            yield
        except self._sdk.APIStatusError as error:
            reply = error.response
            raise ErrorReply(reply.status_code, reply.content, reply.headers) from None
        # The SDKs let some of their transport's own errors through.
        except (
            self._sdk.APIConnectionError,
            httpx2.TransportError,
            aiohttp.ClientError,
            ConnectionError,
            TimeoutError,
        ) as error:
            raise _no_reply(error, self._endpoint) from None

    @cached_property
    def client(self) -> Any:
        import httpx2

        endpoint = self._endpoint
        transport = self._sdk.DefaultAioHttpClient(
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=4),  # Zero: no limit.
            trust_env=not endpoint.loopback,
        )
        return getattr(self._sdk, _SDK_CLIENTS[endpoint.provider])(
            api_key=endpoint.key or "none",  # With no key the SDKs would look for others.
            base_url=endpoint.url,
            http_client=transport,
            max_retries=0,
            timeout=httpx2.Timeout(self._timeout, connect=_CONNECT_SECONDS),
        )

    @cached_property
    def _sdk(self) -> Any:
        return import_module(self._endpoint.provider)


def _proxy(endpoint: Endpoint) -> str | None:
    """Text for this machine never goes through a proxy."""
    url = urlsplit(endpoint.url)
    return None if endpoint.loopback or proxy_bypass(url.netloc) else getproxies().get(url.scheme)


def _no_reply(error: BaseException, endpoint: Endpoint) -> TransientError:
    """The error's own text is left out: it can quote a header, or a proxy's password."""
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    unsent = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
    if refused := next((cause for cause in causes if isinstance(cause, unsent)), None):
        why = type(causes[-1] if causes[-1].args else refused).__name__
        return TransientError(
            f"cannot connect to {endpoint.url}: {why}", busy=True, unread=True, unreachable=True
        )
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return TransientError("no reply in time", busy=True, maybe_billed=True)
    return TransientError(f"the connection broke: {type(causes[-1]).__name__}", maybe_billed=True)
