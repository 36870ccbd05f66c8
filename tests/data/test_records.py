import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from promptopt.data.data_file import data_file
from promptopt.data.limits import MAX_NESTING, MAX_ROW_CHARACTERS
from promptopt.data.records import read_records
from promptopt.errors import InputError

CLEAN = 'id,text,label\n007,"Dizzy, sick; tired",1\n008,Café,0\n'
VALUES = [
    {"id": "007", "text": "Dizzy, sick; tired", "label": "1"},
    {"id": "008", "text": "Café", "label": "0"},
]
SEMICOLONS = 'id;text;label\n007;"Dizzy, sick; tired";1\n008;Café;0\n'


def values(source, input_format=None, encoding=None):
    return [record.values for record in read_records(data_file(source, input_format, encoding))]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.rstrip(),
        CLEAN + "id,text,label\n",
        "Posts of March\n\n" + CLEAN,
        "Posts of March,,\nExported,2026-03-01,\n" + CLEAN,
        SEMICOLONS,
        "Posts, as exported\n" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "id\ttext\tlabel\n007\tDizzy, sick; tired\t1\n008\tCafé\t0\n",
        'id, text, label\n007, "Dizzy, sick; tired", 1\n008, Café, 0\n',
    ],
)
def test_csv_as_people_save_it(saved, content):
    assert values(saved("a.csv", content)) == VALUES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("utf-16"), "a.csv:1: not UTF-8"),
        ("a.csv", CLEAN.encode("cp1252"), "a.csv:3: not UTF-8"),
        ("a.csv", b"text\n" + b"fine\n" * 9000 + b"\xe9\n", "a.csv:9002: not UTF-8"),
        ("a.csv", CLEAN + "009,a, b,1\n", "a.csv:4: the row has 4 cell(s) but the header has 3"),
        ("a.csv", CLEAN + "009,a\n", "a.csv:4: the row has 2 cell(s)"),
        ("a.csv", CLEAN + '009,"open,1\n010,b,0\n', "a.csv:4: a quote opens a cell"),
        ("a.csv", "text,text\na,b\n", "a.csv:1: the header repeats 'text'"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": ', "a.jsonl:3: not valid JSON"),
        ("a.jsonl", '"a"\n', "a.jsonl:1: a row must be an object"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "a.json:2: expected a comma or the ]"),
        ("a.json", '[{"text": "a"}]\n[]', "a.json:2: more text follows"),
        ("a.conll", "a\tB-ADR\nb\tADR\n", "a.conll:2: 'ADR' is not a tag"),
        ("a.conll", "a O\nNew York B-LOC\n", "a.conll:2: the line has 3 fields"),
        ("a.conll", "a\tO\nb\n", "a.conll:2: the line has 1 fields"),
        (
            "a.pubtator",
            "1|t|A rash\n1\t0\t4\trash\tD\n",
            "a.pubtator:2: the span 0-4 covers 'A ra'",
        ),
        ("a.pubtator", "1|t|A rash\n2\t2\t6\trash\tD\n", "a.pubtator:2: no `ID|t|title`"),
        ("a.xlsx", CLEAN, "cannot be read as a workbook"),
        ("a.parquet", CLEAN, "cannot be read as Parquet"),
        ("a.docx", CLEAN, "cannot read .docx files"),
        ("a.dat", "One text\n", "Name it with --input-format F"),
        ("a.txt", "One\ntoken\n\neach\n", "conll (one token a line), lines"),
        ("a.csv.gz", CLEAN, "a.csv.gz: cannot be read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_names_its_line_and_cause(saved, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        values(saved(name, content))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx", "txt"])
def test_a_missing_file_is_an_input_error(tmp_path, ending):
    with pytest.raises(InputError, match="No such file"):
        values(tmp_path / f"absent.{ending}")


def test_a_row_is_placed_at_its_first_line(saved):
    path = saved("a.csv", 'text\n"one\ntwo"\n\n""\nthree\n')
    assert [(r.values["text"], r.where) for r in read_records(path)] == [
        ("one\ntwo", f"{path}:2"),
        ("", f"{path}:5"),
        ("three", f"{path}:6"),
    ]


def test_a_title_above_unusual_names_is_skipped_with_a_notice(saved, caplog):
    path = saved("a.csv", "Umfrage\nInhalt;Klasse\ngut, danke;0\nschlecht;1\n")
    assert values(path)[0] == {"Inhalt": "gut, danke", "Klasse": "0"}
    assert "took line 2 as the header" in caplog.text


def test_a_value_that_is_a_usual_column_name_is_not_a_header(saved):
    assert values(saved("a.csv", "Inhalt,Art\ngut,tweet\n")) == [{"Inhalt": "gut", "Art": "tweet"}]


@pytest.mark.parametrize(
    "content",
    [",Inhalt\n0,gut\n1,schlecht\n", "full_text\nquestion\nfine\n", ",a_text\n0,post\n1,b"],
)
def test_a_header_with_one_name_is_not_a_title(saved, caplog, content):
    assert len(values(saved("a.csv", content))) == 2 and not caplog.text


def test_an_empty_name_is_not_the_current_folder(saved, tmp_path, monkeypatch):
    saved("diary.txt", "private")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="name is empty"):
        values("")


def test_tsv_without_quoting_keeps_its_quotes_and_rows(saved):
    path = saved("a.tsv", 'text\tlabel\n"Never again\t1\nfine\t0\n"ok" she said\t0\n')
    assert [row["text"] for row in values(path)] == ['"Never again', "fine", '"ok" she said']


def test_tsv_whose_quotes_may_swallow_rows_gets_a_notice(saved, caplog):
    values(saved("a.tsv", 'text\tauthor\n"Never\tAda\nagain"\tBo\n'))
    assert "a.tsv:2: a quoted cell holds what may be further rows" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"Never,1\nagain",0\n',
        'text,label\r\n"Never,harm\r\nfine,none\r\n\r\nagain",none\r\nlater,harm\r\n',
        'id,text\n9,"Never\n10,again"\n',
        'id,text,label\nt17,"Never,a\nt03,again",b\n',
    ],
)
def test_a_stray_quote_that_a_later_row_closes_merges_no_rows(saved, content):
    with pytest.raises(InputError, match=r"a\.csv:2: a quote opens a cell that takes in the rows"):
        values(saved("a.csv", content))
    texts = [row["text"] for row in values(saved("a.tsv", content.replace(",", "\t")))]
    assert {'"Never', 'again"'} <= set(texts)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ('text,label\n"Hi, all\nI took it",1\nfine,0\n', 2),
        ('id,text\n1041,"I took\n1,000 mg"\n', 1),
        ('id,text\n1,"Two\nlines"\n2,"I took\n2,5 mg"\n', 2),
        ('text\n"Two\nlines"\n', 1),
    ],
)
def test_a_text_with_line_breaks_and_commas_is_one_row(saved, content, rows):
    assert len(values(saved("a.csv", content))) == rows


def test_utf16_with_no_mark_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("text,label\nfine,0\n".encode("utf-16-le"))
    with pytest.raises(InputError, match="not UTF-8"):
        values(path)


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.csv", 'text\n"%s"\n'), ("a.jsonl", '{"text": "%s"}'), ("a.json", '[{"text": "%s"}]')],
)
def test_the_row_size_limit(saved, name, form):
    assert len(values(saved(name, form % ("a" * 1_000_000)))[0]["text"]) == 1_000_000
    with pytest.raises(InputError, match="over 5,000,000 characters"):
        values(saved(name, form % ("a" * (MAX_ROW_CHARACTERS + 1))))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize("depth", [MAX_NESTING + 2, 100_000])
def test_the_nesting_limit(saved, name, depth):
    with pytest.raises(InputError, match="levels deep"):
        values(saved(name, '{"text": ' + "[" * depth + "]" * depth + "}"))


@pytest.mark.slow
@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text(), max_size=5), st.sampled_from([None, 2]), st.sampled_from([1, 9000]))
def test_json_arrays_read_as_the_json_module_reads_them(tmp_path_factory, texts, indent, repeat):
    rows = [{"text": text * repeat} for text in texts]
    path = tmp_path_factory.getbasetemp() / "array.json"
    path.write_text(json.dumps(rows, indent=indent))
    records = list(read_records(path))
    assert [record.values for record in records] == rows
    lines = [2 + 3 * n if indent else 1 for n in range(len(rows))]
    places = [record.where for record in records]
    assert [place.partition(":row")[0] for place in places] == [f"{path}:{n}" for n in lines]
    assert len(set(places)) == len(places)


def test_json_lines_named_json_and_the_reverse(saved):
    assert values(saved("a.jsonl", '[\n{"a": 1}, {"a": 2}]')) == [{"a": 1}, {"a": 2}]
    assert values(saved("a.json", '{"a": 1}\n{"a": 2}\n')) == [{"a": 1}, {"a": 2}]


def test_xlsx_with_a_cover_sheet_a_title_and_padded_ids(tmp_path):
    book = Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("posts")
    for row in (["Posts"], [], ["id", "text", "label"], [7, "rash", 1], [], [8, "fine"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert values(tmp_path / "a.xlsx") == [
        {"id": "007", "text": "rash", "label": 1},
        {"id": 8, "text": "fine", "label": None},
    ]


@pytest.mark.parametrize("name", ["a.conll", "train.txt"])
def test_conll(saved, name):
    content = "-DOCSTART- -X- O\n\n# id = 1\nBad JJ B-ADR\nrash NN I-ADR\n \t\n# SYM O\nok JJ O"
    assert values(saved(name, content)) == [
        {"tokens": ["Bad", "rash"], "ner_tags": ["B-ADR", "I-ADR"]},
        {"tokens": ["#", "ok"], "ner_tags": ["O", "O"]},
    ]


def test_conll_without_tags(saved):
    assert values(saved("a.conll", "a\nb\n\nc\n")) == [{"tokens": ["a", "b"]}, {"tokens": ["c"]}]


def test_pubtator(saved, caplog):
    content = (
        '1|t|Title.\n1|a|A "bad" rash\n1\t9\t19\t bad  rash\tD\tC1\n1\tCID\tC1\tC2\n2|t|None\n'
    )
    span = {"start": 9, "end": 19, "type": "D", "text": '"bad" rash', "concepts": "C1"}
    assert values(saved("corpus.txt", content)) == [
        {"id": "1", "text": 'Title. A "bad" rash', "spans": [span]},
        {"id": "2", "text": "None", "spans": []},
    ]
    assert "Kept the offsets" in caplog.text


def test_brat(saved, caplog):
    caplog.set_level("INFO")
    saved("brat/a.txt", "頭が\r\nとても痛い")
    saved("brat/a.ann", "T1\tADR 0 1;7 9\t頭 痛い\nA1\tNegated T1\n#1\tAnnotatorNotes T1\tsure\n")
    folder = saved("brat/b.txt", "元気").parent
    span = {"start": 0, "end": 9, "type": "ADR", "text": "頭が\r\nとても痛い"}
    assert [(row["id"], row["spans"]) for row in values(folder)] == [("a", [span]), ("b", None)]
    assert "1 discontinuous" in caplog.text
    assert "left out attributes (1), annotators' notes (1)" in caplog.text
    saved("brat/b.ann", "T1\tADR 0 1\t病気\n")
    with pytest.raises(InputError, match=r"b\.ann:1: the span 0-1 covers '元'"):
        values(folder)
    saved("brat/c.ann", "")
    with pytest.raises(InputError, match=r"c\.txt, is missing"):
        values(folder)


def test_hugging_face_folder_gives_names_for_class_numbers(saved, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    features = datasets.Features(
        label=datasets.ClassLabel(names=["no", "yes"]),
        ner_tags=datasets.List(datasets.ClassLabel(names=["O", "B-ADR"])),
    )
    card = (
        "---\nconfigs:\n- config_name: en\n  data_files:\n  - {split: test, path: t.parquet}\n---\n"
    )
    folder = saved("posts/README.md", card).parent
    rows = {"label": [1, -1], "ner_tags": [[0, 1], [0]]}
    datasets.Dataset.from_dict(rows, features).to_parquet(folder / "t.parquet")
    assert values(f"hf:{folder}:en@test") == [
        {"label": "yes", "ner_tags": ["O", "B-ADR"]},
        {"label": None, "ner_tags": ["O"]},
    ]
    with pytest.raises(InputError, match=r"test.*@SPLIT"):
        values(f"hf:{folder}")


def test_a_usual_name_inside_a_text_does_not_choose_the_separator(saved):
    assert values(saved("a.csv", "Nr,Inhalt\n1,a;post\n")) == [{"Nr": "1", "Inhalt": "a;post"}]
