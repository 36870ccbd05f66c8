"""A task with several input columns."""

import json
import runpy
from pathlib import Path
from random import Random

import promptopt
from promptopt.data.inputs import join_inputs, split_inputs
from tests.conftest import add_rule
from tests.corpora import SIZES, posts, write_rows

BOTH = "--text-column", "text", "--text-column", "suspect"


def init(cli):
    """Each text stands twice, and its label depends on the second column alone."""
    options = []
    for split in SIZES:
        rows = [
            {"text": post["text"], "suspect": suspect, "label": label}
            for post in posts(split)[:30]
            for suspect, label in (("aspirin", "yes"), ("zinc", "no"))
        ]
        options += f"--{split}", write_rows(f"{split}.csv", rows)
    return cli("init", "t", *options, *BOTH, "--model", "fake:m")


def test_every_input_tells_rows_apart_and_is_shown(cli, server):
    assert "different labels" not in init(cli).err
    messages = promptopt.Task("t").messages(text="x")["messages"]
    assert messages[-1]["content"] == "text: x\nsuspect: <suspect>"
    answers = [m["content"] for m in messages if m["role"] == "assistant"]
    assert answers.count('{"label": "yes"}') == answers.count('{"label": "no"}') == 4
    assert not cli.json("audit", "t")["counts"].get("duplicate")

    def reply(messages, schema):
        """Reads the second input only once it is shown more examples than v1 has."""
        taught = len(messages) > 2 + 2 * 8
        return json.dumps(
            {"label": "no" if taught and "zinc" in messages[-1]["content"] else "yes"}
        )

    server.reply = reply
    errors = cli.json("errors", "t")["errors"]
    assert errors and all(error["text"].endswith(" zinc") for error in errors)
    assert cli.json("optimize", "t", "--only", "miner")["test"]["after"] == 1
    cli("report", "t@v1", "-o", "t.html")
    assert " zinc" in Path("t.html").read_text()


def test_label_and_the_exported_script_send_every_input(cli, server):
    init(cli)
    template = Path("prompts/t/template.jinja")
    named = "Was it {{ inputs.suspect }}?\n{{ inputs.text }}\n{% endblock %}"
    template.write_text(template.read_text().rpartition("{{ text }}")[0] + named)
    cli("submit", "t", "-m", "Ask by name", "--force")
    cli("freeze", "t", "-o", "t.json")
    rows = [{"text": "", "suspect": "zinc"}, {"text": "", "suspect": ""}]
    with promptopt.load("t.json") as labeller:
        assert [row["prediction_status"] for row in labeller.label(rows)] == ["ok", "failed"]
    sent = server.requests[-1]
    assert sent.messages[-1]["content"] == "Was it zinc?\n"
    cli("export", "t", "-o", "t.py")
    script = runpy.run_path("t.py")
    with script["CLIENT"]:
        script["label"]("", suspect="zinc")
    assert server.requests[-1].body == sent.body and server.requests[-1] is not sent
    lacking = write_rows("new.csv", [{"text": "a"}])
    assert "no column 'suspect'" in cli.refused("label", "t.json", lacking, "-o", "out.csv")


def test_held_out_text_in_a_later_input_is_kept_out_of_the_prompt(cli):
    options = []
    for split in SIZES:
        rows = [
            {"text": p["author"], "suspect": p["text"], "label": p["label"]} for p in posts(split)
        ]
        options += f"--{split}", write_rows(f"{split}.csv", rows)
    cli("init", "t", *options, *BOTH)
    add_rule(posts("dev")[3]["text"])
    assert cli.json("check", "t", status=1)["matches"][0]["split"] == "dev"


def test_spans_lie_in_the_first_input_and_every_window_has_the_others(cli, server):
    rows = [{"text": p["text"], "suspect": "zinc", "spans": p["spans"]} for p in posts("train")]
    train = write_rows("t.jsonl", rows)
    cli("init", "t", "--train", train, *BOTH, "--set", "each.window=60", "--model", "fake:m")
    cli("freeze", "t", "-o", "t.json")
    server.reply = lambda messages, schema: json.dumps({"symptom": ["rash"], "drug": ["zinc"]})
    text = "Nothing at all happened in the first long week. Then came a rash, on a Monday."
    with promptopt.load("t.json") as labeller:
        [row] = labeller.label([{"text": text, "suspect": "zinc"}])
    at = text.index("rash")
    assert row["predicted_spans"] == [
        {"start": at, "end": at + 4, "type": "symptom", "text": "rash"}
    ]
    asked = [request.messages[-1]["content"] for request in server.requests]
    assert len(asked) == 2 and all(question.endswith("\nsuspect: zinc") for question in asked)
    assert 'Mark phrases of "text" alone' in server.requests[0].messages[0]["content"]


def test_no_value_can_pass_for_another_input():
    dice, pieces = Random(0), ["a", "\n", "b", ":", " ", "\N{INVISIBLE SEPARATOR}"]
    for _ in range(500):
        first, second = ("x" + "".join(dice.choices(pieces, k=12)) + "y" for _ in range(2))
        own, others = split_inputs(join_inputs(join_inputs(first, {"b": "z"}), {"b": second}))
        assert own.startswith("x") and own.endswith("z")
        assert [*others] == ["b"] and len(others["b"]) == len(second)
