"""Tasks with several labels or a record for each row, from `init` to `label`."""

import json
import runpy
from pathlib import Path
from random import Random
from typing import Literal

import pytest
from pydantic import BaseModel, Field

import promptopt
from promptopt.data.rows import Fields, Row
from promptopt.errors import InputError
from promptopt.kinds.answers import decode
from promptopt.kinds.base import Unusable
from promptopt.kinds.infer import kind_spec
from promptopt.kinds.multilabel import MultiLabel
from promptopt.program import yaml_files
from tests.corpora import SIZES, posts, write_rows

LABELS = ["symptom", "drug", "weekend"]


def labels_of(post):
    weekend = ["weekend"] * post["text"].endswith(("Saturday.", "Sunday."))
    return [*{span["type"]: 1 for span in post["spans"]}, *weekend]


def record_of(post):
    found = {s["type"]: post["text"][s["start"] : s["end"]] for s in post["spans"]}
    return {
        "outcome": "harmed" if post["label"] else "unharmed",
        "weekend": "weekend" in labels_of(post),
        "reactions": [found] * ("drug" in found),
    }


LAYOUTS = {
    "lists.jsonl": lambda post: {"labels": labels_of(post)},
    "joined.csv": lambda post: {"label": "; ".join(labels_of(post))},
    "one-hot.csv": lambda post: {name: int(name in labels_of(post)) for name in LABELS},
    "fields.jsonl": record_of,
    "object.jsonl": lambda post: {"label": record_of(post)},
}


def init(cli, layout, *options):
    for split in SIZES:
        rows = [{"text": post["text"], **LAYOUTS[layout](post)} for post in posts(split)]
        options += (f"--{split}", write_rows(f"{split}-{layout}", rows))
    return cli.json("init", "t", "--model", "fake:m", *options)


def answering(server, answer):
    by_text = {post["text"]: post for split in SIZES for post in posts(split)}

    def reply(messages, schema):
        return json.dumps(
            answer(next(p for text, p in by_text.items() if text in messages[-1]["content"]))
        )

    server.reply = reply


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_needs_no_option_and_the_gold_scores_1(cli, server, layout):
    is_record = layout in ("fields.jsonl", "object.jsonl")
    made = init(cli, layout)
    assert made["kind"] == ("record" if is_record else "multilabel")
    assert not made["unused_columns"]
    answering(server, record_of if is_record else lambda post: {"labels": labels_of(post)[::-1]})
    assert set(cli.json("eval", "t")["metrics"].values()) == {1}

    cli("freeze", "t", "-o", "t.json")
    output = "out.parquet" if layout.endswith("jsonl") else "out.csv"
    cli("label", "t.json", f"test-{layout}", "-o", output)
    assert cli.json("score", f"test-{layout}", output)["score"] == 1
    post = posts("test")[1]
    with promptopt.load("t.json") as labeller:
        [row] = labeller.label([post["text"]])
    if is_record:
        assert row["predicted_record"] == record_of(post)
    else:
        assert sorted(row["predicted_labels"]) == sorted(labels_of(post))


@pytest.mark.parametrize("layout", ["joined.csv", "fields.jsonl"])
def test_the_loop_corrects_a_label_that_the_model_always_gives(cli, server, layout):
    init(cli, layout)
    if layout == "joined.csv":
        answering(server, lambda post: {"labels": [*labels_of(post), "weekend"]})
    else:
        answering(server, lambda post: record_of(post) | {"weekend": True})
    errors = cli.json("errors", "t", "--label", "weekend")
    assert {(p["category"], p["predicted"]) for p in errors["patterns"]} == {
        ("false_positive", "weekend")
    }
    run = cli.json("optimize", "t", "--only", "miner")
    assert run["test"]["before"] < 0.85 and run["test"]["after"] > 0.95
    assert "offset weekend" in Path("tasks/t.yaml").read_text()
    cli("report", "t@v1", "-o", "t.html")
    assert "false_positive" in Path("t.html").read_text()
    cli("freeze", "t", "-o", "t.json")
    with promptopt.load("t.json") as labeller:
        assert labeller.evaluate(f"test-{layout}")["score"] == run["test"]["after"]


@pytest.mark.parametrize("layout", ["one-hot.csv", "fields.jsonl"])
def test_the_labels_can_be_audited_reviewed_and_counted(cli, server, layout):
    init(cli, layout)
    is_record = layout == "fields.jsonl"
    answering(server, record_of if is_record else lambda post: {"labels": labels_of(post)})
    cli("audit", "t")
    cli("eval", "t", "--split", "test")
    cli("freeze", "t", "-o", "t.json")
    write_rows("new.jsonl", [{"text": post["text"]} for post in posts("dev")])
    cli("label", "t.json", "new.jsonl", "-o", "out.jsonl")
    shares = {e["label"]: e["raw"] for e in cli.json("prevalence", "t", "out.jsonl")["estimates"]}
    assert shares["reactions" if is_record else "drug"] == 0.25

    text = "Nobody felt a thing on Sunday."
    answer = {"outcome": "unharmed", "weekend": True, "reactions": []}
    checked = {"answer": json.dumps(answer)} if is_record else {"labels": "Weekend | drug"}
    assert (
        cli.json("merge", "t", write_rows("sheet.csv", [{"text": text, **checked}]))["added"] == 1
    )
    [found] = cli.json("errors", "t", "--search", "nobody felt")["matches"]
    assert found["gold"] == (answer if is_record else sorted(["weekend", "drug"], key=found_order))


def found_order(label):
    return yaml_files.load(Path("tasks/t.yaml").read_text(), "t")["labels"].index(label)


def stated_fields():
    return yaml_files.plain(yaml_files.load(Path("tasks/t.yaml").read_text(), "t"))["fields"]


def test_repeated_label_columns_make_a_record_with_a_type_for_each(cli):
    rows = [
        {
            "text": post["text"],
            "outcome": record_of(post)["outcome"],
            "ticked": "x" * post["label"],
            "place": post["text"].split()[-4],
            "dose": n / 2 if n % 3 else "",
            "topics": "|".join(name.upper() + "S" for name in labels_of(post)),
            "marked": json.dumps(post["spans"]),
            "author": post["author"],
        }
        for n, post in enumerate(posts("train"))
    ]
    named = [part for name in [*rows[0]][1:-1] for part in ("--label-column", name)]
    made = cli.json("init", "t", "--train", write_rows("t.csv", rows), *named)
    assert made["unused_columns"] == ["author"]
    assert {name: (f["type"], f.get("optional")) for name, f in stated_fields().items()} == {
        "outcome": ("class", None),
        "ticked": ("boolean", None),
        "place": ("text", None),
        "dose": ("number", True),
        "topics": ("classes", None),
        "marked": ("spans", None),
    }


class Reaction(BaseModel):
    drug: str = Field(description="The brand.")
    symptom: str | None = None


class Report(BaseModel):
    outcome: Literal["harmed", "unharmed", "unknown"] = Field(description="How it ended.")
    reactions: list[Reaction]


def test_a_pydantic_model_or_its_json_schema_states_the_fields(cli):
    Path("schema.json").write_text(json.dumps(Report.model_json_schema()))
    init(cli, "fields.jsonl", "--schema", "schema.json")
    assert stated_fields() == {
        "outcome": {"type": "class", "labels": ["harmed", "unharmed", "unknown"]},
        "reactions": {
            "type": "records",
            "fields": {"drug": {"type": "text"}, "symptom": {"type": "text", "optional": True}},
        },
    }
    task = promptopt.init("u", train="train-fields.jsonl", schema=Report)
    assert task.messages()["schema"] == promptopt.Task("t").messages()["schema"]
    system = task.messages()["messages"][0]["content"]
    assert "How it ended." in system and "drug: The brand." in system


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"outcome": {"enum": ["harmed", "well"]}}, "jsonl:1: the gold has the field 'outcome'"),
        ({"outcom": {"type": "string"}}, "no column 'outcom'"),
        ({"outcome": {"anyOf": [{"type": "string"}, {"type": "number"}]}}, "outcome has no type"),
        ({"outcome": {"$ref": "#/properties/outcome"}}, "outcome has no type"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused(cli, properties, message):
    train = write_rows("t.jsonl", [{"text": p["text"], **record_of(p)} for p in posts("train")])
    with pytest.raises(InputError, match=message):
        promptopt.init("t", train=train, schema={"properties": properties})


TEXT = {"type": "text"}
PAIRS = kind_spec(
    {
        "kind": "record",
        "fields": {
            "pairs": {"type": "records", "fields": {"drug": TEXT, "effect": TEXT}},
            "serious": {"type": "boolean"},
        },
    }
).build()


def pairs(*given, serious=False):
    listed = [{"drug": drug, "effect": effect} for drug, effect in given]
    return Fields.of({"pairs": listed, "serious": serious})


def test_list_items_are_matched_one_to_one():
    row = Row("", pairs(("a", "rash"), ("b", "dry mouth"), serious=True))
    said = pairs(("b", "mouth"), ("A", "Rash."), ("a", "rash"))
    by_pair, serious = PAIRS.counts(row, said).tolist()
    assert by_pair == pytest.approx([1, 3, 2, 1 + (1 + 2 / 3) / 2, 3, 2])
    assert serious == [0, 0, 1, 0, 0, 1]
    assert PAIRS.metrics(PAIRS.counts(row, said))["macro_f1"] == pytest.approx(0.4 / 2)
    assert [mistake[:3] for mistake in PAIRS.mistakes(row, said)] == [
        ("wrong_value", "pairs", "pairs"),
        ("false_positive", "", "pairs"),
        ("false_negative", "serious", ""),
    ]


def test_order_never_changes_a_records_counts_and_each_loss_has_a_mistake():
    dice = Random(0)
    for _ in range(200):
        gold, said = (
            [(dice.choice("ab"), dice.choice(["x", "y", "x y"])) for _ in range(dice.randrange(4))]
            for _ in range(2)
        )
        row, shuffled = Row("", pairs(*gold)), dice.sample(said, len(said))
        counts = PAIRS.counts(row, pairs(*said))
        assert counts == pytest.approx(PAIRS.counts(row, pairs(*shuffled)))
        assert counts[0, 0] <= counts[0, 3] <= min(len(gold), len(said))
        assert bool(PAIRS.mistakes(row, pairs(*said))) == (sorted(gold) != sorted(said))


def test_label_scores_are_those_of_scikit_learn():
    from sklearn.metrics import f1_score

    dice, kind = Random(1), MultiLabel(LABELS)
    gold, said = ([[dice.random() < 0.3 for _ in LABELS] for _ in range(40)] for _ in range(2))

    def named(flags):
        return tuple(label for label, on in zip(LABELS, flags, strict=True) if on)

    total = sum(kind.counts(Row("", named(g)), named(s)) for g, s in zip(gold, said, strict=True))
    for mean in ("micro", "macro"):
        assert kind.metrics(total)[f"{mean}_f1"] == pytest.approx(
            f1_score(gold, said, average=mean)
        )
    assert kind.label_metrics(total)["f1"] == pytest.approx(f1_score(gold, said, average=None))


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (PAIRS, '{"pairs": []}'),
        (PAIRS, '{"pairs": [], "serious": null}'),
        (PAIRS, '{"pairs": ["a"], "serious": true}'),
        (PAIRS, "I cannot tell."),
        (MultiLabel(LABELS), "I cannot tell."),
        (MultiLabel(LABELS), "{}"),
        (MultiLabel(LABELS), '{"labels": ["other"]}'),
    ],
)
def test_an_answer_that_cannot_be_read_is_never_taken_for_nothing(kind, answer):
    with pytest.raises(Unusable):
        kind.read(decode(answer), Row("a"), None)


def test_a_labeller_that_ignores_the_text_is_called_a_constant(cli, server):
    init(cli, "lists.jsonl")
    answering(server, lambda post: {"labels": ["symptom"]})
    run = cli.json("optimize", "t", "--only", "miner")
    assert run["version"] == 1
    assert "symptom" in run["no_better_than"]["answer"]


def test_a_blank_beside_empty_lists_is_unlabelled(cli):
    rows = [{"text": post["text"], "labels": labels_of(post)} for post in posts("train")]
    rows += [{"text": post["text"], "labels": None} for post in posts("dev")]
    made = cli.json("init", "t", "--train", write_rows("t.jsonl", rows))
    assert made["pool"]["rows"] == SIZES["dev"]
    assert sum(split["rows"] for split in made["splits"].values()) == SIZES["train"]


def test_the_analyst_sees_a_records_mistakes_and_a_script_sends_its_request(cli, server):
    init(cli, "fields.jsonl")
    answering(server, lambda post: record_of(post) | {"reactions": []})
    labeller, briefings = server.reply, []

    def reply(messages, schema):
        if "reactions" in schema["properties"]:
            return labeller(messages, schema)
        briefings.append(json.dumps(messages))
        return "{}"

    server.reply = reply
    cli("optimize", "t", "--only", "analyst", "--rounds", "1")
    assert any("false_negative: gold reactions" in briefing for briefing in briefings)

    text = posts("dev")[1]["text"] * 40
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", write_rows("new.csv", [{"text": text}]), "-o", "out.csv")
    cli("export", "t", "-o", "t.py")
    script = runpy.run_path("t.py")
    with script["CLIENT"]:
        script["label"](text)
    assert server.requests[-1].body == server.requests[-2].body
