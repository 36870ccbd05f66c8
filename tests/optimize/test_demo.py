from pathlib import Path

import pytest

from tests.conftest import git
from tests.fake_server import by_schema
from tests.optimize.scripts import everything_in_git


def test_the_demo_makes_its_own_repository_and_commits_no_data(cli, server, monkeypatch):
    server.reply = lambda messages, schema: by_schema(messages, schema)
    git("init")
    result = cli.json("demo", "d", "--model", "fake:m")
    assert len(result["labelled"]) == 8
    assert git("rev-list", "--all") == ""

    monkeypatch.chdir("d")
    git("add", "-A")
    assert "imp-001" not in everything_in_git()


def test_the_demo_leaves_a_folder_in_use_alone(cli):
    Path("d").mkdir()
    Path("d/notes.txt").write_text("mine")
    assert "not empty" in cli.refused("demo", "d")
    assert [path.name for path in Path("d").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("task", ["impacts", "ade", "metadata"])
def test_the_sample_programs_are_valid_and_clean(cli, server, monkeypatch, task):
    from promptopt.commands.demo import sample_workspace

    sample_workspace(Path("d"))
    monkeypatch.chdir("d")
    assert cli.json("check", task)["matches"] == []
    assert cli.json("submit", task, "-m", "Start")["accepted"]


@pytest.mark.real_model
def test_the_whole_loop_runs_on_a_real_model(cli):
    from promptopt.commands.demo import sample_workspace

    sample_workspace(Path("d"))
    lines = Path("d/tasks/impacts/train.jsonl").read_text().splitlines(keepends=True)
    Path("rows.jsonl").write_text("".join(lines[:90]))
    model = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
    cli("init", "t", "--train", "rows.jsonl", "--no-cross-validate", "--model", model)

    options = ("--max-calls", 140, "--json")
    result = (outcome := cli("optimize", "t", *options, status=None)).json
    assert outcome.status == (3 if result["test"]["failed"] else 0)
    assert {part["stage"] for part in result["breakdown"]} == {"main"}
    assert result["candidates"]
    assert result["dev"]["after"] >= result["dev"]["before"]
    assert result["test"]["failed"] < 9
    assert result["test"]["rows"] == 18

    cli("freeze", "t", "-o", "t.json")
    labelled = cli(
        "label",
        "t.json",
        "d/tasks/impacts/unlabelled.csv",
        "-o",
        "out.jsonl",
        "--json",
        status=None,
    )
    assert labelled.json["rows"] == 8
    assert labelled.json["failed"] < 8
