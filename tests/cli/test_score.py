from pathlib import Path

import pytest

from tests.corpora import write_rows

# Two hits, one miss and two false alarms.
IDS, GOLD, SAID = "abcdef", [1, 1, 1, 0, 0, 0], [1, 1, 0, 1, 1, 0]
F1 = pytest.approx(4 / 7)
TEXTS = [f"post {name}" for name in IDS]
TOKENS = [["sore", "left", "knee"], ["no", "ache"]]
TAGS, SAID_TAGS = [["O", "B-A", "I-A"], ["O", "B-B"]], [["O", "O", "I-A"], ["O", "B-B"]]


def table(name, order=None, **columns):
    rows = [dict(zip(columns, line, strict=True)) for line in zip(*columns.values(), strict=True)]
    return write_rows(name, [rows[index] for index in order] if order else rows)


def conll(name, tags):
    blocks = (
        "".join(map("{}\t{}\n".format, *pair, strict=False))
        for pair in zip(TOKENS, tags, strict=True)
    )
    Path(name).write_text("\n".join(blocks))
    return name


@pytest.fixture
def gold(workspace):
    return table("gold.csv", id=IDS, tweet=TEXTS, category=GOLD, language=[*["en"] * 5, "de_cadec"])


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("p.csv", {"id": IDS, "predicted_label": SAID}),
        ("p.tsv", {"pmcid": IDS, "label": SAID}),
        ("p.csv", {"category": [float(label) for label in SAID]}),
        ("p.jsonl", {"text": TEXTS, "label": GOLD, "y_pred": SAID, "pred_score": GOLD}),
        ("p.csv", {"ID": IDS, "previous_predicted_label": GOLD, "Predicted Label": SAID}),
    ],
)
def test_class_predictions_in_any_form(cli, gold, name, columns):
    assert cli.json("score", gold, table(name, **columns))["metrics"]["f1"] == F1


@pytest.mark.parametrize("name", ["id", "pmcid", "tweet_id"])
def test_shuffled_rows_pair_by_their_unique_ids(cli, gold, name):
    shuffled = table("p.csv", [5, 3, 0, 4, 2, 1], **{name: IDS}, predicted_label=SAID)
    assert cli.json("score", gold, shuffled)["score"] == F1


def test_ids_survive_a_spreadsheet(cli):
    gold = table("gold.csv", id=range(6), text=TEXTS, label=GOLD)
    said = table("p.csv", [5, 4, 3, 2, 1, 0], id=map(float, range(6)), predicted_label=SAID)
    assert cli.json("score", gold, said)["score"] == F1


def test_repeated_ids_pair_by_position_or_not_at_all(cli):
    gold = table("gold.csv", id="aabbcc", text=TEXTS, label=GOLD)
    assert cli.json("score", gold, table("p.csv", id="aabbcc", pred=SAID))["score"] == F1
    assert "p.csv:3: its id" in cli.refused("score", gold, table("p.csv", id="abcabc", pred=SAID))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"pred": SAID[:5]}, "has 5 rows, and the gold 6"),
        ({"id": "abcdez", "pred": SAID}, "p.csv:7: no gold row has the id 'z'"),
        ({"text": TEXTS[::-1], "pred": SAID}, "p.csv:2: its text differs"),
        ({"id": IDS, "pred": [1, "", 0, 0, 0, 0]}, "p.csv:3: the prediction is empty"),
        ({"id": IDS, "output": SAID}, "Name it predicted_label"),
        ({"label": GOLD, "pred_a": SAID, "pred_b": SAID}, "cannot tell"),
        ({"id": IDS, "predicted_spans": ["[]"] * 6}, "the gold has classes"),
    ],
)
def test_what_cannot_be_paired_or_read_is_refused(cli, gold, columns, message):
    assert message in cli.refused("score", gold, table("p.csv", **columns))


def test_doubtful_input_is_scored_with_a_notice(cli, gold):
    assert "read the column 'category'" in cli("score", gold, gold).err
    assert "predicted label 'yes'" in cli("score", gold, table("p.csv", pred=["yes"] * 6)).err


def test_failed_rows_are_counted_beside_the_official_metrics(cli, gold):
    status = [*["ok"] * 5, "failed"]
    said = table("p.csv", predicted_label=[*SAID[:5], ""], prediction_status=status)
    result = cli.json("score", gold, said)
    assert (result["failed"], result["metrics"]["f1"], result["score"]) == (1, F1, 0.5)


def test_exclude_by_and_positive(cli, gold):
    said = table("p.csv", pred=SAID)
    result = cli.json("score", gold, said, "--exclude", "language=*_cadec", "--by", "language")
    assert (result["metrics"]["accuracy"], [*result["by_column"]["groups"]]) == (0.4, ["en"])
    assert cli.json("score", gold, said, "--positive", "0")["score"] == 0.4


def test_span_predictions_in_any_form(cli):
    offsets = [[{"start": 10, "end": 14, "type": "A", "text": "knee"}], [[3, 7, "ｂ"]]]
    texts = [" ".join(tokens) for tokens in TOKENS]
    golds = [
        conll("gold.conll", TAGS),
        table("gold.csv", tokens=TOKENS, labels=SAID_TAGS, ID="xx", ner_tags=TAGS),
        table("gold.jsonl", text=texts, entities=[[[5, 14, "A"]], [[3, 7, "B"]]]),
    ]
    predictions = [
        conll("p.conll", SAID_TAGS),
        table("p.csv", ID="xx", predicted_ner_tags=SAID_TAGS),
        table("p.jsonl", text=texts, ner_tags=TAGS, predicted_spans=offsets),
    ]
    for gold in golds:
        for said in predictions:
            found = cli.json("score", gold, said)["metrics"]
            assert (found["strict_f1"], found["relaxed_f1"]) == (0.5, 0.8)
    assert cli.json("score", golds[0], predictions[0], "--labels", "B")["score"] == 1
    short = table("p.csv", predicted_ner_tags=[["O"], ["O", "O"]])
    assert "p.csv:2: there are 1 tags for 3 tokens" in cli.refused("score", golds[0], short)


def test_a_type_that_the_gold_lacks_counts_against_the_predictions(cli):
    said = conll("p.conll", [["B-C", "B-A", "I-A"], TAGS[1]])
    assert cli.json("score", conll("gold.conll", TAGS), said)["score"] == 0.8
