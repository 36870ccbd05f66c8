"""Which text the file holds, and where the file may go."""

import json
from pathlib import Path

import pytest

from promptopt.data.text import digest
from tests.conftest import add_rule, git
from tests.corpora import DECOY, DRUGS, FALSE_FRIEND, SIZES, SYMPTOMS, posts
from tests.report.conftest import PAGE, REASON, errors, source


def holds(split):
    return sum(row["text"] in source() for row in posts(split))


@pytest.mark.slow
def test_test_rows_are_there_only_when_asked_for(cli, optimised, report):
    done = cli("report", "t", "-o", PAGE, "--json")
    assert "This is dev text" in done.err and "test text" not in done.err
    assert done.json["rows"] == {"dev": holds("dev"), "test": 0} and holds("dev")
    assert not holds("test") and REASON in source()
    assert "This is test text" in cli("report", "t", "-o", PAGE, "--test-rows").err
    assert errors(report("--test-rows"), "test") and holds("test")


@pytest.mark.slow
def test_no_text_leaves_no_word_of_the_corpus_in_the_file(cli, optimised, report):
    quoted = posts("train")[5]["text"]
    add_rule(f"My own rule, as in [[train {digest(quoted)} 0:{len(quoted) - 1}]]")
    rules = Path("prompts/t/rules.yaml")
    rules.write_text(rules.read_text().replace("Never mark", "Do not mark"))
    cli("submit", "t", "-m", "My own reason", "--force")
    cli("eval", "t")
    full = report("--test-rows")
    assert f"My own rule, as in {quoted[:-1]}" in source()

    assert "dev text" not in cli("report", "t", "-o", PAGE, "--no-text").err
    page = report("--no-text", "--test-rows")
    names = {row["text"].split()[0] for split in SIZES for row in posts(split)}
    for word in (*SYMPTOMS, *DRUGS, *names, DECOY, FALSE_FRIEND, REASON, str(Path.cwd())):
        assert word not in json.dumps(page), word
    assert "My own rule" in source() and "My own reason" in source()
    assert page["headline"] == full["headline"]
    assert [[m[:3] for m in e["mistakes"]] for e in errors(page)] == [
        [m[:3] for m in e["mistakes"]] for e in errors(full)
    ]


def test_only_a_page_with_no_text_can_enter_git(cli):
    cli.init("classify")
    cli("report", "t", "-o", "private/a [1].html")
    cli("report", "t", "-o", "shared.html", "--no-text")
    git("add", "-A")
    assert git("ls-files", "*.html") == "shared.html"
    before = Path("shared.html").read_bytes()
    assert "Git tracks shared.html" in cli.refused("report", "t", "-o", "shared.html")
    assert Path("shared.html").read_bytes() == before
    cli("report", "t", "-o", "shared.html", "--no-text")
