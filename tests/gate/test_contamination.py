import pytest

from promptopt.data.rows import Row
from promptopt.gate.checks import Checks
from promptopt.task.dataset import Dataset
from promptopt.task.spec import TaskSpec

TRAIN = [
    "I have been taking these tablets for years without any trouble.",
    "My neighbour swears that ginger biscuits settle her stomach.",
    "昨日から38℃の熱とｶﾞｽが続いて困っています",
]
DEV = [
    "I have been taking these tablets since my ferry crossing to Stavanger went wrong.",
    "The new inhaler made my hands shake so badly that I dropped the kettle. Never again.",
    "Dry mouth",
    "Felt like death",
    "新しい薬を飲み始めてから夜中に何度も目が覚めます。",
    "朝は39℃でﾀﾞﾙかったけど病院には行かなかった",
]
TEST = [
    "吃了这个药以后我每天早上都头晕恶心",
    "หลังจากกินยานี้ฉันปวดหัวทุกเช้าและนอนไม่หลับ",
    "После этих таблеток у меня всю ночь болела голова.",
]


@pytest.fixture(scope="module")
def checks():
    spec = TaskSpec(format=1, kind="classify", labels=["a", "b"], data={"train": ""}, model="")
    texts = {"train": TRAIN, "dev": DEV, "test": TEST}
    splits = {name: [Row(text, "a", where=text) for text in texts[name]] for name in texts}
    return Checks(Dataset(spec, splits))


@pytest.mark.parametrize(
    ("text", "row", "how"),
    [
        (f"Example: {DEV[0].upper()}", DEV[0], "exact"),
        ("Felt like death!", DEV[3], "exact"),
        ('Mark things such as "inhaler made my hands shake" too.', DEV[1], "ngram"),
        ("inhaler,  made\nMY hands — shake", DEV[1], "ngram"),
        ("That new inhaler makes my hand shake so bad that I drop the kettle", DEV[1], "near"),
        ("例：夜中に何度も目が覚める", DEV[4], "ngram"),
        ("新しい薬を飲んでから、夜に何度も目が覚めた", DEV[4], "near"),
        (DEV[5], DEV[5], "exact"),
        ("朝は39°Cでダルかったけど", DEV[5], "ngram"),
        ("比如“我每天早上都头晕恶心”", TEST[0], "ngram"),
        ("ตัวอย่าง ฉันปวดหัวทุกเช้าและนอนไม่หลับ", TEST[1], "ngram"),
        ("После этой таблетки у меня всю ночь болит голова", TEST[2], "near"),
    ],
)
def test_held_out_text_is_found(checks, text, row, how):
    [match] = checks.matches(text)
    assert (match.row, match.split) == (row, "dev" if row in DEV else "test")
    assert match.how == how
    assert match.phrase in text


@pytest.mark.parametrize(
    "text",
    [
        "Dry mouth",
        "Typical spans: dry mouth; hands shake; new inhaler; ferry crossing.",
        "Skip I have been taking these tablets, which says nothing.",
        "Never again.",
        "头晕恶心",
        "目が覚める、夜中、新しい薬",
        "Mark a symptom only when the writer says that a medicine caused it.",
        "",
    ],
)
def test_terms_and_phrases_that_train_holds_are_no_contamination(checks, text):
    assert checks.matches(text) == []


@pytest.mark.parametrize("before", [0, 45, 125, 2000])
def test_a_rewording_is_found_anywhere_in_a_long_paragraph(checks, before):
    reworded = "That new inhaler makes my hand shake so bad that I drop the kettle"
    [match] = checks.matches("filler " * before + reworded + " filler" * 300)
    assert "inhaler makes my hand shake" in match.phrase


def test_git_may_hold_four_words_of_train_and_no_more(checks):
    assert checks.is_clean("See ginger biscuits settle her, for one.")
    assert not checks.is_clean("See ginger biscuits settle her stomach, for one.")
    assert checks.is_clean("熱とガス")
    assert not checks.is_clean("38°Cの熱とガスが続いて")
    assert checks.with_references(f"例：{TRAIN[2]}").endswith(f" 0:{len(TRAIN[2])}]]")


def test_a_reason_loses_all_its_corpus_text(checks):
    reason = checks.redact(f"Fixes {DEV[1]} and\n{TRAIN[1]} Also {TEST[0]}")
    assert reason == "Fixes […]. and […]. Also […]"
