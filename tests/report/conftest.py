"""A task that has been optimised, and ways to read its report."""

import json
import re
from pathlib import Path

import pytest

from tests.browser import PROGRAM, Browser
from tests.corpora import DECOY, FALSE_FRIEND, posts
from tests.optimize.scripts import SINGLE, rule, with_analyst

PAGE = Path("t.html")
REASON = "Quetzal reasoning"
TRAIN_QUOTE, TEST_QUOTE = posts("train")[3]["text"], posts("test")[1]["text"]


@pytest.fixture
def optimised(cli, server):
    """A spans task whose analyst wins once, loses once, and is refused twice for quoting."""
    cli.init("spans")
    server.reply = with_analyst(
        [rule(f"Never mark {FALSE_FRIEND}.", REASON), rule(f"Mark {DECOY}.", REASON)],
        [rule(TRAIN_QUOTE, REASON), rule(TEST_QUOTE, TEST_QUOTE)],
    )
    return cli.json("optimize", "t", "--rounds", 2, "--only", "analyst", *SINGLE)


@pytest.fixture
def report(cli, server):
    """Writes the page, sees that no model was asked, and returns its contents."""

    def write(*options, task="t"):
        asked = server.counts["requests"]
        cli("report", task, "-o", PAGE, *options)
        assert server.counts["requests"] == asked
        return json.loads(re.search('id="contents">(.*?)</script>', source())[1])

    return write


@pytest.fixture(scope="session")
def browser():
    if not PROGRAM:
        pytest.skip("chromium is not on PATH")
    with Browser() as opened:
        yield opened


def source():
    return PAGE.read_text(encoding="utf-8")


def score(page, split, version=-1):
    return [s for s in page["versions"][version]["scores"] if s["split"] == split][-1]


def errors(page, split="dev", version=-1):
    return [page["errors"][split][at] for at in score(page, split, version)["errors"]]
