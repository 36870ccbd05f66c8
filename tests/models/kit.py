"""What the tests of the model layer share."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

from promptopt.models import Budget, Message, Models, ModelSettings, Request

LABELS = ("yes", "no")
SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string", "enum": list(LABELS)}},
    "required": ["label"],
    "additionalProperties": False,
}
SHORT = (Message("system", "Label the post."),)
LONG = (
    Message("system", "Label the post. " * 500),
    Message("user", "an example"),
    Message("assistant", '{"label": "no"}'),
)
OPENAI, ANTHROPIC = "openai:gpt-6-luna", "anthropic:claude-haiku-5-5"
SERVED = ("fake:m", OPENAI, ANTHROPIC)


def request(text="a post", prefix=SHORT, **fields):
    return Request(prefix, (Message("user", text),), **fields)


def choice(text="a post", prefix=SHORT, **fields):
    return request(text, prefix, **{"schema": SCHEMA, "choices": LABELS} | fields)


def rows(count, prefix=SHORT, **fields):
    return [request(f"row {number}", prefix, **fields) for number in range(count)]


def echo(messages, schema):
    return json.dumps(messages[-1]["content"], ensure_ascii=False)


def texts(answers):
    return [json.loads(answer.text) for answer in answers]


def asked(requests):
    return [each.turns[-1].content for each in requests]


def in_turn(*replies):
    """Gives the replies in order, and then the last for ever."""
    left = list(replies)
    return lambda messages, schema: left.pop(0) if len(left) > 1 else left[0]


def ask(cache, name, requests, *, budget=None, **settings):
    """The answers, and the closed pool."""
    options = {key: settings.pop(key, False) for key in ("batch", "dry_run", "check_cache")}

    async def main():
        pool = Models(cache, ModelSettings(**settings), budget or Budget(), **options)
        async with pool as models, asyncio.timeout(300):
            return await models.get(name).ask_all(requests), models

    return asyncio.run(main())


def start(cache, name, count, options=""):
    """Asks `rows(count)` in another process."""
    code = (
        f"from tests.models.kit import *; ask({str(cache)!r}, {name!r}, rows({count}), {options})"
    )
    return subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2])


def kill_when(process, condition):
    deadline = time.monotonic() + 300
    try:
        while not condition():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        process.kill()
        process.wait()


async def until(condition):
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.005)
