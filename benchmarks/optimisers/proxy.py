"""A loopback proxy that counts one run's calls, and keeps the answers for a replay."""

import asyncio
import json
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from aiohttp import ClientError, ClientSession, ClientTimeout, TCPConnector, web

from promptopt.data.text import digest
from promptopt.errors import Stopped

COUNTS = ("calls", "input", "output", "sampled", "with_schema", "cut_off")

Reply = tuple[int, str]


class Proxy:
    """`url(phase)` is a Chat Completions server, and each phase has its own tally.

    A repeated request counts once in a phase, unless it asks for a fresh sample. So the tally is
    what a client with a perfect cache would pay, whether the server or the journal answers. Runs
    may share a journal: a greedy request then has one answer for all, and a sample stays the run's.
    """

    def __init__(self, upstream: str, served_as: str, journal: Path, run: str) -> None:
        self._upstream, self._served_as, self._path = upstream.rstrip("/"), served_as, journal
        self._run = run
        self._tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._replies: dict[tuple[str, str], asyncio.Task[Reply]] = {}
        self._samples: Counter[str] = Counter()
        self._fault: str | None = None
        self.replayed = 0
        self.rejections: list[str] = []
        self.judge: Callable[[Any], Any] = lambda _: None
        """Answers POST /judge, for a peer that cannot import the scorer."""

    def url(self, phase: str) -> str:
        return f"{self.root}/{phase}/v1"

    def tally(self, phase: str) -> dict[str, int]:
        return {name: self._tallies[phase][name] for name in COUNTS}

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        """A client may score a lost call as a wrong answer, so a lost call voids the run."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._fault:
            raise Stopped(f"{self._upstream} failed ({self._fault}). Run the command again.")

    async def _start(self) -> None:
        self._journal = sqlite3.connect(self._path, timeout=600, isolation_level=None)
        self._journal.execute("PRAGMA journal_mode = WAL")
        self._journal.execute("PRAGMA synchronous = NORMAL")
        self._journal.execute("CREATE TABLE IF NOT EXISTS answers_v1 (key TEXT PRIMARY KEY, text)")
        # A kept connection may be closed by the server just as it is used again.
        connector = TCPConnector(limit=0, force_close=True)
        self._client = ClientSession(connector=connector, timeout=ClientTimeout())
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/{phase}/v1/chat/completions", self._ask)
        app.router.add_get("/{phase}/tally", self._tell)
        app.router.add_post("/judge", self._judge)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self) -> None:
        await self._runner.cleanup()
        for reply in self._replies.values():
            reply.cancel()
        await asyncio.gather(*self._replies.values(), return_exceptions=True)
        await self._client.close()
        self._journal.close()

    async def _tell(self, request: web.Request) -> web.Response:
        return web.json_response(self.tally(request.match_info["phase"]))

    async def _judge(self, request: web.Request) -> web.Response:
        return web.json_response(self.judge(await request.json()))

    async def _ask(self, request: web.Request) -> web.Response:
        phase, body = request.match_info["phase"], await request.json()
        key = digest(json.dumps(body, sort_keys=True))
        if _is_sampled(body) and "seed" not in body:
            self._samples[key] += 1
            key += f"-{self._run}-{self._samples[key]}"
        if (phase, key) not in self._replies:
            self._replies[phase, key] = asyncio.create_task(self._answer(phase, key, body))
        status, text = await asyncio.shield(self._replies[phase, key])
        return web.json_response(text=text, status=status)

    async def _answer(self, phase: str, key: str, body: dict[str, Any]) -> Reply:
        if self._kept(key):
            self.replayed += 1
        else:
            status, text = await self._forward(body)
            if status != 200:
                return status, text
            self._journal.execute("INSERT OR IGNORE INTO answers_v1 VALUES (?, ?)", [key, text])
        [text] = self._kept(key)  # Another run's, if that came first.
        self._tallies[phase].update(_counts(body, json.loads(text)))
        return 200, text

    def _kept(self, key: str) -> Any:
        return self._journal.execute("SELECT text FROM answers_v1 WHERE key = ?", [key]).fetchone()

    async def _forward(self, body: dict[str, Any]) -> Reply:
        if not self._fault:
            try:
                async with self._client.post(
                    f"{self._upstream}/chat/completions",
                    json=body | {"model": self._served_as},
                    allow_redirects=False,
                ) as response:
                    status, text = response.status, await response.text()
                if status == 400:
                    self.rejections.append(text)
                    return status, text
                if status == 200 and _counts(body, json.loads(text)):
                    return status, text
                self._fault = f"{status}: {text[:200]}"
            except (ClientError, ValueError, LookupError, TypeError) as error:
                self._fault = f"{type(error).__name__}: {error}"
        # No client retries a 401, so the run ends soon.
        return 401, json.dumps({"error": {"message": self._fault}})


def _is_sampled(body: dict[str, Any]) -> bool:
    return bool(body.get("temperature") != 0)


def _counts(body: dict[str, Any], reply: Any) -> dict[str, int]:
    return {
        "calls": 1,
        "input": int(reply["usage"]["prompt_tokens"]),
        "output": int(reply["usage"]["completion_tokens"]),
        "sampled": int(_is_sampled(body)),
        "with_schema": int(body.get("response_format", {}).get("type") == "json_schema"),
        "cut_off": int(reply["choices"][0]["finish_reason"] == "length"),
    }
