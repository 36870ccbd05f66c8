import csv
import json
import random
import re
from pathlib import Path

import pytest

from promptopt.data.columns import Columns
from promptopt.data.read import read_rows
from promptopt.data.terminology.abbreviations import definitions, expand
from promptopt.data.terminology.coded_mentions import infer_link_columns, parse_codes
from promptopt.data.terminology.mentions import CONTEXT, Document, Mention
from promptopt.data.terminology.read import read_dictionary
from promptopt.errors import InputError
from promptopt.stages.retrieve.query_variants import coordinated, query_of

ALPHABET = "ab AB(),./⟦⟧\n頭é😀İ"


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def read(path, **given):
    rows = read_rows(path, infer_link_columns(path, Columns(**given)))
    return [(row.text, row.gold) for row in rows]


def document(**mention):
    return {"doc_id": "d", "text": "Sore arm, sore leg", "mentions": [mention]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", document(text="sore leg", offsets=[10, 18], concepts={"7": "Leg pain"})),
        ("a.jsonl", document(start=10, end=18, code=7)),
        ("a.jsonl", document(text="sore leg", concepts=["7"])),
        ("a.txt", "1|t|Sore arm,\n1|a|sore leg\n1\t10\t18\tsore leg\tDisease\t 7\n"),
        ("a.csv", 'Post,Verbatim,Code\n"Sore arm, sore leg",sore leg,7\n'),
        ("a.csv", 'text,start,end,mention,code\n"Sore arm, sore leg",10,18,sore leg,7\n'),
    ],
)
def test_every_form_gives_the_same_row(saved, name, content):
    assert read(saved(name, content)) == [("Sore arm, ⟦sore leg⟧", ("7",))]


def test_a_mention_without_offsets_is_found_as_a_word(saved):
    path = saved("a.csv", "text,mention,code\nPainkillers gave me PAIN,pain,1\n頭痛がする,頭痛,1\n")
    assert [text for text, _ in read(path)] == ["Painkillers gave me ⟦pain⟧", "⟦頭痛⟧がする"]


def test_a_table_needs_no_context(saved):
    rows = [("sore leg", ("007", "8")), ("hmm", ())]
    assert read(saved("a.csv", "mention,code\nsore leg,007|8\nhmm,NIL\n")) == rows
    assert read(saved("b.csv", "text,label\nsore leg,007+8\nhmm,-1\n")) == rows
    assert read(saved("c.csv", "a,b\nsore leg,007|8\nhmm,[]\n"), mention="a", code="b") == rows


@pytest.mark.parametrize("offsets", [[0, 4, 15, 18], [[15, 18], [0, 4]]])
def test_a_mention_may_have_gaps(saved, offsets):
    assert read(saved("a.jsonl", document(offsets=offsets, code="7"))) == [("Sore leg", ("7",))]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", document(text="sore", offsets=[13, 17], code="7"), "mention 1: .* covers"),
        ("a.jsonl", document(offsets=[0, 99], code="7"), "outside the text"),
        ("a.jsonl", document(offsets=[0], code="7"), "offsets in pairs"),
        ("a.jsonl", document(text="Sore", code=[["7"]]), "not a code"),
        ("a.jsonl", {"text": "x", "mentions": []}, "no mentions"),
        ("a.csv", "mention,code\na,1\nb,\n", "a.csv:3: the mention has no code"),
        ("a.csv", "mention,code\n,1\n", "a.csv:2: the mention is empty"),
        ("a.csv", f"mention,code\n{'a' * 1001},1\n", "over 1,000 characters"),
        ("a.csv", "mention,other\na,1\n", "--code-column"),
    ],
)
def test_bad_mentions_are_refused_with_their_place(saved, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(name, content))


def test_a_code_may_end_in_a_plus():
    assert parse_codes("A17.0+", "") == ("A17.0+",)


def test_any_span_of_any_text_can_be_marked_and_found_again():
    dice = random.Random(0)
    for _ in range(400):
        text = "".join(dice.choices(ALPHABET, k=dice.randrange(2, 900)))
        start = dice.randrange(len(text) - 1)
        end = min(len(text), start + dice.randrange(1, 20))
        marked = Document(text).mention(start, end)
        wanted = text[start:end].replace("⟦", "[").replace("⟧", "]")
        assert Mention.of(marked).phrase == (wanted if wanted.strip() else "")
        assert len(Mention.of(marked).before) <= CONTEXT + 2
        assert all(
            part.strip() for part in query_of(marked, ["abbreviations", "coordination"]).parts
        )


@pytest.mark.parametrize(
    ("text", "defined"),
    [
        ("She had a transient ischaemic attack (TIA).", {"TIA": "transient ischaemic attack"}),
        ("In myotonic dystrophy (DM; see below)", {"DM": "myotonic dystrophy"}),
        ("Some adverse events (AEs) came", {"AEs": "adverse events"}),
        ("It hurt (a lot). It was bad (UK)", {}),
    ],
)
def test_definitions(text, defined):
    assert definitions(text) == defined


def test_a_definition_far_from_the_mention_still_reaches_it():
    text = "Night sweats (NS) began. " + "Then more came. " * 100 + "Severe NS too."
    marked = Document(text).mention(text.index("Severe"), text.index(" too"))
    assert query_of(marked, ["abbreviations"])[:2] == ("Severe Night sweats", "Severe NS")
    assert expand("NSAID", {"NS": "x"}) == "NSAID"


@pytest.mark.parametrize(
    ("phrase", "parts"),
    [
        ("knee, hip, and ear pain", ("knee pain", "hip pain", "ear pain")),
        ("sore arms/legs", ("sore arms", "sore legs")),
        ("pain, chronic", ()),
        ("and", ()),
    ],
)
def test_coordination(phrase, parts):
    assert coordinated(phrase) == parts


def test_a_dictionary_has_one_hash_in_any_form(saved):
    dice = random.Random(1)
    for _ in range(20):
        terms = {
            f"0{n}": [f"x{k}" + "".join(dice.choices("ab\",;'é頭", k=5)) for k in range(n % 3 + 1)]
            for n in range(dice.randrange(1, 9))
        }
        with (table := saved("t.csv", "")).open("w", encoding="utf-8-sig", newline="") as file:
            pairs = ((code, name) for code, names in terms.items() for name in names)
            csv.writer(file).writerows([("ID", "Term"), *pairs])
        found = read_dictionary(table)
        assert {term.id: term.names for term in found.terms} == terms
        assert (
            found.sha256 == read_dictionary(saved("t.json", dict(reversed(terms.items())))).sha256
        )


def test_json_may_repeat_an_id_or_a_term(saved):
    found = read_dictionary(saved("t.json", '{"1": "Ache", "1": "Pain", "2": "Pain"}'))
    assert [(term.id, term.names) for term in found.terms] == [
        ("1", ["Ache", "Pain"]),
        ("2", ["Pain"]),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.json", "{}", "no current term"),
        ("t.json", '{"1": ', "not valid JSON"),
        ("t.json", '{"1": {"a": "b"}}', "must each be text"),
        ("t.csv", "id,term\n1,a\n2,\n", "t.csv:3: the id or the term is empty"),
        ("t.csv", "a,b\n1,2\n", "needs the columns id and term"),
        ("t.json", '{"Ache": 1, "Itch": 2}', "swapped"),
        ("t.csv", "id,term,current\n1,a,Y\n2,b,\n", "t.csv:3: 'current' must be Y or N"),
        ("llt.asc", "1$a$", "name the folder"),
    ],
)
def test_a_bad_dictionary_is_refused(saved, name, content, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read_dictionary(saved(name, content))


def test_a_missing_dictionary_is_named():
    with pytest.raises(InputError, match=r"nowhere\.json: cannot be read"):
        read_dictionary(Path("nowhere.json"))
