"""Translation and distillation, against the scripted server. No adapter is really trained."""

import json
from collections import Counter

import pytest

from promptopt.data.rows import Row
from promptopt.training import registry
from promptopt.training.synthetic import rows as synthetic
from promptopt.training.synthetic.provenance import MADE_BY, in_mix
from promptopt.training.synthetic.translation import LanguageCheck
from tests.conftest import add_rule, git
from tests.corpora import labeller, posts, rows_of, write_rows
from tests.fake_server import Reply

GIVEN = []


async def note(job, trainee):
    GIVEN[:] = trainee.extra
    return {"notes": []}


@pytest.fixture(autouse=True)
def _trainer(monkeypatch):
    monkeypatch.setitem(registry.TRAINERS, "prompt", f"{__name__}:note")
    monkeypatch.setattr(synthetic, "_has_learner", lambda job: True)


def left_out(result):
    [source] = result["extra"]["sources"].values()
    assert source["rows"] == len(GIVEN)
    return source["left_out"]


def translator(messages, schema):
    if "translation" not in schema["properties"]:
        return labeller(messages, schema)
    language, text = messages[0]["content"].split('"')[1], messages[-1]["content"]
    return json.dumps({"translation": f"{language} {text[::-1]}"})


@pytest.mark.slow
def test_train_rows_alone_are_translated_into_the_other_languages_once(cli, server):
    cli.init("classify")
    server.reply = translator
    assert left_out(cli.json("train", "t", "--translator", "fake:big")) == {}
    train = {row["id"]: row for row in posts("train")}
    assert {r.messages[-1]["content"] for r in server.requests if r.body["model"] == "big"} == {
        row["text"] for row in train.values()
    }
    assert len(GIVEN) == 240
    for row in GIVEN:
        origin = train[row.columns["id"]]
        assert row.text.split()[0] == row.columns["language"] != origin["language"]
        assert (row.gold, row.columns[MADE_BY]) == (str(origin["label"]), "fake:big")
    again = cli.json("train", "t")
    assert (len(GIVEN), [line for line in again["breakdown"] if line["stage"] != "main"]) == (
        240,
        [],
    )
    assert not git("grep", "-l", GIVEN[0].text[:20], check=False)


def test_regions_of_a_language_are_not_translated_into_each_other(cli, server):
    cli.init("classify")
    names = {"en": "en-US", "fr": "en_GB", "de": "de"}
    train = (row | {"language": names[row["language"]]} for row in rows_of("classify", "train"))
    write_rows("data/train.csv", train)
    server.reply = translator
    cli("train", "t", "--translator", "fake:big")
    assert Counter(row.columns["language"] for row in GIVEN) == {"de": 80, "en": 40}


def test_faulty_translations_are_left_out_and_counted(cli, server):
    cli.init("classify")
    texts = [row["text"] for row in posts("train") if row["language"] != "de"]
    faults = ["", " ...", texts[2].upper(), "Всё хорошо", posts("test")[0]["text"], "Gut", "gut!"]
    script = {t: json.dumps({"translation": f}) for t, f in zip(texts, faults, strict=False)}
    script[texts[7]] = Reply("No.", finish="refused")
    server.reply = lambda m, schema: script.get(m[-1]["content"]) or translator(m, schema)
    options = "--translator", "fake:big", "--translate-into", "DE"
    assert left_out(cli.json("train", "t", *options)) == {
        "empty or failed": 3,
        "untranslated": 1,
        "in the wrong script": 1,
        "matching dev or test": 1,
        "repeated": 1,
    }


@pytest.mark.parametrize(
    ("target", "text", "fault"),
    [
        ("de", "Von dem Ibuprofen bekam ich in der Nacht einen Ausschlag.", None),
        ("ru", "От ибупрофена у меня ночью появилась сыпь.", None),
        ("de", "Ibuprofen gave me a rash.", "in the wrong language"),
        ("de", "The tablets gave me a headache.", "in the wrong language"),
        ("de", "У меня сыпь.", "in the wrong language"),
        ("ru", "Ich bekam einen Ausschlag.", "in the wrong script"),
    ],
)
def test_a_part_or_a_paraphrase_is_no_translation(target, text, fault):
    texts = {"en": "The tablets gave me a bad headache.", "ru": "У меня болит голова, и сыпь."}
    train = [Row(own, columns={"language": name}) for name, own in texts.items()]
    origin = "Ibuprofen gave me a rash in the night, and it has not gone."
    assert LanguageCheck(train, target).fault(origin, text) == fault


def test_an_even_mix_cuts_big_languages_to_the_median():
    sizes = {"en": 50, "ru": 20, "ja": 3}
    rows = [Row(f"{n}", columns={"Lang": name}) for name in sizes for n in range(sizes[name])]
    assert Counter(row.columns["Lang"] for row in in_mix(rows, "even", 0)) == sizes | {"en": 20}


def test_spans_cannot_be_translated(cli, server):
    cli.init("spans")
    assert "Only a class" in cli.refused("train", "t", "--translator", "fake:big")
    assert not server.requests


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classify", "spans"])
@pytest.mark.parametrize("output", ["out.csv", "out.jsonl", "out.parquet"])
def test_a_labelled_file_teaches_less_its_failed_and_held_out_rows(cli, kind, output):
    cli.init(kind, "--group-column", "author")
    add_rule("Mark a headache.")
    cli("submit", "t", "-m", "by hand", "--force")
    cli("freeze", "t", "-o", "t.json")
    dev, test, train = (rows_of(kind, split)[1]["text"] for split in ("dev", "test", "train"))
    texts = ["A headache again.", "Fine today.", "", dev.upper(), test, train]
    rows = [{"text": text, "author": "new"} for text in texts] + [{"text": "Hi", "author": "dev-0"}]
    cli("label", "t.json", write_rows("new.csv", rows), "-o", output, status=3)
    counts = left_out(cli.json("train", "t", "--distil", output))
    assert counts == {"failed": 1, "matching dev or test": 3, "already in train": 1}
    golds = ["1", "0"] if kind == "classify" else [((2, 10, "symptom"),), ()]
    assert [(row.text, row.gold) for row in GIVEN] == list(zip(texts, golds, strict=False))


def test_a_file_that_label_did_not_write_is_refused(cli):
    cli.init("classify")
    assert "prediction_status" in cli.refused("train", "t", "--distil", "data/dev.csv")
