import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import add_rule, git
from tests.corpora import DECOY, SYMPTOMS, posts

WINNER = f"Know {'; '.join(SYMPTOMS)}."
RULES = Path("prompts/t/rules.yaml")
QUOTED = posts("train")[1]["text"]


@pytest.fixture
def cli(cli):
    cli.init("spans")
    return cli


def submit(cli, *options, status=0):
    return cli.json("submit", "t", "-m", "My reason", *options, status=status)


def log(cli):
    return [(v["version"], v["gate"]) for v in cli.json("log", "t")["versions"]]


def test_a_better_edit_is_accepted_and_shows_in_log_diff_and_blame(cli):
    assert "same as v1" in submit(cli, status=1)["reason"]
    add_rule(WINNER)
    verdict = submit(cli)
    assert (verdict["accepted"], log(cli)) == (True, [(1, "initial"), (2, "accepted")])
    assert not git("status", "--short", "prompts", "tasks", "runs")

    diff = cli.json("diff", "t", "v1", "v2")
    assert [(item["action"], item["id"]) for item in diff["items"]] == [("added", "mine")]
    assert diff["dev"]["before"] == verdict["dev"]["before"] < diff["dev"]["after"]
    assert diff["broken"] == [] != diff["fixed"]
    assert all(posts("dev")[number - 1]["label"] for number in diff["fixed"])
    assert cli.json("diff", "t") == diff
    assert cli.json("diff", "t", "v2", "v1")["broken"] == diff["fixed"]
    assert f"+ {WINNER}" in cli("diff", "t").out

    blame = {
        item["id"]: (item["version"], item["proposer"]) for item in cli.json("blame", "t")["items"]
    }
    assert (blame["task"], blame["mine"]) == ((1, "person"), (2, "person"))
    assert "mine" in cli("blame", "t").out
    assert "mine" not in cli("blame", "t@v1").out + cli("show", "t@v1").out
    assert "My reason" in cli("log", "t").out


@pytest.mark.slow
@pytest.mark.parametrize("rule", [f"Mark {DECOY}.", "This changes no answer."])
def test_an_edit_that_does_not_win_stays_in_the_working_copy_until_forced(cli, rule):
    add_rule(rule)
    assert not submit(cli, status=1)["accepted"]
    assert (rule in RULES.read_text(), log(cli)) == (True, [(1, "initial")])
    assert submit(cli, "--force")["version"] == 2
    assert log(cli)[-1] == (2, "forced")


@pytest.mark.slow
def test_an_edit_past_a_size_limit_is_refused_unpaid(cli, server):
    add_rule(WINNER + " Padding." * 16_000)
    assert "limit of 32000 prompt tokens" in submit(cli, status=1)["reason"]
    assert not server.requests


@pytest.mark.slow
def test_a_quotation_of_train_is_refused_with_a_reference_that_works(cli):
    add_rule(f"As in: {QUOTED}")
    reference = re.search(r"\[\[train .*?\]\]", submit(cli, "--force", status=1)["reason"])[0]
    RULES.write_text(RULES.read_text().replace(QUOTED[:-1], reference))
    submit(cli, "--force")
    assert f"As in: {QUOTED}" in cli("show", "t@v2", "--messages").out
    with Path("prompts/t/examples.yaml").open("a") as file:
        file.write(f"more: [{{id: a, text: '{reference}', answer: {{drug: [{QUOTED[:-1]}]}}}}]\n")
    assert "Corpus text" in submit(cli, "--force", status=1)["reason"]


@pytest.mark.slow
def test_restore_keeps_a_later_local_only(cli):
    task = Path("tasks/t.yaml")
    task.write_text(task.read_text() + "local_only: true\n")
    add_rule(WINNER)
    submit(cli)
    cli("restore", "t@v1")
    assert "local_only: true" in task.read_text()
    assert WINNER not in RULES.read_text()


@pytest.mark.slow
def test_restore_makes_a_new_version_and_saves_uncommitted_edits(cli):
    first = RULES.read_text()
    add_rule(WINNER)
    submit(cli)
    add_rule("Half done", id="draft")
    saved = cli.json("restore", "t@v1")["saved"]
    assert (RULES.read_text(), log(cli)[-1]) == (first, (3, "restored"))
    assert "Half done" in (saved / RULES).read_text()
    assert cli.json("diff", "t", "v1", "v3")["unified"] == ""

    RULES.write_text("broken: [")
    Path("tasks/t.yaml").unlink()
    cli("restore", "t")
    assert (RULES.read_text(), len(log(cli))) == (first, 3)
    assert cli.json("show", "t")["version"] == 3


@pytest.mark.slow
def test_the_unified_diff_is_a_patch_that_git_applies(cli):
    RULES.write_text(RULES.read_text() + "\n# A\ttab, a space \n# No\u2028# line end")
    Path("prompts/t/ontology.yaml").unlink()
    edited = RULES.read_text()
    submit(cli, "--force")
    Path("change.patch").write_text(cli("diff", "t", "-u").out)
    cli("restore", "t@v1")
    git("apply", "change.patch")
    assert (RULES.read_text(), Path("prompts/t/ontology.yaml").exists()) == (edited, False)


@pytest.mark.slow
def test_text_that_stdout_cannot_encode_is_escaped(cli, monkeypatch):
    RULES.write_text("g: [{id: a, text: café}]", encoding="utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = subprocess.run([sys.executable, "-m", "promptopt", "show", "t"], capture_output=True)
    assert rb"caf\xe9" in done.stdout


@pytest.mark.slow
def test_history_imports_nothing_heavy(cli):
    for command in (["--help"], ["log", "t"], ["diff", "t"]):
        run = [sys.executable, "-X", "importtime", "-m", "promptopt", *command]
        done = subprocess.run(run, capture_output=True, text=True, check=True)
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"numpy", "openai", "anthropic", "aiohttp", "torch", "sklearn"}


@pytest.mark.parametrize("pattern", ["t.yaml", "t.history/*"])
def test_a_newer_format_is_refused(cli, pattern):
    [path] = Path("tasks").glob(pattern)
    path.write_text(re.sub(r'(format"?): \d+', r"\1: 99", path.read_text()))
    git("commit", "-am", "From the future")
    assert "upgrade" in cli.refused("eval", "t")


def test_the_messages_for_a_long_text_are_those_of_its_windows(cli):
    text = "One plain sentence after another. " * 50
    shown = cli.json("show", "t", "--messages", "--text", text)
    asked = [messages[-1]["content"] for messages in (shown["messages"], *shown["later_windows"])]
    assert len(asked) == 2
    assert " ".join(asked) == text.strip()
