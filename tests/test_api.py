"""Tasks from Python. tests/labelling/test_labeller.py covers `load`."""

import asyncio
import inspect
from pathlib import Path

import datasets
import pandas as pd
import pytest

import promptopt
from tests.conftest import git
from tests.corpora import SIZES, rows_of, write_corpus
from tests.optimize.scripts import EVERY_SYMPTOM, everything_in_git, rule, with_analyst


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classify", "spans"])
@pytest.mark.parametrize("form", [list, iter, pd.DataFrame, datasets.Dataset.from_list])
def test_rows_in_memory_make_the_task_that_files_do(cli, kind, form):
    given = {split: form(rows_of(kind, split)) for split in SIZES}
    task = promptopt.init("own", **given, model="fake:m")
    assert task.inferred["labels"] == cli.init(kind)["labels"]
    assert task.evaluate()["metrics"] == cli.json("eval", "t")["metrics"]
    git("add", "-A")
    assert rows_of(kind, "train")[0]["text"] not in everything_in_git()


def test_the_whole_path_runs_inside_an_event_loop(cli, server):
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])

    async def cell():
        task = promptopt.init("t", train=rows_of("spans", "train"), model="fake:m", workspace="w")
        run = task.optimize(only="analyst", analyst_mode="single", rounds=1)
        task.freeze("t.json")
        with promptopt.load("t.json") as labeller:
            return run, task.diff("v1"), labeller.label(["Kofi has hiccups."])

    run, diff, [row] = asyncio.run(cell())
    assert run["dev"]["after"] > run["dev"]["before"]
    assert diff["items"]
    assert [span["text"] for span in row["predicted_spans"]] == ["hiccups"]
    assert promptopt.Task("t", "w").log()["versions"][-1]["version"] == run["version"]


def test_values_are_taken_as_python_users_write_them(cli):
    train = Path(write_corpus("classify")[1])
    task = promptopt.init("t", train=train, labels=[0, 1], positive=0, model="fake:m")
    assert task.inferred["positive"] == "0"
    alone, listed = (task.evaluate(exclude={"language": v})["rows"] for v in ("de", ["de"]))
    assert alone == listed < task.evaluate()["rows"]


@pytest.mark.parametrize(
    "wrong", [{"rounds": 0}, {"max_cost": float("nan")}, {"only": "minor"}, {"confidence": 90}]
)
def test_a_wrong_option_is_refused_before_any_call(cli, server, wrong):
    cli.init("classify")
    with pytest.raises(promptopt.PromptoptError, match=next(iter(wrong))):
        promptopt.Task("t").optimize(**wrong)
    assert not server.requests


def test_help_shows_the_keywords_and_each_public_name_is_documented():
    assert "max_cost" in inspect.signature(promptopt.Task.optimize).parameters
    for name in promptopt.__all__:
        public = getattr(promptopt, name)
        own = [v for k, v in vars(public).items() if k[0] != "_" and inspect.isfunction(v)]
        assert all(member.__doc__ for member in (public, *own)), name


@pytest.mark.slow
def test_results_feed_back_in_and_slips_are_named(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    rows = rows_of("classify", "train")
    with pytest.raises(TypeError, match=r"init\(\).*did you mean 'train'"):
        promptopt.init("t", trian=rows)
    with pytest.raises(promptopt.PromptoptError, match="no column of labels"):
        promptopt.init("t", train=[{"text": "Hello"}], workspace="~/study")
    assert not [*(tmp_path / "study").rglob("*.jsonl")]
    guideline = "Count harms.\n\nSkip hearsay."
    task = promptopt.init("t", train=rows, guideline=guideline, workspace="~/study", model="fake:m")
    version = task.inferred["version"]
    assert "Skip hearsay." in task.messages(version)["messages"][0]["content"]
    assert task.compare(version, "fake:other")["gain"] == 0
    task.freeze("~/t.json", version)
    labeller = promptopt.load(tmp_path / "t.json")
    scored = promptopt.score(rows, labeller.label(rows))
    assert 0 < scored["score"] == labeller.evaluate(rows)["score"] < 1
