import os

import pytest
from tenacity import wait_none

from promptopt.models.http import retry
from tests.fake_server import FakeServer
from tests.models.kit import echo


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The path of a new cache, for a user with no keys, addresses or chosen models."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "_PRICES", "_EXTRA_BODY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path / "runs" / "cache.sqlite"


@pytest.fixture
def server(cache, monkeypatch):
    """A fake that stands in for every provider, and answers with the text it was asked about."""
    monkeypatch.setattr(retry, "BACKOFF", wait_none())
    with FakeServer(echo) as fake:
        for provider in ("FAKE", "OPENAI", "AZURE", "OLLAMA"):
            monkeypatch.setenv(f"{provider}_BASE_URL", fake.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.root)
        yield fake
