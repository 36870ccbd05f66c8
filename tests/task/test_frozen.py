import json
import shutil
from pathlib import Path

import pytest

from tests.conftest import add_rule, git
from tests.corpora import posts, write_rows


def sent(server):
    bodies = sorted(json.dumps(seen.body) for seen in server.requests)
    server.requests.clear()
    return bodies


@pytest.mark.parametrize(
    ("options", "nearest"),
    [
        (["classify"], False),
        (["classify"], True),
        (["spans", "--style", "indices", "--guideline", "guide.txt"], False),
        (["spans", "--recipe", "first-person"], True),
    ],
)
def test_a_frozen_file_sends_what_eval_sends_and_scores_the_same(
    cli, server, tmp_path, monkeypatch, options, nearest
):
    Path("guide.txt").write_text(f"As in: {posts('train')[1]['text']}")
    cli.init(*options)
    if nearest:
        with Path("prompts/t/examples.yaml").open("a") as file:
            file.write("retrieved: [{id: like, nearest: 2}]\n")
        cli("submit", "t", "-m", "Retrieve", "--force")
    scored, by_eval = cli.json("eval", "t"), sent(server)
    away = tmp_path / "away"
    assert cli.json("freeze", "t", "-o", away / "t.json")["train_rows"] == (120 if nearest else 8)
    dev = Path(shutil.copy(next(Path("data").glob("dev.*")), away)).name
    shutil.rmtree("data")
    monkeypatch.chdir(away)
    for output in ("out.jsonl", "out.csv"):
        cli("label", "t.json", dev, "-o", output)
        assert cli.json("score", dev, output)["metrics"] == scored["metrics"]
    assert sorted(set(sent(server))) == by_eval


def test_show_prints_exactly_what_is_sent(cli, server):
    text = "A\ttab, [bold]markup[/bold], a space \nand " + "a long line " * 30 + "."
    cli.init("spans", "--dev", write_rows("one.jsonl", [{"text": text, "spans": []}]))
    cli("eval", "t")
    messages = server.requests[0].messages
    assert cli.json("show", "t@v1", "--text", text)["messages"] == messages
    printed = "".join(f"--- {message['role']}\n{message['content']}\n" for message in messages)
    assert cli("show", "t@v1", "--text", text).out == printed


def test_a_changed_or_foreign_file_is_refused(cli, server):
    cli.init("classify")
    cli("freeze", "t", "-o", "t.json")
    frozen = Path("t.json").read_text()
    for text, message in [
        (frozen.replace("careful", "careless"), "has changed"),
        (frozen.replace('"format": 1', '"format": 99'), "upgrade"),
        (frozen[:-50], "not a frozen prompt"),
        ("[]", "not a frozen prompt"),
    ]:
        Path("t.json").write_text(text)
        assert message in cli.refused("label", "t.json", "data/dev.csv", "-o", "out.csv")
    assert not server.requests


def test_git_ignores_a_frozen_file_in_whichever_repository_it_lands(cli):
    cli.init("classify")
    git("init", "../other")
    assert "8 train rows" in cli("freeze", "t", "-o", "out/my [1] prompt.json").out
    cli("freeze", "t", "-o", "../other/new/t.json")
    assert "out/" not in git("status", "--short")
    assert not git("-C", "../other", "status", "--short")
    git("add", "--force", "out")
    assert "Git tracks" in cli.refused("freeze", "t", "-o", "out/my [1] prompt.json")


@pytest.mark.parametrize(
    "options",
    [
        ["--recipe", "encoder"],
        ["--recipe", "lora"],
        ["--recipe", "judge-vote"],
        ["--recipe", "cascade", "--set", "route.first={type: prompt, name: first}"],
    ],
)
def test_an_untrained_task_is_not_frozen(cli, options):
    cli.init("classify", *options)
    assert "promptopt train" in cli.refused("freeze", "t", "-o", "t.json")
    assert not Path("t.json").exists()


def test_freeze_overwrites_no_other_file_and_skips_no_edit(cli):
    cli.init("classify")
    assert "not a frozen prompt" in cli.refused("freeze", "t", "-o", "data/dev.csv")
    first = cli.json("freeze", "t", "-o", "t.json")
    add_rule("Uncommitted")
    assert "edited since v1" in cli.refused("freeze", "t", "-o", "t.json")
    assert cli.json("freeze", "t@v1", "-o", "t.json") == first
