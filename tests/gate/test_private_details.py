from pathlib import Path

import pytest

from promptopt.data.rows import Row, Span
from promptopt.gate.checks import Checks
from promptopt.program.references import expand, look_up
from promptopt.task.dataset import Dataset
from promptopt.task.spec import TaskSpec
from tests.conftest import add_rule, git
from tests.corpora import rows_of, write_rows

TRAIN = [
    "This is Odalys Brankovic, ring (617) 555-0142 about the rash.",
    "Thaddeus had a rash and felt awful.",
    "We moved to 14 Juniper Terrace and then the cramps began.",
    "I saw Dr. Okonjo, record 8841907, mail o.k@clinic.example or @okonjo_md",
    "my cousin ferdinand keeps bees in tromso and got hives",
    "I started Zelvatin on Monday and now have akathisia, Bruxism and tinnitus every night.",
    "Seit der Tablette habe ich starke Kopfschmerzen.",
    "田中さんは頭痛がひどいので０９０-１２３４-５６７８に電話した",
    "It cost 100000 and I take 100-200 a day.",
    "saw dr vantongeren today. my wife ilse baarda has it too",
    "Perpetua says that McTavish had it, and my son vomited.",
    "hi, i'm tobiah wrzesniewski",
    "A case of Guillain-Barre syndrome, probable on the Naranjo probability scale.",
    "Meine Tochter Wiebke hatte das nicht.",
    *(f"Ask Maria {last} {n}" for n, last in enumerate(["Lund", "Sato", "Vega", "Roux", "Abara"])),
    *(f"Tell {first} Lund" for first in ["Ines", "Kofi", "Yuna", "Oskar"]),
    *(f"Since Quiladone came, day {n} was bad" for n in range(5)),
]
LABELLED = Row("Now I have Stevens Johnson, sadly.", (Span(11, 26, "a"),))


@pytest.fixture(scope="module")
def checks():
    spec = TaskSpec(format=1, kind="spans", labels=["a"], data={"train": ""}, model="")
    train = [*(Row(text, (), where=text) for text in TRAIN), LABELLED]
    return Checks(Dataset(spec, {"train": train, "dev": [Row("Fax 020 7946 0958")], "test": []}))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("A skin problem for Odalys Brankovic.", "A skin problem for […]."),
        ("Brankovic writes in jest.", "[…] writes in jest."),
        ('Terms such as "brankovic" or "rash" count.', 'Terms such as "[…]" or "rash" count.'),
        ("Phone 617.555.0142 or 5550142.", "Phone […] or […]."),
        ("Fax: 02079460958", "Fax: […]"),
        ("Thaddeus developed a skin rash.", "[…] developed a skin rash."),
        ("Her home is in Juniper Terrace.", "Her home is in […]."),
        ("Okonjo files it as MRN8841907.", "[…] files it as MRN[…]."),
        ("Write to O.K@clinic.example, not @okonjo_md.", "Write to […], not […]."),
        ("in tromso, ferdinand has bees", "in […], […] has […]"),
        ("Dr Vantongeren was consulted.", "Dr […] was consulted."),
        ("Ilse Baarda is affected.", "[…] is affected."),
        ("Perpetua reports on a friend.", "[…] reports on a friend."),
        ("A post by Tobiah Wrzesniewski.", "A post by […]."),
        ("McTavish was ill.", "[…] was ill."),
        ("Wiebke blieb gesund.", "[…] blieb gesund."),
        ("a skin problem, reported by odalys brankovic", "a skin problem, reported by […]"),
        ("Maria Lund is unwell.", "[…] is unwell."),
        ("連絡先は09012345678、担当は田中です", "連絡先は[…]、担当は[…]です"),
    ],
)
def test_a_rows_details_are_found_in_a_rewording(checks, text, left):
    assert not checks.is_clean(text)
    assert checks.redact(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "Count side effects such as akathisia, bruxism or tinnitus, even when they are mild.",
        "Bruxism counts. So does a rash, on Monday or any other day.",
        "A drug name, such as Zelvatin or Quiladone, is no event by itself.",
        "Count Guillain-Barre syndrome. A Naranjo score is no event.",
        "A relative who vomited counts.",
        "Mark Stevens Johnson as one span.",
        "Auch leichte Kopfschmerzen zählen.",
        "頭痛は副作用として数える",
        "Doses such as 100-200 or 100000 units are no events.",
        "Priscilla Vandermeer, on 555-867-5309, had a rash.",
    ],
)
def test_ordinary_words_gold_spans_and_invented_details_pass(checks, text):
    assert checks.is_clean(text)


def test_a_reference_keeps_the_detail_out_of_git_and_gives_it_to_the_model(checks):
    text = "Posts that name Brankovic are staff posts."
    referenced = checks.with_references(text)
    assert "Brankovic" not in referenced
    assert checks.is_clean(referenced)
    assert expand(referenced, look_up({referenced}, map(Row, TRAIN))) == text


def test_no_detail_reaches_git_through_a_guideline_a_rule_or_a_message(cli):
    rows = [*rows_of("classify", "train"), *({"text": text, "label": 1} for text in TRAIN[:3])]
    train, dev = write_rows("a.jsonl", rows), write_rows("b.jsonl", rows_of("classify", "dev"))
    Path("guide.md").write_text("Staff, such as Odalys Brankovic, count too.")
    options = "--no-test", "--guideline", "guide.md", "--model", "fake:m"
    cli("init", "t", "--train", train, "--dev", dev, *options)
    assert "Odalys Brankovic" in cli("show", "t", "--messages").out
    add_rule("Be careful.")
    cli("submit", "t", "-m", "For the post from Juniper Terrace", "--force")
    add_rule("Whoever gives 617-555-0142 is a patient.", "phone")
    refusal = cli("submit", "t", "-m", "More", "--force", status=1)
    assert "item phone" in refusal.out + refusal.err
    stored = git("cat-file", "--batch-all-objects", "--batch") + git("reflog")
    assert not [word for word in ("Brankovic", "Juniper", "555-0142") if word in stored]
