"""A task that has been optimised, and ways to read its report."""

import json
import re
from pathlib import Path

import pytest

from tests.browser import Chromium, Firefox
from tests.corpora import DECOY, FALSE_FRIEND, posts
from tests.optimize.scripts import SINGLE, with_analyst

PAGE = Path("t.html")
REASON = "Quetzal reasoning"
TRAIN_QUOTE, TEST_QUOTE = posts("train")[3]["text"], posts("test")[1]["text"]


def proposal(text, reason=REASON):
    edit = {"action": "add_rule", "group": "decisions", "text": text}
    return json.dumps({"reason": reason, "edits": [edit]})


@pytest.fixture
def optimised(cli, server, monkeypatch):
    """A spans task whose analyst wins once, loses once, and is refused twice for quoting."""
    monkeypatch.setenv("FAKE_PRICES", "2,0.2,8")
    cli.init("spans")
    server.reply = with_analyst(
        proposal(f"Never mark {FALSE_FRIEND}."),
        proposal(f"Mark {DECOY}."),
        proposal(TRAIN_QUOTE),
        proposal(TEST_QUOTE, TEST_QUOTE),
    )
    return cli.json("optimize", "t", "--rounds", 4, "--patience", 4, "--only", "analyst", *SINGLE)


@pytest.fixture
def report(cli, server):
    """Writes the page, sees that no model was asked, and returns its contents."""

    def write(*options, task="t"):
        asked = server.counts["requests"]
        cli("report", task, "-o", PAGE, *options)
        assert server.counts["requests"] == asked
        return json.loads(re.search('id="contents">(.*?)</script>', source())[1])

    return write


@pytest.fixture(scope="session", params=[Chromium, Firefox], ids=["chromium", "firefox"])
def browser(request):
    if not request.param.program:
        pytest.skip(f"{request.param.__name__} is not on PATH")
    with request.param() as opened:
        yield opened


def source():
    return PAGE.read_text(encoding="utf-8")


def score(page, split, version=-1):
    return [s for s in page["versions"][version]["scores"] if s["split"] == split][-1]


def errors(page, split="dev", version=-1):
    return [page["errors"][split][at] for at in score(page, split, version)["errors"]]
