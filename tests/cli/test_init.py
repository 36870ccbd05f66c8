import json
from itertools import batched
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from promptopt.api.task import Task
from promptopt.data.rows import Row, Span
from promptopt.data.tags import tags_from_spans
from tests.conftest import git
from tests.corpora import posts, rows_of, write_corpus, write_rows

CLASSES, SPANS = rows_of("classify", "train"), rows_of("spans", "train")


def splits():
    return Task("t")._session().dataset.splits


def members(column="id"):
    return {name: {row.columns[column] for row in rows} for name, rows in splits().items()}


def init(cli, rows, *options, name="all.jsonl"):
    return cli.json("init", "t", "--train", write_rows(name, rows), "--model", "fake:m", *options)


def tagged(post):
    row = Row(post["text"])
    tags = tags_from_spans([Span(**span) for span in post["spans"]], row.tokens)
    return [row.text[start:end] for start, end in row.tokens], tags


def write_form(name):
    path = Path(name)
    if name == "renamed.tsv":
        write_rows(path, ({"tweet": r["text"], "category": r["label"] * 1.0} for r in CLASSES))
    elif name == "array.json":
        path.write_text(json.dumps(CLASSES))
    elif name == "table.parquet":
        pq.write_table(pa.Table.from_pylist(SPANS), path)
    elif name == "sheet.xlsx":
        book = openpyxl.Workbook()
        for values in [CLASSES[0].keys(), *(row.values() for row in CLASSES)]:
            book.active.append(list(values))
        book.save(path)
    elif name == "task7.csv":
        pairs = map(tagged, SPANS)
        write_rows(path, ({"tokens": a, "labels": b, "ID": 1, "ner_tags": b} for a, b in pairs))
    elif name == "tags.conll":
        blocks = ("".join(map("{} {}\n".format, *tagged(row), strict=False)) for row in SPANS)
        path.write_text("-DOCSTART- O\n\n" + "\n".join(blocks))
    elif name == "abstracts.pubtator":
        path.write_text(
            "\n".join(
                f"{n}|t|{row['text']}\n{n}|a|End.\n"
                + "".join(f"{n}\t{a}\t{b}\t{q}\t{kind}\tD1\n" for a, b, kind, q in mentions(row))
                for n, row in enumerate(SPANS)
            )
        )
    else:
        path.mkdir()
        for n, row in enumerate(SPANS):
            (path / f"{n}.txt").write_text(row["text"])
            lines = (f"T{a}\t{kind} {a} {b}\t{q}\n" for a, b, kind, q in mentions(row))
            (path / f"{n}.ann").write_text("".join(lines))


def mentions(row):
    return [(*span.values(), row["text"][span["start"] : span["end"]]) for span in row["spans"]]


@pytest.mark.parametrize(
    ("name", "labels"),
    [(name, ["0", "1"]) for name in ("renamed.tsv", "array.json", "sheet.xlsx")]
    + [
        (name, ["symptom", "drug"])
        for name in ("table.parquet", "task7.csv", "tags.conll", "abstracts.pubtator", "brat")
    ],
)
def test_every_form_makes_a_task_that_can_be_scored(cli, name, labels):
    write_form(name)
    made = cli.json("init", "t", "--train", name, "--model", "fake:m")
    assert made["labels"] == labels
    sizes = [(split["rows"], split["positives"]) for split in made["splits"].values()]
    assert sizes == [(84, 42), (36, 18)]
    scored = cli.json("eval", "t")
    assert (scored["failed"], scored["dropped"], scored["score"] > 0) == (0, 0, True)
    assert name not in git("status", "--short")


def test_a_hugging_face_folder_makes_a_task_and_stays_out_of_git(cli, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    for split in ("train", "test"):
        write_rows(f"hub/{split}.csv", rows_of("classify", split))
    made = cli.json("init", "t", "--train", "hf:hub", "--test", "hf:hub@test")
    assert [split["rows"] for split in made["splits"].values()] == [96, 24, 40]
    assert "hub" not in git("status", "--short")


def test_it_says_what_it_inferred_and_sends_nothing(cli, server):
    said = cli("init", "t", *write_corpus("classify"))
    for part in ("classify", "positive: 1", "text=text, label=label", "SmolLM2-1.7B", "--model"):
        assert part in said.out
    assert "too few" not in said.err
    assert not server.requests
    assert git("log", "--format=%s") == "t v1: Start from the labels"


def test_options_override_what_is_inferred(cli):
    rows = [
        {"text": "-", "body": r["text"], "verdict": ("Well", "Ill")[r["label"]], "label": 0}
        for r in CLASSES
    ]
    columns = "--text-column", "body", "--label-column", "verdict"
    made = init(cli, rows, *columns, "--positive", "well", "--objective", "f2")
    assert (made["labels"], made["positive"], made["objective"]) == (["Ill", "Well"], "Well", "f2")


def test_kind_chooses_between_classes_and_spans(cli):
    assert "both" in cli.refused("init", "t", "--train", write_rows("a.jsonl", posts("train")))
    assert init(cli, posts("train"), "--kind", "spans")["kind"] == "spans"


def test_labels_keeps_only_the_named_span_types(cli, server):
    assert cli.init("spans", "--labels", "Drug")["splits"]["dev"]["positives"] == 15
    assert cli.json("eval", "t")["by_label"].keys() == {"Drug"}
    assert "symptom" not in json.dumps(server.requests[0].body)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("spans", ["--labels", "mood"], "No span has the type 'mood'"),
        ("spans", ["--positive", "drug"], "--labels"),
        ("spans", ["--style", "bio"], "'ordered' or 'indices'"),
        ("spans", ["--recipe", "magic"], "first-person"),
        ("spans", ["--kind", "classify"], "--label-column"),
        ("spans", ["--no-test"], "not both"),
        ("spans", ["--objective", "accuracy"], "strict_f1"),
        ("spans", ["--model", "gpt"], "PROVIDER"),
        ("spans", ["--guideline", "absent.txt"], "absent.txt"),
        ("spans", ["--guideline", "empty.csv"], "empty"),
        ("classify", ["--test", "empty.csv"], "empty.csv"),
        ("classify", ["--dev", "data/train.csv"], "also in dev"),
        ("classify", ["--style", "indices"], "only a spans task"),
        ("classify", ["--recipe", "first-person"], "cannot be split"),
        ("classify", ["--labels", "0,2"], "train.csv:3"),
        ("classify", ["--positive", "7"], "'0', '1'"),
        ("classify", ["--exclude", "lang=de"], "no column 'lang'"),
        ("classify", ["--test", "bare.csv", "--objective", "f1/language"], "bare.csv:2"),
        ("classify", ["--text-column", "body"], "no column 'body'"),
    ],
)
def test_a_wrong_option_is_explained_and_leaves_nothing(cli, kind, options, message):
    Path("empty.csv").touch()
    write_rows("bare.csv", [{"text": "Something else", "label": 1}])
    files = batched(write_corpus(kind), 2, strict=True)
    usual = [part for pair in files if pair[0] not in options for part in pair]
    assert message in cli.refused("init", "t", *usual, *options)
    assert {path.name for path in Path().iterdir()} == {"data", "empty.csv", "bare.csv"}


def test_a_bad_row_is_named(cli):
    rows = [*CLASSES[:5], {**CLASSES[5], "text": ""}, *CLASSES[6:]]
    assert "a.csv:7: the text is empty" in cli.refused(
        "init", "t", "--train", write_rows("a.csv", rows)
    )


def test_a_name_must_be_new_and_plain(cli):
    cli.init("spans")
    assert "exists already" in cli.refused("init", "t", *write_corpus("spans"))
    assert "cannot name a task" in cli.refused("init", "../t", *write_corpus("spans"))


def test_drawn_splits_never_move_when_the_file_is_edited(cli):
    init(cli, CLASSES)
    before = members()
    relabelled = [
        {**row, "label": 1 - row["label"], "text": row["text"].upper()} for row in CLASSES
    ]
    new = {**CLASSES[0], "id": "new", "text": "A late arrival"}
    write_rows("all.jsonl", [new, *reversed(relabelled)])
    assert members() == {**before, "train": before["train"] | {"new"}}


def test_a_reworded_dev_row_does_not_slip_into_train(cli):
    init(cli, CLASSES)
    before = members()
    moved = min(before["dev"])
    write_rows(
        "all.jsonl", [{**r, "text": r["text"] + " Edit" * (r["id"] == moved)} for r in CLASSES]
    )
    assert members() == {**before, "dev": before["dev"] - {moved}}
    assert "no longer in all.jsonl" in cli("check", "t").err
    write_rows("all.jsonl", [{**row, "text": row["text"] + " Edit"} for row in CLASSES])
    assert "none of the texts that this task was made from" in cli.refused("eval", "t")


def test_losing_the_record_of_the_splits_stops_all_work_on_the_data(cli):
    init(cli, CLASSES)
    Path("tasks/t.splits.json").unlink()
    assert "git restore tasks/t.splits.json" in cli.refused("errors", "t")
    cli("restore", "t")
    assert cli.json("eval", "t")["rows"] == 36


def test_groups_and_duplicates_share_a_split(cli):
    twins = [{**row, "text": row["text"].lower(), "author": ""} for row in CLASSES[:40]]
    made = init(cli, CLASSES + twins, "--group-column", "author")
    assert not any(made["shared"].values())
    authors = [group - {""} for group in members("author").values()]
    assert sum(map(len, authors)) == len(set().union(*authors)) == 30


def test_no_test_keeps_all_of_train(cli):
    made = init(cli, CLASSES, "--dev", write_rows("d.csv", rows_of("classify", "dev")), "--no-test")
    assert {name: split["rows"] for name, split in made["splits"].items()} == {
        "train": 120,
        "dev": 60,
    }
    assert "no labelled test rows" in cli.refused("eval", "t", "--split", "test")


def test_an_unlabelled_test_serves_the_contamination_report_alone(cli):
    secret = "The lighthouse keeper blamed stale porridge entirely"
    made = init(cli, CLASSES, "--test", write_rows("test.csv", [{"text": secret}]))
    assert made["splits"]["test"]["positives"] is None
    Path("old.txt").write_text(secret)
    assert cli.json("check", "t", "old.txt", status=1)["matches"][0]["split"] == "test"
    cli.refused("eval", "t", "--split", "test")


def test_shared_rows_are_reported_withheld_and_not_drawn_again(cli, server):
    made = init(cli, CLASSES, "--dev", write_rows("dev.csv", CLASSES[:40]))
    assert made["shared"] == {"train/dev": 40, "train/test": 0, "dev/test": 0}
    cli("errors", "t")
    sent = json.dumps([seen.messages for seen in server.requests])
    assert not any(row["text"] in sent for row in CLASSES[:40])


def test_it_warns_of_few_positives_and_of_tracked_data(cli):
    git("init")
    git("add", write_rows("a.csv", CLASSES))
    said = cli("init", "t", "--train", "a.csv", "--no-cross-validate").err
    assert "Dev has only 12 positive rows" in said
    assert "Git tracks a.csv" in said


def test_a_guideline_reaches_the_model_whole_and_is_locked(cli):
    text = '# Rules: {{ x }}\n\t- Mark *aches*, "quoted" too.\n\n頭痛 counts.\nSo does   this.'
    Path("guide.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    cli.init("spans", "--guideline", "guide.txt")
    assert text in cli("show", "t", "--messages").out
    assert "guideline-2 (locked)" in cli("show", "t").out


def test_a_guideline_that_quotes_train_stays_out_of_git(cli):
    quoted = SPANS[1]["text"]
    Path("guide.txt").write_text(f"For instance:\n{quoted}\n")
    cli.init("spans", "--guideline", "guide.txt")
    assert f"For instance:\n{quoted}" in cli("show", "t", "--messages").out
    assert quoted[:30] not in git("log", "-p")


def test_a_guideline_that_quotes_dev_is_refused_with_its_line(cli):
    Path("guide.txt").write_text(f"Intro.\n\nFor instance:\n{posts('dev')[1]['text']}\n")
    options = *write_corpus("spans"), "--guideline", "guide.txt"
    assert "guide.txt:4" in cli.refused("init", "t", *options, status=1)


def test_rows_that_a_guideline_quotes_are_not_drawn_into_dev_or_test(cli):
    Path("guide.txt").write_text("\n".join(f"- {row['text']}" for row in SPANS[:20]))
    init(cli, SPANS, "--guideline", "guide.txt")
    assert members()["train"] >= {row["id"] for row in SPANS[:20]}


def test_a_folder_of_splits_keeps_its_splits(cli):
    write_corpus("classify")
    Path("data/dev.csv").rename("data/Validation.csv")
    found = cli.json("init", "t", "--train", "data")["splits"]
    assert [split["source"] for split in found.values()] == [
        f"data/{name}.csv" for name in ("train", "Validation", "test")
    ]
    assert "test" not in cli.json("init", "u", "--train", "data", "--no-test")["splits"]
    write_corpus("spans")
    assert "could be the" in cli.refused("init", "v", "--train", "data")


def test_a_dev_split_too_thin_for_its_classes_is_said_to_be(cli):
    train = write_rows("a.csv", [{**row, "label": n % 30} for n, row in enumerate(CLASSES)])
    assert "rows for 30 classes" in cli("init", "t", "--train", train).err
