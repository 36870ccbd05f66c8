"""Slips, and how they are answered."""

import logging
import sys
from pathlib import Path

import pytest

from promptopt import cli as program


@pytest.mark.parametrize(
    ("file", "right", "wrong", "suggested"),
    [
        ("tasks/t.yaml", "type: prompt", "type: promt", "prompt"),
        ("tasks/t.yaml", "kind: classify", "kind: clasify", "classify"),
        ("tasks/t.yaml", "objective:", "objectve:", "objective"),
        ("tasks/t.yaml", "positive: '1'", "positive: '11'", "1"),
        ("prompts/t/template.jinja", "in instruction", "in instrution", "instruction"),
        ("prompts/t/template.jinja", "context.items", "contxt.items", "context"),
        ("prompts/t/instruction.yaml", "text:", "txet:", "text"),
        ("prompts/t/ontology.yaml", "yes:", "yse:", "yes"),
    ],
)
def test_a_typo_gets_its_file_its_line_and_a_suggestion(cli, file, right, wrong, suggested):
    cli.init("classify")
    Path("prompts/t/ontology.yaml").write_text("# Terms\nyes:\n  - {id: a, text: Harm.}\n")
    before, after = Path(file).read_text().split(right, 1)
    Path(file).write_text(before + wrong + after)
    message = cli.refused("eval", "t")
    assert f"{file}:{len(before.split(chr(10)))}: " in message
    assert f"did you mean '{suggested}'?" in message


def test_a_misnamed_prompt_file_is_not_passed_over_in_silence(cli):
    cli.init("classify")
    Path("prompts/t/rules.old.yaml").touch()
    assert not cli("show", "t").err
    Path("prompts/t/examples.yaml").rename("prompts/t/examples.yml")
    assert "examples.yml is not read" in cli("show", "t").err


@pytest.mark.slow
@pytest.mark.parametrize("what", [("t",), ("t.json", "--gold", "data/dev.csv")])
def test_fail_under_guards_a_score(cli, what):
    cli.init("classify")
    cli("freeze", "t", "-o", "t.json")
    score = cli.json("eval", *what)["score"]
    cli("eval", *what, "--fail-under", score)
    failed = cli("eval", *what, "--fail-under", score + 0.001, "--json", status=1)
    assert failed.json["score"] == score
    assert "is under" in failed.err


def test_only_debug_shows_a_traceback(cli, monkeypatch, capsys):
    cli.init("classify")
    monkeypatch.setattr("promptopt.api.task.Task.log", lambda self: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["promptopt", "log", "t"])
    with pytest.raises(SystemExit, match="1"):
        program.run()
    assert capsys.readouterr().err.count("\n") == 1
    monkeypatch.setattr(sys, "argv", ["promptopt", "log", "t", "--debug"])
    with pytest.raises(ZeroDivisionError):
        program.run()
    assert logging.getLogger("promptopt").isEnabledFor(logging.DEBUG)


@pytest.mark.slow
def test_output_reads_at_80_columns_with_no_colour(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    cli.init("classify")
    run = cli("optimize", "t", "--only", "miner")
    shown = [cli(*command) for command in (("log", "t"), ("eval", "t", "--by", "language"))]
    for outcome in (run, *shown):
        assert "\x1b" not in outcome.out + outcome.err
        assert "…" not in outcome.out
        assert max(map(len, outcome.out.splitlines())) <= 80


def test_a_task_given_for_a_frozen_file_gets_the_missing_step(cli):
    cli.init("classify")
    message = cli.refused("label", "t@v1", "data/dev.csv", "-o", "out.csv")
    assert "promptopt freeze t@v1 -o t.json" in message
    assert "leave out --split" in cli.refused("eval", "t.json", "--gold", "a", "--split", "test")
