"""A user's own function as the objective."""

import json
from pathlib import Path

import pytest

import promptopt
from promptopt.errors import InputError
from promptopt.scoring import user_metrics
from tests.corpora import labeller, posts, rows_of

CODE = """
from pathlib import Path

Path("imported").touch()

def lenient(gold, predicted, row):
    if gold == predicted or row["language"] == "de":
        return 1
    return 0.25, "A miss costs us a case."
"""


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(user_metrics, "_registered", {})
    return lambda: user_metrics._registered.clear()


def test_a_file_that_was_named_once_drives_every_command(cli, server, new_process):
    Path("mine.py").write_text(CODE)
    assert cli.init("classify", "--objective", "mine.py:lenient")["objective"].startswith("metric:")
    new_process()
    result = cli.json("eval", "t", "--by", "language")
    groups = result["by_column"]["groups"]
    right = (1 + sum(0.25 + 0.75 * groups[name]["accuracy"] for name in ("en", "fr"))) / 3
    assert result["score"] == pytest.approx(right) and right < 1

    errors = cli.json("errors", "t")["errors"]
    german = {post["text"] for post in posts("train") if post["language"] == "de"}
    assert errors and not german & {error["text"] for error in errors}
    assert "A miss costs us a case." in cli("errors", "t").out

    briefings = []

    def reply(messages, schema):
        if "label" in schema["properties"]:
            return labeller(messages, schema)
        briefings.append(json.dumps(messages))
        return "{}"

    server.reply = reply
    cli("optimize", "t", "--only", "analyst", "--rounds", "1")
    assert any("A miss costs us a case." in briefing for briefing in briefings)
    run = cli.json("optimize", "t", "--only", "miner")
    assert run["objective"] == result["objective"]
    assert run["test"]["after"] > run["test"]["before"]
    cli("report", "t@v1", "-o", "t.html")
    assert "false_negative" in Path("t.html").read_text()

    new_process()
    Path("mine.py").write_text(CODE.replace("0.25", "0.5"))
    assert "has changed" in cli.refused("eval", "t")


def test_no_stored_file_causes_an_import(cli, new_process, monkeypatch, tmp_path):
    Path("mine.py").write_text(CODE)
    cli.init("classify", "--objective", "mine.py:lenient")
    Path("imported").unlink()
    new_process()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    assert "not known on this machine" in cli.refused("eval", "t")
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", "data/test.csv", "-o", "out.csv")
    task = Path("tasks/t.yaml")
    name = promptopt.Task("t").workspace.working_copy("t").spec.objective
    task.write_text(task.read_text().replace(name, "mine.py:lenient"))
    assert "Unknown objective" in cli.refused("eval", "t")
    assert not Path("imported").exists()


def test_a_function_gets_spans_as_label_writes_them():
    def found_text(gold, predicted, row):
        assert all(span["text"] in row["text"] for span in gold)
        return len(predicted) == len(gold)

    rows = rows_of("spans", "dev")
    nothing = [{"predicted_spans": []} for _ in rows]
    result = promptopt.score(rows, nothing, objective=found_text)
    assert (result["objective"], result["score"]) == ("metric:found_text", 0.5)
    assert result["interval"][0] < 0.5 < result["interval"][1]
    assert result["metrics"]["strict_f1"] == 0


def test_an_installed_package_can_offer_a_metric(tmp_path, monkeypatch):
    (tmp_path / "lab_metrics.py").write_text("def half(gold, predicted, row):\n    return 0.5\n")
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[promptopt.metrics]\nhalf = lab_metrics:half\n")
    monkeypatch.syspath_prepend(tmp_path)
    rows = rows_of("classify", "dev")
    assert promptopt.score(rows, rows, objective="metric:half")["score"] == 0.5


@pytest.mark.parametrize("result", [2, -0.1, float("nan"), None, "1", (1, "a", "b")])
def test_a_score_that_is_not_from_0_to_1_is_refused(result):
    rows = rows_of("classify", "dev")
    with pytest.raises(InputError, match="must return a score from 0 to 1"):
        promptopt.score(rows, rows, objective=lambda gold, predicted, row: result)
