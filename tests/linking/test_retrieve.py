import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from promptopt.stages.retrieve.candidates import _top
from tests.conftest import git
from tests.linking.conftest import (
    CODES,
    SPELLING,
    documents,
    names,
    read_lines,
    write_corpus,
    write_lines,
    write_terms,
)


@pytest.mark.slow
def test_from_labelled_mentions_to_a_submission(cli):
    assert cli.json("init", "t", *write_corpus(), *SPELLING)["kind"] == "link"
    before = cli("eval", "t", "--json")
    assert before.json["score"] < 0.5 and "promptopt train" in before.err

    assert cli.json("train", "t")["dev"]["score"] > 0.9
    result = cli.json("eval", "t", "--split", "test")
    assert (result["rows"], result["usage"]["calls"]) == (20, 0)
    assert list(result["metrics"]) == ["acc_at_1", "acc_at_5", "acc_at_10"]
    assert sum(line["rows"] for line in result["findings"]["Seen and unseen mentions"]) == 20
    assert cli.json("freeze", "t", "-o", "t.json")["train_rows"] == 160

    for format, first in (("alta", "test.0-0"), ("alta-from-1", "test.0-1")):
        cli("label", "t.json", "test.jsonl", "-o", f"{format}.jsonl", "--format", format)
        line = read_lines(f"{format}.jsonl")[0]
        assert (list(line), line["id"], len(line["preds"])) == (["id", "preds"], first, 10)
    for name in ("out.csv", "out.parquet", "out.xlsx"):
        cli("label", "t.json", "test.jsonl", "-o", name)
    for name in ("alta.jsonl", "alta-from-1.jsonl", "out.csv", "out.parquet", "out.xlsx"):
        assert cli.json("score", "test.jsonl", name)["metrics"] == result["metrics"]

    shared = git("log", "-p") + Path("t.json").read_text()
    assert "Patellar" not in shared and "knee ache" not in shared
    assert "terms.json" not in git("status", "--porcelain")


@pytest.mark.parametrize(
    ("retriever", "mention", "term"),
    [
        ("exact", "VERTIGO!", "Vertigo NOS"),
        ("edit", "nigth sweets", "Night sweats"),
        ("overlap", "the appetites", "Loss of appetite"),
        ("acronym", "TIA's", "Transient ischaemic attack"),
        ("ngrams", "ischemic", "Transient ischaemic attack"),
    ],
)
def test_a_dictionary_alone_is_enough_for_each_retriever(cli, code, retriever, mention, term):
    cli("init", "t", *write_terms(), "--set", f"retrieve.retrievers=[{retriever}]")
    assert names(code(mention)[0])[0] == term


@pytest.mark.slow
def test_abbreviations_and_coordination_are_read(cli, code):
    cli("init", "t", *write_terms(), *SPELLING)
    defined = {"text": "Otic spasm (OS) came, and OS stayed.", "mentions": [{"offsets": [26, 28]}]}
    assert names(code(defined)[0])[0] == "Otic spasm"
    cli("train", "t", "--set", "retrieve.retrievers=[exact]", "--set", "retrieve.fusion=best")
    assert sorted(names(code("otic and coxal pain")[0])) == ["Coxal pain", "Otic pain"]


def test_a_doubtful_mention_can_be_left_with_no_term_and_an_empty_one_fails(cli, code):
    cli("init", "t", *write_terms(), *SPELLING, "--set", "retrieve.min_confidence=0.5")
    sure, doubtful, empty = code("night sweats", "lovely weather", " ", status=3)
    assert sure["prediction_confidence"] > 0.9 > 0.1 > doubtful["prediction_confidence"]
    assert (doubtful["predicted_terms"], doubtful["prediction_status"]) == ([], "ok")
    assert (empty["predicted_terms"], empty["prediction_status"]) == (None, "failed")


@pytest.mark.slow
def test_mentions_with_no_term_teach_when_to_give_none(cli, code):
    corpus = write_corpus()
    junk = [
        {"mention": f"{'zqxw'[n % 4] * 3}{n} pa"[: 5 + n % 4], "code": "NIL"} for n in range(20)
    ]
    coded = (m for d in documents("train", 80) for m in d["mentions"])
    write_lines(
        "train.jsonl", [*junk, *({"mention": m["text"], "code": m["concepts"]} for m in coded)]
    )
    cli("init", "t", *corpus, *SPELLING)
    assert cli.json("train", "t")["stages"]["retrieve"]["min_confidence"] > 0
    assert [bool(names(row)) for row in code("lovely weather", "bad hip ache")] == [False, True]


@pytest.mark.slow
def test_a_train_mention_never_retrieves_itself(cli, code):
    """Each has a word of its own, so only its own row, or its twin, could give its code."""
    rows = [f"{chr(0x4E00 + n) * 3}{mark},T{n % 20:02}" for n in range(40) for mark in ("", "!")]
    Path("train.csv").write_text("\n".join(["mention,code", *rows]), encoding="utf-8")
    Path("dev.csv").write_text("mention,code\nnight sweats,T21\n")
    files = "--train", "train.csv", "--dev", "dev.csv", "--no-test", *write_terms()
    cli("init", "t", *files, "--set", "retrieve.retrievers=[exact, ngrams]")
    cli("train", "t")
    assert cli.json("eval", "t", "--split", "train")["metrics"]["acc_at_10"] == 0
    assert code(chr(0x4E03) * 3)[0]["predicted_terms"][0]["id"] == "T03"


def test_other_ids_and_prefixes_count_as_right(cli):
    Path("terms.tsv").write_text("id\tterm\talt_ids\nD1\tAche\t11|12\nD1\tPain\t11\nD2\tItch\t\n")
    Path("dev.csv").write_text("mention,code\npain,OMIM:12\nitch,MESH:D2|D1\nache,D2\nache!,D9\n")
    said = cli("init", "t", "--terms", "terms.tsv", "--dev", "dev.csv", *SPELLING).err
    assert "1 mentions have a code that the dictionary lacks: 'D9'" in said
    assert cli.json("eval", "t")["score"] == 0.5


@pytest.mark.parametrize(
    ("ids", "gold", "written"),
    [
        ("401 401.0 401.1", "401 401.0 401.1", "401 401.0 401.1"),
        ("1 2 3", "1.0 2.0 3.0", "1 2 3"),
        ("1.0 2.0 3.0", "1 2 3.0", "1 2 3"),
    ],
)
def test_a_point_zero_is_kept_only_where_ids_have_decimals(cli, code, ids, gold, written):
    said = "ache", "itch", "rash"
    for name, header, codes in (("terms.csv", "term,id", ids), ("dev.csv", "mention,code", gold)):
        Path(name).write_text(
            "\n".join([header, *map(",".join, zip(said, codes.split(), strict=True))])
        )
    cli("init", "t", "--terms", "terms.csv", "--dev", "dev.csv", *SPELLING)
    assert cli.json("eval", "t")["score"] == 1
    assert [row["predicted_terms"][0]["id"] for row in code(*said)] == written.split()
    assert cli.json("score", "dev.csv", "out.jsonl", "--terms", "terms.csv")["score"] == 1


def test_drawn_splits_keep_a_document_whole(cli):
    write_corpus()
    splits = cli.json("init", "t", "--train", "train.jsonl", *write_terms(), *SPELLING)["splits"]
    assert [split["rows"] for split in splits.values()] == [96, 32, 32]


@pytest.mark.slow
def test_another_machine_needs_the_same_dictionary(cli, code, monkeypatch, tmp_path):
    cli("init", "t", *write_terms(), *SPELLING)
    here = code("night sweats")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "elsewhere"))
    label = "label", "t.json", "in.jsonl", "-o", "there.jsonl"
    assert "--terms" in cli.refused(*label)
    Path("other.json").write_text('{"1": "Night sweats"}')
    assert "is not the dictionary" in cli.refused(*label, "--terms", "other.json")
    cli(*label, "--terms", "terms.json")
    assert read_lines("there.jsonl") == here


@pytest.mark.slow
def test_train_moves_to_a_changed_dictionary_and_old_versions_keep_theirs(cli, code):
    cli("init", "t", *write_corpus(), *SPELLING)
    cli("train", "t")
    write_terms({"Hiccups": "T99", **CODES})
    assert "terms.json has changed" in cli("eval", "t").err
    assert "Hiccups" not in names(code("hiccups")[0])
    assert cli.json("train", "t")["dev"]["score"] > 0.9
    assert names(code("hiccups")[0])[0] == "Hiccups"
    assert cli.json("eval", "t@v2")["score"] > 0.9


@pytest.mark.slow
def test_a_fit_is_not_used_with_other_retrievers(cli):
    cli("init", "t", *write_corpus(), *SPELLING)
    cli("train", "t")
    task = Path("tasks/t.yaml")
    task.write_text(task.read_text().replace("- edit\n", "- exact\n").replace("edit,", ""))
    assert "promptopt train" in cli.refused("eval", "t")


@pytest.mark.slow
def test_the_ablation_shows_which_part_matters(cli):
    cli("init", "t", *write_corpus(), *SPELLING)
    cli("train", "t")
    scores = {line["name"]: line["score"] for line in cli.json("ablate", "t")["variants"]}
    assert scores["without mentions"] < 0.6 < 0.9 < scores["without acronym"]
    assert scores["exact alone"] == 0


def test_tuning_teaches_lay_words_and_needs_no_new_index(cli, code, tiny_embedding):
    settings = "retrievers=[embedding]", "aids=[]", "tune={epochs: 12, learning_rate: 0.003}"
    options = [word for setting in settings for word in ("--set", f"retrieve.{setting}")]
    cli("init", "t", *write_corpus(), *tiny_embedding, *options)
    untrained = cli("eval", "t", "--json")
    assert untrained.json["score"] < 0.3 and "Indexing 24 phrases" in untrained.err
    trained = cli("train", "t", "--json")
    assert trained.json["dev"]["score"] > 0.8 and "Indexing" not in trained.err
    assert 0 < cli.json("eval", "t", "--split", "train")["rows"] < 60  # Only the held-out slice.
    assert names(code("odd ear itch")[0])[0] == "Otic pruritus"

    shutil.copytree(tiny_embedding[1].partition("=")[2], "copy")
    changed = "--set", "retrieve.embedding_model=copy", "--set", "retrieve.tune=null"
    assert "Indexing" in cli("train", "t", *changed).err


def test_a_static_embedding_model_serves_too(cli, tiny_embedding):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny_embedding[1].partition("=")[2])
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=64)]).save("static")
    settings = "embedding_model=static", "retrievers=[embedding]"
    cli("init", "t", *write_corpus(), *(w for s in settings for w in ("--set", f"retrieve.{s}")))
    assert cli.json("train", "t")["dev"]["score"] > 0.8


@pytest.mark.slow
def test_a_final_fit_keeps_the_weights_and_learns_dev(cli):
    cli("init", "t", *write_corpus(), *SPELLING)
    first = cli.json("train", "t")["stages"]["retrieve"]
    final = cli.json("train", "t", "--final")["stages"]["retrieve"]
    assert (final["fusion"], final["embedded_rows"]) == (first["fusion"], 200)
    assert "dev cannot judge" in cli.refused("eval", "t")


def test_a_damaged_index_is_named(cli, code):
    cli("init", "t", *write_terms(), *SPELLING)
    code("night sweats")
    shutil.copytree(os.environ["XDG_DATA_HOME"], "copy")
    next(Path("copy").rglob("keys.npy")).write_bytes(b"")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(Path("copy").resolve()))
        assert "is damaged. Delete" in cli.refused("label", "t.json", "in.jsonl", "-o", "o.csv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--train", "train.jsonl"], "name a dictionary with --terms"),
        ([], "--train, or a dictionary"),
        (["--terms", "terms.json", "--level", "pt"], "needs a MedDRA folder"),
        (["--terms", "other.json", "--train", "train.jsonl"], "No gold code is in the dictionary"),
        (["--train", "labels.csv", "--recipe", "link"], "needs a dictionary"),
        (["--train", "train.jsonl", "--terms", "terms.json", "--recipe", "prompt"], "retrieve"),
    ],
)
def test_init_says_what_is_missing(cli, options, cause):
    write_corpus()
    Path("other.json").write_text(json.dumps({"1": "x"}))
    Path("labels.csv").write_text("text,label\n" + "".join(f"t{n},{n % 2}\n" for n in range(30)))
    assert cause in cli.refused("init", "t", *options)


def test_the_quick_top_is_the_true_top():
    dice = np.random.default_rng(0)
    for _ in range(300):
        scores = dice.integers(-2, dice.integers(1, 50), dice.integers(1, 400)).astype(np.float32)
        best = [at for at in np.argsort(-scores, kind="stable")[:30] if scores[at] > 0]
        assert sorted(_top(scores, 30)) == sorted(best)
