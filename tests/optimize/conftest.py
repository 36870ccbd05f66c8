"""Runs make thousands of calls, so these tests use small tasks, made once, and no socket."""

import json
from pathlib import Path

import pytest

from promptopt.models.http.transport import AiohttpTransport, ErrorReply
from tests.optimize.scripts import files_of, graded, small


@pytest.fixture
def server(server, monkeypatch):
    async def post(transport, path, body):
        reply, result = await server.answer(f"/v1{path}", json.loads(body), {})
        if reply.status != 200:
            raise ErrorReply(reply.status, json.dumps(result).encode(), {})
        return json.dumps(result).encode()

    monkeypatch.setattr(AiohttpTransport, "post", post)
    return server


@pytest.fixture
def start(cli, server, once):
    """Makes the task `t` from a small corpus. `settings` are lines for its task file."""

    def started(kind, *options, settings=""):
        def init():
            cli("init", "t", *files_of(small(kind)), "--model", "fake:m", *options)

        once((kind, options), init)
        if settings:
            path = Path("tasks/t.yaml")
            path.write_text(f"{path.read_text()}{settings}\n")
        if kind == "graded":
            server.reply = graded

    return started
