"""`review` and `merge`: sheets that go out, and come back as people return them."""

import csv
import json
import re
import shutil
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

import promptopt
from promptopt.data.rows import Span
from promptopt.data.span_cells import read_spans, write_spans
from promptopt.kinds.spans.kind import Spans
from promptopt.task.dataset import Dataset
from promptopt.task.workspace import Workspace
from tests.conftest import add_rule, git
from tests.corpora import SYMPTOMS, posts, rows_of, write_rows
from tests.linking import conftest as linking
from tests.review.conftest import fill, pool, read_sheet, truth


def gold(split="train"):
    root = Path.cwd()
    return {
        r.text: r.gold for r in Dataset.load(root, Workspace(root).working_copy("t")).splits[split]
    }


def counts(result):
    return tuple(result[name] for name in ("added", "changed", "unchanged", "skipped"))


def test_unsure_disputed_and_failed_rows_come_first_and_copies_once(cli):
    cli.init("classify")
    rows = [row | {"previous_predicted_label": 0} for row in pool(200, share=0, false_alarms=0)]
    rows[10]["prediction_confidence"] = 0.51
    rows[20]["previous_predicted_label"] = 1
    rows[30] |= {"predicted_label": "", "prediction_status": "failed", "prediction_confidence": ""}
    other = write_rows("other.csv", [rows[40] | {"predicted_label": 1}, rows[41]])
    copies = [
        f"RT @someone: {rows[10]['text']}",
        posts("test")[0]["text"],
        posts("train")[0]["text"],
    ]
    write_rows("labelled.csv", [*rows, *(rows[10] | {"text": text} for text in copies)])
    result = cli.json("review", "t", "labelled.csv", "-o", "s.csv", "--rows", 8, "--against", other)
    sheet = read_sheet("s.csv")
    reasons = {row["id"]: row["review_reason"] for row in sheet[:4]}
    assert "unsure" in reasons["0-10"] and "failed" in reasons["0-30"]
    assert "versions disagree" in reasons["0-20"] and "versions disagree" in reasons["0-40"]
    assert len({row["id"] for row in sheet}) == result["rows"] == 8
    assert [*sheet[0]][:5] == ["review_id", "id", "text", "suggested_label", "label"]
    assert {row["label"] for row in sheet} == {""}
    assert "may hold someone's answers" in cli.refused("review", "t", "labelled.csv", "-o", "s.csv")


def test_a_merge_adds_gold_beside_the_users_files_and_can_be_undone(cli, labelled):
    add_rule(f"Know {'; '.join(SYMPTOMS)}.")
    cli("submit", "t", "-m", "Terms")
    before, files = gold(), {path: path.read_bytes() for path in Path("data").iterdir()}
    cli("review", "t", "labelled.csv", "-o", "s.csv", "--rows", 20)
    rows = fill("s.csv")
    rows[0]["label"], rows[1]["label"], rows[2]["label"] = "OK", "", "maybe"
    Random(0).shuffle(mixed := rows[:])
    result = cli.json("merge", "t", write_rows("returned.csv", mixed))
    assert counts(result) == (18, 0, 0, 2)
    assert {row["reason"][:13] for row in result["skipped_rows"]} == {
        "not filled in",
        "the label 'ma",
    }
    added = {row["text"]: str(truth(row)) for row in rows[3:]}
    assert gold() == before | added | {rows[0]["text"]: rows[0]["suggested_label"]}
    assert files == {path: path.read_bytes() for path in files} and len(gold("dev")) == 60
    git("add", "-A", "--", ".", ":!labelled.csv")
    assert not git("grep", "--cached", rows[5]["text"], check=False)
    assert (
        cli.json("log", "t")["versions"][-1]["older_gold"] and "other gold" in cli("log", "t").out
    )
    assert cli.json("eval", "t", "--split", "train")["rows"] > 120 - 18

    assert counts(cli.json("merge", "t", "returned.csv")) == (0, 0, 18, 2)
    write_rows("s.csv", [rows[5] | {"label": 1 - truth(rows[5])}])
    assert "changed 1" in cli("merge", "t", "s.csv").out
    assert gold()[rows[5]["text"]] != added[rows[5]["text"]]
    assert counts(cli.json("merge", "t", "--undo"))[:2] == (0, 1)
    assert counts(promptopt.Task("t").merge(undo=True))[:2] == (18, 0)
    assert gold() == before and not cli.json("log", "t")["versions"][-1]["older_gold"]
    assert "Nothing has been merged" in cli.refused("merge", "t", "--undo")


@pytest.mark.slow
def test_only_random_rows_may_join_or_correct_a_held_out_split(cli, labelled):
    cli("review", "t", "labelled.csv", "-o", "hard.csv", "--rows", 5)
    hard = fill("hard.csv")
    assert "train only" in cli.refused("merge", "t", "hard.csv", "--into", "test")
    cli("review", "t", "labelled.csv", "-o", "random.csv", "--rows", 600, "--random")
    fill("random.csv")
    assert counts(cli.json("merge", "t", "random.csv", "--into", "test"))[0] == 600
    write_rows("hard.csv", [row | {"label": 1 - row["label"]} for row in hard])
    assert counts(cli.json("merge", "t", "hard.csv")) == (0, 0, 0, 5)
    assert (len(gold()), len(gold("test"))) == (120, 640)


def test_a_row_whose_group_is_held_out_stays_out_of_train(cli):
    cli.init("classify", "--group-column", "author")
    new = [{"text": f"{who} is well", "author": who, "label": 0} for who in ("dev-3", "stranger")]
    result = promptopt.Task("t").merge([*new, {"text": "By nobody", "label": 1}])
    assert counts(result) == (2, 0, 0, 1) and "its group is in dev" in str(result["skipped_rows"])
    cli("eval", "t", "--split", "train", "--by", "language")


@pytest.mark.slow
def test_doubted_train_rows_are_corrected_until_the_users_file_says_otherwise(cli):
    rows = rows_of("classify", "train")
    wrong = rows[1] | {"label": 0, "text": rows[1]["text"].upper()}
    cli.init("classify")
    write_rows("data/train.csv", [*rows, rows[1], wrong])
    cli("review", "t", "-o", "s.csv")
    [line] = (row for row in read_sheet("s.csv") if row["text"] == wrong["text"])
    assert (line["suggested_label"], line["label"]) == ("0", "") and "copies" in line[
        "review_reason"
    ]
    result = cli.json("merge", "t", write_rows("s.csv", [line | {"label": "Yes"}]))
    assert result["corrections"] == [
        {"where": "s.csv:2", "split": "train", "before": "0", "after": "1"}
    ]
    assert gold()[wrong["text"]] == "1"

    cli("merge", "t", write_rows("new.csv", [{"text": "Quite new", "label": 1}]))
    write_rows("data/train.csv", [*rows, rows[0] | {"text": "Quite new", "label": 0}])
    assert "your files now say otherwise" in cli("audit", "t").err and gold()["Quite new"] == "0"


ODD = ["=HYPERLINK(1)", "+1 to the rash", "@me\r\nsecond line", "頭痛がした。", "0012", "#N/A"]


def odd_file(cli):
    cli.init("classify")
    rows = [{"id": f"1{n:018}", "text": t, "predicted_label": 0} for n, t in enumerate(ODD)]
    return write_rows("labelled.jsonl", rows)


def test_a_workbook_has_drop_downs_and_keeps_text_as_text(cli):
    cli("review", "t", odd_file(cli), "-o", "s.xlsx")
    book = load_workbook("s.xlsx")
    sheet = book["rows"]
    names = [cell.value for cell in sheet[1]]
    [rule] = sheet.data_validations.dataValidation
    assert (rule.type, str(rule.sqref), names[4]) == ("list", "E2:E7", "label")
    assert [cell.value for (cell,) in book["choices"][rule.formula1.split("!")[1]]] == [
        "0",
        "1",
        "ok",
    ]
    assert {cell.data_type for line in sheet["B2:C7"] for cell in line} == {"s"}
    for (cell,) in sheet["E2:E7"]:
        cell.value = 1.0
    book.save("s.xlsx")
    shutil.rmtree("runs")  # As on a colleague's machine.
    assert counts(cli.json("merge", "t", "s.xlsx")) == (6, 0, 0, 0)
    assert {text: gold()[text] for text in ODD} == dict.fromkeys(ODD, "1")


def test_what_a_spreadsheet_garbles_comes_back_as_it_was(cli):
    cli("review", "t", odd_file(cli), "-o", "s.csv")
    assert Path("s.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = read_sheet("s.csv")
    assert not any(row["text"].startswith(("=", "+", "@")) for row in rows)
    wanted = {text: str(at % 2) for at, text in enumerate(ODD)}
    with Path("back.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, [*rows[0], "my note"], delimiter=";")
        table.writeheader()
        for row in rows:
            text = row["text"].replace("\r", "").lstrip("0").encode("ascii", "replace").decode()
            table.writerow(
                row | {"id": "1E+18", "text": text, "label": wanted[row["text"].lstrip("'")]}
            )
    assert counts(cli.json("merge", "t", "back.csv")) == (6, 0, 0, 0)
    assert gold().items() >= wanted.items()
    cli("merge", "t", "--undo")
    shutil.rmtree("runs")
    assert counts(cli.json("merge", "t", "back.csv")) == (4, 0, 0, 2)


def test_a_sheet_in_a_code_page_names_its_encoding(cli):
    cli.init("classify")
    Path("s.csv").write_text("text;label\nÜbelkeit seit März;1\n", encoding="cp1252")
    assert "--encoding" in cli.refused("merge", "t", "s.csv")
    write_rows("labelled.csv", [{"text": "Übelkeit seit März", "predicted_label": 1}])
    options = "--checked", "s.csv", "--encoding", "checked=cp1252"
    assert cli.json("prevalence", "t", "labelled.csv", *options)["checked"] == 1
    cli("merge", "t", "s.csv", "--encoding", "cp1252")
    assert gold()["Übelkeit seit März"] == "1"


def test_a_sort_that_leaves_the_ids_behind_labels_the_right_rows(cli, labelled):
    cli("review", "t", "labelled.csv", "-o", "s.csv", "--rows", 30)
    rows = fill("s.csv")
    moved = (
        row | {"review_id": other["review_id"]} for row, other in zip(rows, rows[::-1], strict=True)
    )
    assert cli.json("merge", "t", write_rows("s.csv", moved))["added"] == 30
    assert gold().items() >= {row["text"]: str(truth(row)) for row in rows}.items()


def spans_file(cli):
    cli.init("spans")
    text = "😀 Back pain, then pain in the knee | since Zelvatin"
    said = [{"start": 18, "end": 22, "type": "symptom"}]
    write_rows("labelled.jsonl", [{"text": text, "predicted_spans": said}])
    return text


def test_spans_are_corrected_as_phrases(cli):
    text = spans_file(cli)
    cli("review", "t", "labelled.jsonl", "-o", "s.csv")
    assert read_sheet("s.csv")[0]["suggested_spans"] == "symptom: pain #2"
    for answer, reason in (("symptom: ache", "'ache' is not in the text"), ("pain", "has no type")):
        fill("s.csv", lambda _, answer=answer: answer, "spans")
        assert reason in cli("merge", "t", "s.csv").out
    fill("s.csv", lambda _: "symptom: pain | Symptom:back  pain\ndrug: zelvatin", "spans")
    cli("merge", "t", "s.csv")
    assert gold()[text] == ((2, 11, "symptom"), (18, 22, "symptom"), (43, 51, "drug"))
    fill("s.csv", lambda _: "None", "spans")
    assert cli.json("merge", "t", "s.csv")["changed"] == 1 and gold()[text] == ()


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.data(), st.sampled_from([["a"], ["a", "a: b"]]))
def test_any_spans_survive_their_cell(data, types):
    pieces = st.sampled_from(
        ["a", "b", "A", ": ", " ", " #1", "none", "ok", "|", "\n", "頭", "'", "’"]
    )
    text = "".join(data.draw(st.lists(pieces, min_size=1, max_size=10)))
    places = st.integers(0, len(text))
    drawn = data.draw(st.lists(st.tuples(places, places, st.sampled_from(types)), max_size=3))
    spans = sorted(
        {Span(*s) for s in drawn if (said := text[s[0] : s[1]]) and said == said.strip(" |\n")}
    )
    assert read_spans(write_spans(spans, text, types), text, types, "") == tuple(spans)


def exported(task, *results, **more):
    return {**task, "annotations": [{"result": result, **more} for result in results]}


def test_label_studio_gets_predictions_and_gives_back_annotations(cli, labelled):
    cli("review", "t", "labelled.csv", "-o", "s.json", "--rows", 4)
    tasks = json.loads(Path("s.json").read_text())
    [said] = tasks[0]["predictions"][0]["result"]
    view = ElementTree.parse("s.xml")
    assert view.find("Choices").attrib == {"name": said["from_name"], "toName": said["to_name"]}
    assert view.find("Text").get("value")[1:] in tasks[0]["data"]
    yes, no = ([said | {"value": {"choices": [label]}}] for label in "10")
    back = [exported(tasks[0], yes), exported(tasks[1], yes, no)]
    back += [exported(tasks[2], yes, was_cancelled=True), tasks[3]]
    Path("export.json").write_text(json.dumps(back))
    assert counts(cli.json("merge", "t", "export.json")) == (1, 0, 0, 3)
    assert gold()[tasks[0]["data"]["text"]] == "1"
    cli("review", "t", "labelled.csv", "-o", "blind.json", "--random")
    assert "predict" not in Path("blind.json").read_text()


def test_label_studio_spans_keep_their_places(cli):
    text = spans_file(cli)
    cli("review", "t", "labelled.jsonl", "-o", "s.json")
    [task] = json.loads(Path("s.json").read_text())
    Path("export.json").write_text(json.dumps([exported(task, task["predictions"][0]["result"])]))
    cli("merge", "t", "export.json")
    assert gold()[text] == ((18, 22, "symptom"),)
    [said] = task["predictions"][0]["result"]
    said["value"] |= {"start": 19, "end": 23}  # In UTF-16 units, where the emoji takes two.
    Path("export.json").write_text(json.dumps([exported(task, [said])]))
    cli("merge", "t", "export.json")
    assert gold()[text] == ((18, 22, "symptom"),)


def test_a_mention_is_corrected_by_the_terms_name(cli):
    cli("init", "t", *linking.write_corpus(train=4), *linking.SPELLING)
    cli("freeze", "t", "-o", "t.json")
    cli(
        "label",
        "t.json",
        linking.write_lines("in.jsonl", linking.documents("new", 3)),
        "-o",
        "out.csv",
    )
    rows = cli.json("review", "t", "out.csv", "-o", "s.csv")["rows"]
    assert read_sheet("s.csv")[0]["suggested_term"] in [*linking.CODES, "none"]
    sheet = fill("s.csv", lambda row: linking.right_name(row["mention"]).upper(), "term")
    assert cli.json("merge", "t", "s.csv")["added"] == rows > 0
    for row in sheet:
        assert gold()[row["review_text"]] == (linking.CODES[linking.right_name(row["mention"])],)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("review", "t", "--random", "-o", "s.csv"), "needs the labelled file"),
        (("review", "t", "labelled.csv", "-o", "s.pdf"), ".xlsx"),
        (
            ("review", "t", "labelled.csv", "-o", "labelled.csv", "--overwrite"),
            "overwrite the input",
        ),
        (("review", "t", "labelled.csv", "-o", "s.csv", "--rows", 10**6), "10,000"),
        (("merge", "t", "labelled.csv"), "no column 'label'"),
        (("merge", "t"), "Name a sheet"),
        (("merge", "t", "data/dev.csv", "--into", "pool"), "Unknown split"),
    ],
)
def test_bad_input_is_refused(cli, labelled, arguments, message):
    assert message in cli.refused(*arguments)


def test_a_kind_that_defines_no_sheet_of_its_own_is_answered_in_json(cli, monkeypatch):
    for name in ("questions", "cells", "read_cells", "categories", "known_categories"):
        monkeypatch.delattr(Spans, name)
    text = spans_file(cli)
    cli("review", "t", "labelled.jsonl", "-o", "s.csv")
    assert json.loads(read_sheet("s.csv")[0]["suggested_answer"]) == {"symptom": ["pain"]}
    cli("review", "t", "labelled.jsonl", "-o", "r.csv", "--random")
    fill("r.csv", lambda _: '{"drug": ["Zelvatin"]}', "answer")
    found = cli.json("prevalence", "t", "labelled.jsonl", "--checked", "r.csv")["estimates"]
    assert {estimate["label"]: estimate["share"] for estimate in found} == {"drug": 1, "symptom": 0}
    cli("merge", "t", "r.csv")
    assert gold()[text] == ((43, 51, "drug"),)


def test_a_near_copy_joins_no_other_split_than_its_original(cli):
    cli.init("classify")
    for own, into in (("train", "test"), ("test", "train")):
        copy = {"text": f"RT @someone: {posts(own)[1]['text']}", "label": 1}
        result = promptopt.Task("t").merge([copy], into=into)
        assert counts(result) == (0, 0, 0, 1)
        assert f"of a {own} row" in result["skipped_rows"][0]["reason"]


@pytest.mark.slow
def test_undoing_neither_breaks_the_prompt_nor_frees_learnt_rows_for_test(cli):
    cli.init("classify")
    text = "The new tablets gave my aunt a purple tongue for nearly three weeks"
    sheet = write_rows("s.csv", [{"text": text, "label": 1}])
    cli("merge", "t", sheet)
    cli("merge", "t", "--undo")
    assert cli.json("merge", "t", sheet, "--into", "test")["added"] == 1
    cli("merge", "t", "--undo")

    cli("merge", "t", sheet)
    add_rule(f'Say yes to "{text}".')
    refusal = cli("submit", "t", "-m", "Tongue", "--force", status=1).out
    [reference] = re.findall(r"\[\[train .*?]]", " ".join(refusal.split()))
    rules = Path("prompts/t/rules.yaml")
    rules.write_text(rules.read_text().replace(text, reference))
    cli("submit", "t", "-m", "Tongue", "--force")
    assert "purple tongue for nearly" not in git("log", "-p")
    assert "refers to rows that this merge added" in cli.refused("merge", "t", "--undo")
    cli("restore", "t@v1")
    cli("merge", "t", "--undo")
    assert "once in train" in cli("merge", "t", sheet, "--into", "test").out
    assert text not in gold("test")


def test_an_id_does_not_name_a_row_once_it_has_been_moved_or_copied(cli, labelled):
    cli("review", "t", "labelled.csv", "-o", "s.csv", "--rows", 3)
    first, second, third = fill("s.csv")
    moved = [
        first | {"review_id": second["review_id"]},
        second | {"review_id": third["review_id"], "text": "????"},
    ]
    assert counts(cli.json("merge", "t", write_rows("s.csv", moved))) == (1, 0, 0, 1)
    copied = [third | {"label": ""}, third | {"text": "Typed over a copy of the row"}]
    assert counts(cli.json("merge", "t", write_rows("s.csv", copied))) == (0, 0, 0, 2)
    assert third["text"] not in gold()
