"""A loopback simulation of OpenAI's, Anthropic's and Ollama's APIs. No model is behind it.

    with FakeServer(lambda messages, schema: '{"label": "yes"}') as server:
        os.environ["FAKE_BASE_URL"] = server.url  # then name the model fake:m

`python -m tests.fake_server --help` runs it as a process, for benchmarks.
"""

import argparse
import asyncio
import inspect
import json
import random
import threading
import time
import zlib
from collections import Counter

from aiohttp import web

from tests.fake_apis import APIS, PromptCache, Refusal, Reply, Rules, Seen, error_body
from tests.fake_batches import Batches

__all__ = ["FAULTS", "FakeServer", "Reply", "Rules", "Seen", "by_schema", "faulty"]

FAULTS = {
    "429": Reply("Rate limit reached", status=429, code="rate_limit_exceeded"),
    "500": Reply("The server had an error", status=500),
    "reset": Reply(fault="reset"),
    "timeout": Reply(fault="timeout"),
    "bad_body": Reply(fault="bad_body"),
    "bad_json": Reply('{"label": "'),
    "refusal": Reply("I cannot help with that.", finish="refused"),
}


def by_schema(messages, schema):
    """A valid answer that depends only on the last message, so a test can work it out too."""
    seed = zlib.crc32(messages[-1]["content"].encode())

    def value(part):
        if "enum" in part:
            return part["enum"][seed % len(part["enum"])]
        if "properties" in part:
            return {name: value(inner) for name, inner in part["properties"].items()}
        return {"array": [], "string": "", "integer": 0, "boolean": False}.get(
            str(part.get("type"))
        )

    return json.dumps(value(schema)) if schema else "ok"


def faulty(reply, share, kinds=tuple(FAULTS), seed=0):
    """Wraps `reply` so that a seeded share of calls meets one of the FAULTS."""
    dice = random.Random(seed)

    def wrapped(messages, schema):
        return FAULTS[dice.choice(kinds)] if dice.random() < share else reply(messages, schema)

    return wrapped


class FakeServer:
    """`reply(messages, schema)` returns text or a Reply. It may be async."""

    def __init__(self, reply=by_schema, *, rules=None, latency=0.0, record=True, port=0):
        self.reply = reply
        self.rules = rules or Rules()
        self.latency = latency
        self.requests = []
        """Every request for an answer, batch rows and rejected ones included."""
        self.counts = Counter()
        self.most_at_once = 0
        self.batches = Batches(self)
        self._record = record
        self._port = port
        self._at_once = 0
        self._cache = PromptCache()
        self._crashes = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._crashes:
            raise self._crashes[0]

    async def _start(self):
        app = web.Application(client_max_size=300 * 2**20, middlewares=[self._guard])
        app.add_routes([web.post(path, self._ask) for path in APIS])
        app.add_routes([web.get("/api/ps", self._loaded), web.get("/counts", self._counts)])
        app.add_routes(self.batches.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=4096).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        """The address for ANTHROPIC_BASE_URL."""
        self.url = f"{self.root}/v1"

    async def _stop(self):
        await self._runner.cleanup()
        hung = asyncio.all_tasks() - {asyncio.current_task()}
        for task in hung:
            task.cancel()
        await asyncio.gather(*hung, return_exceptions=True)

    @web.middleware
    async def _guard(self, request, handler):
        key, sent = self.rules.key, request.headers.get("Authorization", "")
        try:
            if key and sent != f"Bearer {key}":
                raise Refusal(f"Incorrect API key provided: {sent}", status=401)
            return await handler(request)
        except Refusal as refusal:
            body = error_body(refusal.reply, "/messages" in request.path)
            return web.json_response(body, status=refusal.reply.status)
        except ConnectionError:  # The client was killed while it sent the body.
            return web.Response(status=499)
        except web.HTTPException:
            raise
        except Exception as crash:  # A failed assertion in `reply` must fail the test.
            self._crashes.append(crash)
            return web.json_response({"error": {"message": "the fake crashed"}}, status=418)

    async def _ask(self, request):
        body = json.loads(await request.read())
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            reply, result = await self.answer(request.path, body, request.headers)
        finally:
            self._at_once -= 1
        return await deliver(request, reply, result)

    async def answer(self, path, body, headers, batch=False):
        """The Reply and the JSON body for one request."""
        api = APIS[path]
        seen = Seen(path, body, headers, batch)
        if self._record:
            self.requests.append(seen)
        self.counts["requests"] += 1
        try:
            api.read(seen, self.rules)
            usage = self._cache.look_up(seen, self.rules)
            if self.latency and not batch:
                await asyncio.sleep(self.latency)
            reply = self.reply(seen.messages, seen.schema)
            reply = await reply if inspect.isawaitable(reply) else reply
            reply = Reply(reply) if isinstance(reply, str) else reply
        except Refusal as refusal:
            reply = refusal.reply
        seen.reply = reply
        if reply.status != 200:
            return reply, error_body(reply, path == "/v1/messages", self.rules.errors)
        self._cache.store(seen)
        seen.usage = usage
        self.counts["answered"] += not reply.fault
        return reply, api.write(seen, reply.within(seen), self.rules)

    async def _loaded(self, _):
        models = {seen.body["model"] for seen in self.requests}
        loaded = [{"name": name, "context_length": self.rules.context} for name in models]
        return web.json_response({"models": loaded})

    async def _counts(self, _):
        return web.json_response(self.counts)


async def deliver(request, reply, result):
    if reply.fault == "timeout":
        while request.transport and not request.transport.is_closing():
            await asyncio.sleep(0.02)
    if reply.fault == "reset" and request.transport:
        request.transport.abort()
    text = json.dumps(result)
    if reply.fault == "bad_body":
        text = text[: len(text) // 2]
    # A short wait by default keeps tests of retries quick.
    headers = {"retry-after-ms": "1"} if reply.headers is None and reply.status != 200 else None
    return web.json_response(text=text, status=reply.status, headers=headers or reply.headers)


def main():
    parser = argparse.ArgumentParser(
        description="Prints its address, then answers `by_schema`. GET /counts gives its tallies."
    )
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0, help="seconds")
    parser.add_argument("--faults", type=float, default=0.0, help="share of faulty replies")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    reply = faulty(by_schema, options.faults, seed=options.seed)
    with FakeServer(reply, latency=options.latency, record=False, port=options.port) as server:
        print(server.url, flush=True)
        while True:
            time.sleep(3600)


if __name__ == "__main__":
    main()
