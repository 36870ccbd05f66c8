from pathlib import Path

import pytest

from tests.conftest import add_rule, git
from tests.corpora import rows_of, write_rows

SECRET = "The new inhaler made my hands shake so badly that I dropped the kettle."
FRAGMENT = "inhaler made my hands shake"


@pytest.fixture
def cli(cli):
    dev = [*rows_of("spans", "dev"), {"text": SECRET, "spans": []}]
    cli.init("spans", "--dev", write_rows("held.jsonl", dev))
    return cli


@pytest.mark.slow
def test_a_fragment_is_found_anywhere_in_the_working_copy(cli):
    assert cli.json("check", "t")["matches"] == []
    for name, addition in [
        ("prompts/t/rules.yaml", "more: [{id: a, text: Mark %s always}]"),
        ("prompts/t/rules.yaml", "%s: [{id: a, text: Mark it}]"),
        ("prompts/t/ontology.yaml", "  - {id: a, text: Such as %s}"),
        ("prompts/t/instruction.yaml", "- {id: a, text: Such as %s}"),
        ("prompts/t/examples.yaml", "more: [{id: a, text: That %s, answer: {}}]"),
        ("prompts/t/examples.yaml", "# Seen in dev: %s"),
        ("prompts/t/template.jinja", "{# %s #}"),
        ("tasks/t.yaml", "# %s"),
    ]:
        before = Path(name).read_text()
        Path(name).write_text(f"{before}{addition % FRAGMENT}\n")
        [match] = cli.json("check", "t", status=1)["matches"]
        assert (match["phrase"], match["split"], match["row"]) == (FRAGMENT, "dev", "held.jsonl:61")
        assert name in match["where"]
        Path(name).write_text(before)


def test_any_file_is_checked_with_its_lines(cli):
    Path("old.txt").write_bytes(b"Rules\r\n\r\nFirst.\r\nSay inhaler made\r\nmy hands shake.\r\n")
    assert (
        "old.txt:4: ngram match in dev, held.jsonl:61" in cli("check", "t", "old.txt", status=1).out
    )
    Path("old.txt").write_text("Nothing to see.")
    assert "No matches" in cli("check", "t", "old.txt").out
    Path("old.txt").write_bytes(SECRET.encode("utf-16"))
    assert "UTF-8" in cli.refused("check", "t", "old.txt")
    assert "absent.txt" in cli.refused("check", "t", "absent.txt")


@pytest.mark.slow
def test_a_contaminated_edit_is_never_committed_nor_quoted_back(cli, server):
    add_rule(f"Mark {FRAGMENT}.")
    for force in ([], ["--force"]):
        said = cli("submit", "t", "-m", "Why", *force, status=1)
        assert "item mine" in said.out
        assert "inhaler" not in said.out + said.err
    assert (git("rev-list", "--count", "HEAD"), server.requests) == ("1", [])
    assert "inflated" in cli("eval", "t").err
