"""`init --prompt` makes the user's prompt the first version."""

from pathlib import Path

import pytest

import promptopt
from promptopt.task.user_wording import fitted
from tests.corpora import posts, write_corpus

PROMPT = """You screen posts for side effects.

Say yes if the writer had a symptom. Reply with only YES or NO.

Post: {text}
Answer:
"""


def start(cli, text, *options, status=0):
    Path("mine.txt").write_text(text)
    corpus = write_corpus("classify")
    return cli("init", "t", *corpus, "--prompt", "mine.txt", *options, status=status)


@pytest.mark.slow
def test_the_prompt_alone_is_v1_and_may_be_edited(cli):
    said = start(cli, PROMPT, "--model", "fake:m").err
    assert "mine.txt:3 states an output format" in said
    system, question = promptopt.Task("t").messages(text="x")["messages"]
    assert system["content"].startswith(
        "You screen posts for side effects.\n\nSay yes if the writer had a symptom.\n\nLabels:"
    )
    assert system["content"].count("Reply with") == 1
    assert question["content"] == "x"
    assert "locked: true\n" not in Path("prompts/t/instruction.yaml").read_text()
    result = cli.json("optimize", "t", "--only", "miner")
    assert result["test"]["after"] > result["test"]["before"]


def test_a_prompt_that_holds_a_dev_row_is_refused(cli):
    said = start(cli, f"Find symptoms.\n\n{posts('dev')[1]['text']}\n", status=1).err
    assert "The prompt holds held-out text" in said
    assert not Path("prompts/t").exists()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Reply in JSON.", (), "not what the task is"),
        (PROMPT, ("--question", "Why?"), "not both"),
        (PROMPT, ("--recipe", "encoder"), "No stage of this recipe"),
    ],
)
def test_a_prompt_that_would_go_unused_is_refused(cli, text, options, message):
    assert message in start(cli, text, *options, status=2).err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Find drugs and return a JSON list.", "Find drugs."),
        (
            'Find drugs.\nOutput format:\n```json\n{"a":\n 1}\n```\nBe brief.',
            "Find drugs.\nBe brief.",
        ),
        (
            'Sort it. Respond with JSON like {"mood": "good"}. Irony is bad.',
            "Sort it. Irony is bad.",
        ),
        ("Sort it.\n\nAnswer with one word: good or bad.", "Sort it.\n"),
        ("Decide whether {{ text }} is about a drug.", "Decide whether the text is about a drug."),
        ("Answer good only if the writer recovered.", None),
        ("Return a JSON list of the drugs that were stopped.", None),
        ("Rules:\n  - Use the dose, e.g. 5 mg.\n  - [x] marks a name.", None),
    ],
)
def test_only_what_says_nothing_of_the_task_is_taken_out(text, expected):
    assert fitted(text, "p", ["good", "bad"], []) == (expected or text)
