import csv
import json
import shutil
from pathlib import Path

import pytest

from promptopt.api.task import Task
from promptopt.errors import Stopped
from promptopt.training import trainer
from tests.cascade.conftest import oracle, save_encoder, says
from tests.conftest import git
from tests.corpora import SIZES, SYMPTOMS, find, rows_of, write_corpus, write_rows


def labelled(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_from_init_to_label_with_no_language_model(cli, start, server, tmp_path, monkeypatch):
    start("encoder")
    assert "promptopt train" in cli.refused("eval", "t")
    assert "no prompt stage" in cli.refused("optimize", "t")
    trained = cli.json("train", "t")
    assert trained["version"] == 2 and trained["dev"]["score"] > 0.9
    assert cli.json("train", "t")["version"] == 2
    test = cli.json("eval", "t", "--split", "test", "--by", "language")
    assert test["score"] > 0.85 and sum(line["rows"] for line in test["findings"]["spread"]) == 40
    assert set(test["by_column"]["intervals"]) == {"de", "en", "fr"}
    assert not git("status", "--porcelain", "weights") and not git("ls-files", "weights")

    cli("freeze", "t", "-o", tmp_path / "away" / "t.json")
    shutil.copy("data/test.csv", tmp_path / "away")
    shutil.rmtree("weights")
    assert "are missing" in cli.refused("eval", "t")
    monkeypatch.chdir(tmp_path / "away")
    cli("label", "t.json", "test.csv", "-o", "out.csv")
    assert cli.json("score", "test.csv", "out.csv")["score"] == test["score"]
    assert {row["prediction_stage"] for row in labelled("out.csv")} == {"encoder"}
    assert not server.requests

    write_rows("odd.jsonl", [{"text": " "}, {"text": "half an emoji \ud83d [SEP]"}])
    assert cli.json("label", "t.json", "odd.jsonl", "-o", "odd-out.jsonl", status=3)["failed"] == 1


def test_changed_weights_are_refused(cli, start):
    start("encoder", epochs=1)
    cli("train", "t")
    cli("freeze", "t", "-o", "t.json")
    with next(Path("t.weights").glob("*/config.json")).open("a") as file:
        file.write(" ")
    assert "has changed" in cli.refused("label", "t.json", "data/test.csv", "-o", "out.csv")


def test_new_settings_need_a_new_fit_and_restore_finds_the_old_one(cli, start):
    start("encoder")
    good = cli.json("train", "t")["dev"]["score"]
    worse = cli("train", "t", "--set", "encoder.learning_rate=1e-9", "--set", "encoder.epochs=1")
    assert "Dev fell" in worse.err and "restore t@v2" in worse.err
    cli("restore", "t@v2")
    assert cli.json("eval", "t")["score"] == good
    task = Path("tasks/t.yaml")
    trained = task.read_text()
    for edit in ("epochs: 5", "epochs: 12\n  thresholds: none"):
        task.write_text(trained.replace("epochs: 12", edit, 1))
        assert "present settings" in cli.refused("eval", "t")
    assert "did you mean 'epochs'" in cli.refused("train", "t", "--set", "encoder.epoch=1")
    assert "names no stage" in cli.refused("train", "t", "--set", "bert.epochs=1")


def test_an_interrupted_fit_resumes_to_the_same_weights(cli, start, monkeypatch):
    start("encoder", epochs=4)
    whole = cli.json("train", "t")
    [weights] = Path("weights").glob("[!.]*")
    cli("restore", "t@v1")
    shutil.rmtree("weights")

    steps, step_end = [], trainer._Progress.on_step_end

    def interrupted(self, args, state, control, **rest):
        steps.append(state.global_step)
        if steps == [1, 2, 3, 4, 5]:
            self._job.stopping.set()
        step_end(self, args, state, control, **rest)

    monkeypatch.setattr(trainer._Progress, "on_step_end", interrupted)
    with pytest.raises(Stopped):
        Task("t").train()
    assert cli.json("train", "t")["dev"] == whole["dev"]
    assert steps == list(range(1, 17)) and weights.is_dir()


def test_a_final_fit_learns_from_dev_which_then_cannot_judge_it(cli, start):
    start("encoder", "encoder.hold_out=0.2")
    first = cli.json("train", "t")["stages"]["encoder"]
    assert cli.json("eval", "t", "--split", "train")["rows"] == SIZES["train"] - first["examples"]
    final = cli.json("train", "t", "--final")
    assert final["stages"]["encoder"]["examples"] == SIZES["train"] + SIZES["dev"]
    assert final["stages"]["encoder"]["epochs"] == first["epochs"] and final["dev"] is None
    assert "dev cannot judge" in cli.refused("eval", "t")
    assert "trained on" in cli.refused("eval", "t", "--split", "train")
    assert cli.json("eval", "t", "--split", "test")["score"] > 0.85
    assert cli.json("train", "t", "--final")["version"] == final["version"]


def test_a_long_post_takes_its_strongest_window(cli, start):
    start("encoder", "encoder.max_tokens=48")
    cli("train", "t")
    cli("freeze", "t", "-o", "t.json")
    rows = rows_of("classify", "train")
    calm = " ".join(row["text"] for row in rows[:40] if not row["label"])
    ending = " ".join(row["text"] for row in rows[1:6:2])
    write_rows("long.csv", [{"text": calm}, {"text": f"{calm} {ending}"}])
    cli("label", "t.json", "long.csv", "-o", "out.csv")
    cli("train", "t", "--set", "encoder.windows=false")
    cli("freeze", "t", "-o", "whole.json")
    cli("label", "whole.json", "long.csv", "-o", "whole.csv")
    assert [row["predicted_label"] for row in labelled("out.csv")] == ["0", "1"]
    assert [row["predicted_label"] for row in labelled("whole.csv")] == ["0", "0"]
    assert len(list(Path("weights").glob("[!.]*"))) == 1


def test_many_classes(cli, start, server):
    def sort(text):
        return "drug" if "lunch" not in text else "coffee" if "coffee" in text else "other"

    server.reply = lambda messages, schema: says(sort(messages[-1]["content"]))
    files = []
    for split in SIZES:
        rows = [row | {"label": sort(row["text"])} for row in rows_of("classify", split)]
        files += [f"--{split}", write_rows(f"{split}.csv", rows)]
    start(
        "cascade",
        "encoder.class_weights=true",
        "encoder.label_smoothing=0.1",
        files=files,
        epochs=25,
    )
    assert cli.json("train", "t")["dev"]["metrics"]["accuracy"] > 0.8
    assert "negative class" in cli.refused("train", "t", "--set", "route.send=positive")


def test_an_encoder_cannot_find_spans(cli):
    refusal = cli.refused("init", "t", *write_corpus("spans"), "--recipe", "encoder")
    assert "cannot do a spans task" in refusal


def test_a_model_for_each_language(cli, start, tiny_encoder):
    start("encoder")
    task = Path("tasks/t.yaml")
    own = f"type: encoder, model: {tiny_encoder}, epochs: 1"
    switch = (
        f"pipeline: {{type: switch, cases: {{DE: {{name: german, {own}}}}}, otherwise: {{{own}}}}}"
    )
    task.write_text(task.read_text().partition("pipeline:")[0] + switch + "\n")
    stages = cli.json("train", "t")["stages"]
    assert {name: stage["examples"] for name, stage in stages.items()} == {
        "german": 40,
        "encoder": 120,
    }
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", "data/test.csv", "-o", "out.csv")
    assert {(row["language"], row["prediction_stage"]) for row in labelled("out.csv")} == {
        ("de", "german"),
        ("en", "encoder"),
        ("fr", "encoder"),
    }


def test_three_labels(cli, start, server, tmp_path):
    def reply(messages, schema):
        system, text = messages[0]["content"], messages[-1]["content"]
        ill = oracle(messages, schema) == says("yes")
        if "plainly put down" in system:
            return says("yes" if find(text, {"clear": [*SYMPTOMS[:14], "cabin fever"]}) else "no")
        if "only wonder" in system:
            return says("yes" if ill else "no")
        return says("yes" if ill and "drug-safety team" in system else "no")

    server.reply = reply
    wider = save_encoder(tmp_path / "encoder", initializer_range=0.12)  # Or it learns two labels.
    start(
        "three-label",
        f"encoder.model={wider}",
        "encoder.hold_out=0",
        "encoder.batch_size=16",
        epochs=20,
    )
    assert cli.json("train", "t")["dev"]["score"] > 0.9
    listing = Path("runs/train/t/encoder-windows.jsonl").read_text().splitlines()
    windows = [json.loads(line) for line in listing]
    assert {window["labelled_by"] for window in windows} == {"model"}
    assert {(w["row_label"], w["window_label"], *w["categories"]) for w in windows} == {
        ("1", "positive", "explicit", "doubtful"),
        ("1", "ambiguous", "doubtful"),
        ("0", "positive", "explicit"),
        ("0", "negative"),
    }
    lines = {line["name"]: line for line in cli.json("ablate", "t")["variants"]}
    assert lines["encoder only, ambiguous as positive"]["metrics"]["recall"] > 0.9
    assert lines["encoder only, ambiguous as negative"]["metrics"]["recall"] < 0.7
    left_out = 60 - lines["encoder only, ambiguous left out"]["rows"]
    assert lines["route ambiguous"]["llm_share"] == left_out / 60 > 0
    assert lines["route ambiguous and positive"]["llm_share"] > left_out / 60
    assert 0.2 < lines["route least sure"]["llm_share"] <= 0.25
    assert "hold_out" in cli.refused("errors", "t")


def test_three_labels_with_no_ambiguous_window_says_so(cli, start, server):
    server.reply = oracle
    start("three-label", "encoder.categories.limit=5", "encoder.categories.negatives=0", epochs=1)
    assert "5 positive. None is ambiguous" in cli("train", "t").out


def test_a_duplicate_of_a_held_out_row_is_not_learnt_from_another_group(cli, start):
    files = []
    for split in SIZES:
        rows = rows_of("classify", split)
        twice = [row | {"author": f"{row['text']} {copy}"} for row in rows for copy in "ab"]
        files += [f"--{split}", write_rows(f"{split}.csv", twice)]
    start("encoder", "encoder.hold_out=0.3", files=[*files, "--group-column", "author"], epochs=1)
    learnt = cli.json("train", "t")["stages"]["encoder"]["examples"]
    held_out = cli.json("eval", "t", "--split", "train")["rows"]
    assert learnt % 2 == 0 and 0 < learnt < 2 * SIZES["train"] - 1.3 * held_out


def test_a_text_longer_than_the_model_can_read_is_cut(cli, start):
    start("encoder", "encoder.max_tokens=5000", "encoder.windows=false", epochs=1)
    cli("train", "t")
    cli("freeze", "t", "-o", "t.json")
    write_rows("long.csv", [{"text": "coffee after lunch " * 400}])
    assert not cli.json("label", "t.json", "long.csv", "-o", "out.csv")["failed"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("route.send=ambiguous", "needs an encoder with `categories`"),
        ("route.send=positive route.share=0.1", "`share` needs `send: band`"),
        ("route.min_recall=0.9 route.share=0", "`min_recall` needs"),
    ],
)
def test_a_route_that_cannot_work_is_refused_before_any_training(cli, start, setting, cause):
    start("cascade")
    assert cause in cli.refused("train", "t", *(w for s in setting.split() for w in ("--set", s)))
    assert not Path("weights").exists()
