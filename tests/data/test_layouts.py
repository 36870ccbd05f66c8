"""Files as annotation tools and corpora write them give the rows that a clean file gives."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptopt.data.columns import Columns, infer_columns
from promptopt.data.data_file import data_file
from promptopt.data.notes import collect_notes
from promptopt.data.read import read_rows
from promptopt.data.rows import spans_in
from promptopt.errors import InputError

SPANS = [("Woke with sore gums", [("sore gums", "ADR")]), ("No trouble", [])]
CLASSES = [("Woke with sore gums", "bad"), ("No trouble", "good"), ("Slept all night", "good")]
GUMS = {"start": 10, "end": 19}


def read(path, **columns):
    """Each row's text, with its class or with the words and type of each span."""
    rows = read_rows(path, infer_columns(path, Columns(**columns)))
    return [(row.text, row.gold if isinstance(row.gold, str) else marked(row)) for row in rows]


def marked(row):
    return [(row.text[start:end], label) for start, end, label in spans_in(row.gold)]


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def tokens(line, tags="O O B-ADR I-ADR", between="\n", before=""):
    """The two sentences of SPANS, with each token's line made from a template."""
    pairs = (SPANS[0][0], tags), (SPANS[1][0], "O O")
    return between.join(
        before
        + "".join(
            line.format(n=n, s=s, word=word, tag=tag, first=f"Sentence {s}" * (n == 1)) + "\n"
            for n, (word, tag) in enumerate(zip(text.split(), own.split(), strict=True), 1)
        )
        for s, (text, own) in enumerate(pairs)
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.dev", tokens("{word} {tag}")),
        ("a.tsv", tokens("{word}\t{tag}")),
        ("a.txt", tokens("{tag}\t{word}")),
        ("a", tokens("{n}\t{word}\t{tag}", before="# sent_id = 4\n# text = Group O\n")),
        ("a.conll", tokens("{n}\t{word}\t{tag}\tO", before="#\tforum\t[2021]\t\n")),
        ("a.conll", tokens("{n} {word} NN {tag} - -")),
        ("a.conll", tokens("doc{s} {n} {word} {tag}")),
        ("a.conll", tokens("{word} NN B-NP {tag}")),
        ("a.conll", tokens("{word}\t{n}\t{n}\t{tag}")),
        ("a.conll", "word tag\n" + tokens("{word} {tag}")),
        ("a.conll", tokens("t{s}_{n}\t{word}\t{tag}")),
        ("a.conll", tokens("{tag}\t{n}\t{n}\t{word}")),
        ("a.conll", tokens("{word} {tag}", before="# id=4\n")),
        ("a.conll", tokens("{word} {tag}", "O O ADR-B ADR-I")),
        ("a.conll", tokens("{n}\t{word}\t{tag}", "_ _ B-ADR I-ADR").replace("\tO", "\t_")),
        ("a.conll", tokens("{word} {tag}", "o o b-ADR i-ADR")),
        ("a.conllu", tokens("{n}\t{word}\t_\tCase=Nom\tSpaceAfter=No|NER={tag}")),
        ("a.conll", tokens("{n}\t{word}\t{tag}", between="")),
        ("a.conll", tokens("{s}\t{word}\t{tag}", between="")),
        ("a.csv", "doc,word,label\n" + tokens("{s},{word},{tag}", "O O ADR ADR", between="")),
        ("a.bmes", tokens("{word} {tag}", "O O B-ADR M-ADR")),
        ("a.conll", tokens("{word} {tag}", "O O B_ADR E_ADR")),
        ("a.tsv", tokens("{word}\t{tag}", "O O ADR ADR")),
        ("a.conll", tokens("{word}\t{tag}").replace("with\t", " \tO\nwith\t")),
        ("a.conll", tokens("{word} {tag}").replace("with ", "  O\nwith ")),
        ("a.csv", "Sentence #,Word,Tag\n" + tokens("{first},{word},{tag}", between="")),
        ("a.csv", "id,sent_id,token,label\n" + tokens("{n},{s},{word},{tag}")),
        ("a.tsv", "word\ttag\n" + tokens("{word}\t{tag}")),
        ("a.jsonl", tokens('{{"doc": {s}, "text": "{word}", "ner": "{tag}"}}', between="")),
    ],
)
def test_one_token_a_line(saved, name, content):
    assert read(saved(name, content)) == SPANS


def test_a_token_table_under_other_names(saved):
    path = saved("a.csv", "doc,Mot,Classe\n" + tokens("{s},{word},{tag}", between=""))
    assert read(path, tokens="Mot", tags="Classe") == SPANS


def test_a_token_table_with_no_sentences_is_refused(saved):
    with pytest.raises(InputError, match=r"one token a row.*sentence_id"):
        read(saved("a.csv", "word,tag\n" + tokens("{word},{tag}", between="")))


def test_tokens_without_tags_are_gathered_for_labelling(saved):
    task = Columns(tokens="tokens", tags="ner_tags")
    table = "sentence_id,word\n" + tokens("{s},{word}", between="")
    for path in saved("a.csv", table), saved("a.txt", tokens("{n}\t{word}")):
        assert [row.text for row in read_rows(path, task, gold="ignored")] == [*dict(SPANS)]


def test_another_column_of_tags_can_be_named(saved):
    path = saved("a.conll", tokens("{word} {tag} O"))
    assert read(path, tags="field_2") == SPANS


def test_tags_with_no_type(saved):
    assert read(saved("a.iob", tokens("{word} {tag}", "O O B I")))[0][1] == [
        ("sore gums", "entity")
    ]


def studio(text, *annotations, **more):
    return {
        "id": 1,
        "data": {"text": text},
        "annotations": [{"result": r} | more for r in annotations],
    }


def choice(label):
    return {"from_name": "verdict", "type": "choices", "value": {"choices": [label]}}


MARKED = {"type": "labels", "value": GUMS | {"text": "sore gums", "labels": ["ADR"]}}
FLAT = {"annotator": 1, "annotation_id": 5}


@pytest.mark.parametrize(
    ("rows", "left_out"),
    [
        (
            [
                {"text": SPANS[0][0], "answer": "accept", "spans": [GUMS | {"label": "ADR"}]},
                {"text": "Box", "answer": "reject", "spans": [[0, 3, "ADR"]]},
                {"text": "Unclear", "answer": "ignore"},
                {"text": SPANS[1][0], "answer": "accept"},
            ],
            "answer is reject (1), rows whose answer is ignore (1)",
        ),
        (
            [
                {"text": SPANS[0][0], "answer": "accept", "spans": [GUMS | {"label": "ADR"}]},
                {
                    "text": SPANS[1][0],
                    "answer": "accept",
                    "spans": [{"start": 3, "end": 10, "label": "ADR", "answer": "reject"}],
                },
            ],
            "rejected spans (1)",
        ),
        (
            [
                studio(SPANS[0][0], [MARKED, {"type": "relation"}]),
                studio("Skipped", [], was_cancelled=True),
                studio("Not reached"),
                studio(SPANS[1][0], []),
            ],
            "skipped or not annotated (2), results of the type 'relation' (1)",
        ),
        (
            [
                FLAT | {"text": SPANS[0][0], "label": [MARKED["value"]]},
                FLAT | {"text": SPANS[1][0]},
            ],
            "",
        ),
        (
            [
                {"id": 1, "data": SPANS[0][0], "label": [[10, 19, "ADR"]]},
                {"id": 2, "data": SPANS[1][0], "label": []},
            ],
            "",
        ),
        ([[SPANS[0][0], {"entities": [[10, 19, "ADR"]]}], [SPANS[1][0], {"entities": []}]], ""),
    ],
    ids=["prodigy", "prodigy-merged", "label-studio", "label-studio-min", "doccano", "spacy"],
)
def test_exports_of_spans(saved, rows, left_out):
    with collect_notes() as notes:
        assert read(saved("a.json", json.dumps(rows))) == SPANS
    assert left_out in "".join(notes) and len(notes) == bool(left_out)


@pytest.mark.parametrize(
    "row",
    [
        lambda text, label: {"text": text, "accept": [label], "answer": "accept"},
        lambda text, label: studio(text, [choice(label)]),
        lambda text, label: {"text": text, "label": [label], "Comments": []},
        lambda text, label: {"text": text, "label": json.dumps({"choices": [label]})},
        lambda text, label: {"text": text, "cats": {"bad": 0.0, "good": 0.0} | {label: 1.0}},
        lambda text, label: [text, label],
    ],
)
def test_exports_of_classes(saved, row):
    assert read(saved("a.jsonl", jsonl(*(row(*pair) for pair in CLASSES)))) == CLASSES


def test_prodigys_yes_or_no_question(saved):
    answers = {"Sore": "accept", "Fine": "reject", "Hm": "ignore"}
    path = saved(
        "a.jsonl", jsonl(*({"text": t, "label": "ADE", "answer": a} for t, a in answers.items()))
    )
    assert read(path) == [("Sore", "ADE"), ("Fine", "not ADE")]
    assert read(path, label="answer") == list(answers.items())
    assert len(list(read_rows(path, Columns(text="text"), gold="ignored"))) == 3


def test_a_mistyped_answer_lets_no_rejected_row_through(saved):
    rows = [{"text": "a", "spans": [], "answer": a} for a in ("accept", "Reject.", "rejct")]
    with pytest.raises(InputError, match=":3: 'answer' must be accept, reject or ignore"):
        read(saved("a.jsonl", jsonl(*rows)))


def test_label_studio_gives_each_annotators_row_unless_one_is_the_ground_truth(saved):
    task = studio("Sore", [choice("bad")], [choice("good")])
    assert read(saved("a.json", json.dumps([task]))) == [("Sore", "bad"), ("Sore", "good")]
    task["annotations"][1]["ground_truth"] = True
    assert read(saved("a.json", json.dumps([task]))) == [("Sore", "good")]


@pytest.mark.parametrize(
    ("name", "head", "line"),
    [
        ("a.txt", "", "__label__{1} {0}"),
        ("a.tsv", "", "{1}\t{0}"),
        ("a.txt", "", "{0}\t{1}"),
        ("a.csv", "Posts of March\n\n", "{0},{1},"),
        ("a.txt", "text;label\n", "{0};{1}"),
        ("a.txt", "text|label\n", "{0}|{1}"),
        ("a.csv", "Saved 3 May, 2026\ntext,label\n", "{0},{1}"),
        ("a.data", "", '{{"text": "{0}", "label": "{1}"}}'),
    ],
)
def test_classes_in_text_files(saved, name, head, line):
    rows = [*CLASSES, ("Gums bled again", "bad")]
    assert read(saved(name, head + "".join(line.format(*row) + "\n" for row in rows))) == rows


@pytest.mark.parametrize("name", ["Beitrag", "Text of the post"])
def test_a_header_that_its_column_repeats_is_still_a_header(saved, name):
    path = saved("a.csv", f"{name},ADE\nSore gums today,ADE\n")
    assert read(path, text=name, label="ADE") == [("Sore gums today", "ADE")]


def test_label_studio_reads_the_annotators_choice_and_not_an_imported_label(saved):
    typed = {"from_name": "why", "type": "textarea", "value": {"text": ["It says so"]}}
    tree = {"from_name": "verdict", "type": "taxonomy", "value": {"taxonomy": [["bad", "gums"]]}}
    task = studio("Sore", [typed, tree])
    task["data"]["category"] = "good"
    assert read(saved("a.json", json.dumps([task]))) == [("Sore", "bad > gums")]
    with pytest.raises(InputError, match="has labels or choices"):
        read(saved("a.json", json.dumps([studio("Sore", [typed])])))


def test_label_studios_flat_spans_are_found_under_any_name(saved):
    rows = [{"text": text, **FLAT} for text, _ in SPANS]
    rows[0]["ner"] = [MARKED["value"]]
    assert read(saved("a.json", json.dumps(rows))) == SPANS


def test_prodigys_yes_or_no_question_may_show_spans_as_hints(saved):
    rows = [{"text": a, "label": "ADR", "spans": [], "answer": a} for a in ("accept", "reject")]
    found = read(saved("a.jsonl", jsonl(*rows)), label="label")
    assert found == [("accept", "ADR"), ("reject", "not ADR")]


def test_a_folder_for_each_class(saved):
    for number, (text, label) in enumerate(CLASSES):
        saved(f"posts/{label}/{number}.txt", text)
    folder = saved("posts/README.txt", "About").parent
    with collect_notes() as notes:
        assert read(folder) == CLASSES
    assert notes == [f"{folder}: left out files in no class's folder (1)."]
    assert all("label" not in row.columns for row in read_rows(folder, Columns(), gold="ignored"))
    with pytest.raises(InputError, match=r"\.ann file.*a folder for each"):
        read(folder / "good")


def test_one_text_a_line(saved):
    texts = ['"Sore, so sore', "# of pills: 2", "[sic] my group is O"]
    path = saved("a.txt", "\r\n\r\n".join(texts))
    assert [row.text for row in read_rows(path, Columns(), gold="ignored")] == texts


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(saved, ending, module):
    packed = module.compress(tokens("{word} {tag}").encode())
    assert read(saved(f"a.conll.{ending}", packed)) == SPANS
    with pytest.raises(InputError, match="cannot be read"):
        read(saved(f"a.conll.{ending}", packed[:-12]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "UTF8"])
def test_a_named_encoding(saved, encoding):
    path = saved("a.csv", "text,label\nCafé £4,bad\n".encode(encoding))
    assert read(data_file(path, None, encoding)) == [("Café £4", "bad")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,rash,itch\na,0,1\nb,1,0\n", "'rash', 'itch' each say yes or no"),
        ("#FORMAT=WebAnno TSV 3.3\n\n1-1\t0-4\tSore\t_\n", "Export the project as CoNLL"),
        ('{"rows": [{"text": "a"}]}', "save them as an array of objects"),
        ('{"x": {"text": "a"}}\n{"x": {}}', "keys inside 'x' are not columns"),
    ],
)
def test_a_refusal_names_the_layout(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved("a.txt", content))


POST = "😣😣 Di\u0301a 2\r\nof it: {} since noon"
COUNTS = {
    "UTF-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "UTF-8": lambda text: len(text.encode()),
    "NFC": lambda text: len(unicodedata.normalize("NFC", text)),
    "CRLF": lambda text: len(text.replace("\r", "")),
}
EFFECTS = ["cramps", "nausea", "sore gums", "hives", "fever"]


@pytest.mark.parametrize("quoted", [False, True])
@pytest.mark.parametrize(
    ("count", "shift"),
    [*((count, (0, 0)) for count in COUNTS.values()), (len, (0, -1)), (len, (1, 0)), (len, (1, 1))],
)
def test_offsets_in_other_conventions(saved, count, shift, quoted):
    start = count(POST.partition("{")[0])
    spans = [[start + shift[0], start + len(e) + shift[1], "ADR", *[e] * quoted] for e in EFFECTS]
    rows = [{"text": POST.format(e), "spans": [s]} for e, s in zip(EFFECTS, spans, strict=True)]
    with collect_notes() as notes:
        found = read(saved("a.jsonl", jsonl(*rows)))
    assert [spans for _, spans in found] == [[(effect, "ADR")] for effect in EFFECTS]
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("text", "phrase", "copies"),
    [
        ("headaches again", "headache", 9),
        ("feverish again", "feveris", 2),
        ("😣 두통이 심해요", "두통", 9),
        ("😣 頭痛がひどい", "頭痛", 9),
    ],
)
def test_a_span_that_ends_inside_a_word_on_purpose_stays(saved, text, phrase, copies):
    row = {"text": text, "spans": [[text.index(phrase), text.index(phrase) + len(phrase), "ADR"]]}
    assert read(saved("a.jsonl", jsonl(*[row] * copies)))[0][1] == [(phrase, "ADR")]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "ox", "née", "😣", "痛", "\r\n", "!"]), min_size=1), st.data()
)
def test_right_offsets_are_never_moved(tmp_path_factory, parts, data):
    text = " ".join([*parts, "end"])
    at = data.draw(st.sampled_from([n for n, part in enumerate([*parts, "end"]) if part.strip()]))
    phrase, start = [*parts, "end"][at], sum(len(part) + 1 for part in parts[:at])
    path = tmp_path_factory.getbasetemp() / "right.jsonl"
    path.write_text(jsonl(*[{"text": text, "spans": [[start, start + len(phrase), "X"]]}] * 6))
    [row, *_] = read_rows(path, Columns(text="text", spans="spans"))
    assert row.gold == ((start, start + len(phrase), "X"),)


@pytest.mark.parametrize("spans", [[[0, 1], [2, 4]], [[0, 0], [2, 3]], [[0, 4], [10, 19]]])
def test_offsets_beside_tokens_may_count_tokens(saved, spans):
    row = {"tokens": SPANS[0][0].split(), "entities": [[*span, "X"] for span in spans]}
    assert read(saved("a.jsonl", jsonl(row)))[0][1] == [("Woke", "X"), ("sore gums", "X")]


@pytest.mark.parametrize("emoji_width", [1, 2])
def test_repeated_phrases_show_how_an_unspaced_script_is_counted(saved, emoji_width):
    starts = [(n, n * emoji_width + 2) for n in range(4)]
    rows = [
        {"text": "😣" * n + "朝は頭痛がとてもひどい", "spans": [[at, at + 2, "ADR"]]}
        for n, at in starts
    ]
    assert [spans for _, spans in read(saved("a.jsonl", jsonl(*rows)))] == [[("頭痛", "ADR")]] * 4


def test_padded_spans_are_trimmed(saved):
    spans = [[9, 19, "ADR"], [4, 5, "ADR"]]
    with collect_notes() as notes:
        assert read(saved("a.jsonl", jsonl({"text": SPANS[0][0], "spans": spans}))) == SPANS[:1]
    assert "2 span(s)" in notes[0]


@pytest.mark.parametrize(
    "content",
    [
        'text,label\nfine,none\n"Never,rash\nok,itch\nsore,pain\nagain",none\n',
        'user,text\nada,"Never\nbo,ok\ncy,again"\n',
        'id,text,label\n1,"Never, ever,1\n2,ok, then,0\n3,again",0\n4,fine,1\n',
    ],
)
def test_rows_inside_a_stray_quote_are_noticed_without_repeated_labels(saved, content):
    with pytest.raises(InputError, match="a quote opens a cell that takes in the rows"):
        list(read_rows(saved("a.csv", content), Columns(), gold="ignored"))


def test_prose_over_several_lines_is_not_taken_for_rows(saved):
    texts = ["Hi, all\nDay 1, sore\nbye", "sore,itchy\ntired,hot\nbye", "Two\nlines"]
    csv.writer(content := io.StringIO()).writerows(
        [("text", "label"), *((t, "bad") for t in texts)]
    )
    assert [text for text, _ in read(saved("a.csv", content.getvalue()))] == texts
