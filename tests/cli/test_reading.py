"""How commands read data: what `init` shows and refuses, and the format and encoding options."""

import json
from pathlib import Path

import pytest

import promptopt
from tests.corpora import write_rows

THINGS = [
    "gums",
    "knees",
    "eyes",
    "wrists",
    "ears",
    "heels",
    "ribs",
    "toes",
    "hips",
    "elbows",
    "lips",
    "shins",
]


def classes(labels=("bad", "good")):
    return [
        {"text": f"Très {thing} {thing[::-1]} {number}", "label": labels[number % len(labels)]}
        for number, thing in enumerate(THINGS)
    ]


def spans(*edges):
    return [{"text": f"Sore {thing} {thing[::-1]}", "spans": [*edges]} for thing in THINGS]


def init(cli, rows, *options, status=0):
    train = write_rows("all.jsonl", rows)
    return cli("init", "t", "--train", train, "--model", "fake:m", *options, status=status)


def save(name, rows, encoding):
    lines = ["text\tlabel", *("\t".join(row.values()) for row in rows)]
    Path(name).write_text("\n".join(lines), encoding=encoding)
    return name


def test_init_shows_train_rows_and_names_what_it_leaves_out(cli):
    rows = [
        row | {"title": f"About my {thing}", "site": "forum"}
        for row, thing in zip(spans([0, 5, "ADR"], [5, 7, "part"]), THINGS, strict=True)
    ]
    dev = write_rows("dev.jsonl", [{"text": "Held out", "spans": [[0, 4, "ADR"]]}])
    shown = init(cli, rows, "--labels", "ADR", "--dev", dev, "--no-test")
    assert "all.jsonl:1  ⟦Sore|ADR⟧ gums smug" in shown.out and "Held" not in shown.out
    assert "not used   title, site" in shown.out
    assert "trimmed the spaces at the edge of 12 span(s)" in shown.out
    assert "left out spans of the type 'part' (12)" in shown.out
    assert "does not see the text in 'title'." in shown.err and "repeat --text-column" in shown.err
    assert "trimmed" not in cli("errors", "t", status=None).err


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        (spans([1, 3, "ADR"]), "12 of 12 spans start or end inside a word"),
        (classes() + classes(("good",))[:4], "2 of 12 texts stand in several rows"),
        (classes(("rash", "rash,itch")), "read 'rash,itch' as one label"),
    ],
)
def test_init_warns_of_doubtful_gold(cli, rows, warning):
    assert warning in init(cli, rows).err


def test_init_has_no_warning_about_clean_gold(cli):
    warnings = [line for line in init(cli, classes()).err.splitlines() if "warning" in line]
    assert all("Dev has only" in line for line in warnings)


@pytest.mark.parametrize("joined", ["rash,itch", "itch | rash", "rash itch"])
def test_joined_labels_are_no_class_unless_they_are_listed(cli, joined):
    rows = classes(("rash", "itch", joined))
    with pytest.raises(promptopt.PromptoptError, match="joins several labels"):
        promptopt.init("t", train=rows, kind="classify")
    several = promptopt.init("u", train=rows, kind="multilabel" if joined == "rash itch" else None)
    assert sorted(several.inferred["labels"]) == ["itch", "rash"]
    made = promptopt.init("t", train=rows, labels=["rash", "itch", joined], model="fake:m")
    assert joined in made.inferred["labels"]


def test_texts_that_are_all_numbers_are_refused_unless_their_column_is_named(cli):
    rows = [{"text": str(7**n), "label": n % 2} for n in range(12)]
    assert "the texts have no letters" in init(cli, rows, status=2).err
    init(cli, rows, "--text-column", "text")


def test_the_task_remembers_each_files_format_and_encoding(cli):
    train, dev = (
        save("train.csv", classes()[:8], "cp1252"),
        save("dev.json", classes()[8:], "utf-16"),
    )
    Path("guide.txt").write_text("Mark «bad» days.", encoding="utf-8")
    command = "init", "t", "--train", train, "--dev", dev, "--no-test", "--model", "fake:m"
    command += "--guideline", "guide.txt", "--input-format", "dev=tsv"
    assert "--encoding train=NAME" in cli.refused(*command)
    assert "Unknown encoding" in cli.refused(*command, "--encoding", "ansi-ish")
    assert "names the file 'test'" in cli.refused(*command, "--encoding", "test=cp1252")
    made = cli.json(*command, "--encoding", "cp1252", "--encoding", "dev=utf-16")
    assert made["preview"][0] == {
        "where": "train.csv:2",
        "text": "Très gums smug 0",
        "label": "bad",
    }
    assert "«bad»" in cli("show", "t", "--messages").out
    assert cli.json("eval", "t", status=None)["rows"] == 4
    save("dev.json", classes()[8:], "utf-8")
    assert "`encoding: {dev: NAME}` under `data`" in cli.refused("eval", "t")


def test_other_commands_take_a_format_and_an_encoding(cli):
    cli.init("classify")
    cli("freeze", "t", "-o", "t.json")
    gold = save("gold.json", classes(("0", "1")), "cp1252")
    options = "--input-format", "tsv", "--encoding", "cp1252"
    assert cli.json("label", "t.json", gold, "-o", "out.jsonl", *options)["rows"] == 12
    assert json.loads(Path("out.jsonl").read_text("utf-8").split("\n")[0])["text"][:4] == "Très"
    scored = cli.json("eval", "t.json", "--gold", gold, *options)
    own = {"input_format": {"gold": "tsv"}, "encoding": {"gold": "cp1252"}}
    assert promptopt.score(gold, "out.jsonl", **own)["metrics"] == scored["metrics"]
    assert cli.json("score", gold, gold, *options)["score"] == 1
    assert "--encoding NAME" in cli.refused("check", "t", gold)
    assert cli.json("check", "t", gold, "--encoding", "cp1252")["matches"] == []
    assert "go with --gold" in cli.refused("eval", "t", *options)


def test_gold_and_predictions_are_repaired_alike(cli):
    rows = [
        {"text": f"😣😣 sore {thing}", "spans": [[5, 9, "ADR"]], "answer": answer}
        for thing, answer in zip(THINGS, ["accept", "reject"] * 6, strict=True)
    ]
    scored = cli.json("score", write_rows("gold.jsonl", rows), "gold.jsonl")
    assert (scored["rows"], scored["score"]) == (6, 1)


def test_an_older_task_keeps_its_rejected_rows_until_it_is_told_not_to(cli):
    rows = spans([0, 4, "ADR"])
    dev = [
        row | {"answer": answer} for row, answer in zip(rows, ["accept", "reject"], strict=False)
    ]
    init(cli, rows[2:], "--dev", write_rows("dev.jsonl", dev), "--no-test")
    assert cli.json("eval", "t")["rows"] == 1
    task = Path("tasks/t.yaml")
    task.write_text(task.read_text().replace("  accepted_only: true\n", ""))
    older = cli("eval", "t", "--json")
    assert older.json["rows"] == 2 and "add `accepted_only: true`" in older.err


def test_review_prevalence_and_merge_take_an_encoding(cli):
    cli.init("classify")
    predicted = {"predicted_label": "1", "prediction_status": "ok"}
    lines = [json.dumps({"text": row["text"]} | predicted) + "\n" for row in classes()]
    Path("out.jsonl").write_text("".join(lines), encoding="utf-16")
    options = "--encoding", "utf-16"
    cli("review", "t", "out.jsonl", "--random", "-o", "sheet.jsonl", *options)
    sheet = map(json.loads, Path("sheet.jsonl").read_text("utf-8").splitlines())
    filled = [json.dumps(row | {"label": str(n % 2)}) + "\n" for n, row in enumerate(sheet)]
    Path("sheet.jsonl").write_text("".join(filled), encoding="utf-16")
    counted = cli.json("prevalence", "t", "out.jsonl", "--checked", "sheet.jsonl", *options)
    assert [estimate["share"] for estimate in counted["estimates"]] == [0.5, 0.5]
    assert cli.json("merge", "t", "sheet.jsonl", *options)["added"] == 12


def test_an_option_given_twice_is_refused(cli):
    twice = init(cli, classes(), "--id-column", "text", "--id-column=label", status=2)
    assert "--id-column takes one value" in twice.err
