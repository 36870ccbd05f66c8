import csv
import json
import sys
import zlib
from pathlib import Path

import pytest

from promptopt.api.labeller import Labeller
from promptopt.task.frozen import write_frozen
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot
from tests.conftest import Cli
from tests.fake_server import FakeServer, Reply

TEMPLATE = """{% block system %}{{ instruction | join(" ") }}{% endblock %}
{% block row %}{% for value in context.values() %}[{{ value }}] {% endfor %}{{ text }}{% endblock %}
"""
COMMAND = [sys.executable, "-m", "promptopt", "label", "t.json", "in.csv", "-o", "out.csv"]
CLASSIFY = {"kind": "classify", "labels": ["no", "yes"], "positive": "yes"}
SPANS = {"kind": "spans", "labels": ["drug"]}


def freeze(
    path,
    task=CLASSIFY,
    instruction="Label it.",
    model="fake:m",
    stages=("",),
    examples=None,
    name="t",
    **more,
):
    spec = {"format": 1, "data": {"train": "train.csv"}, "model": model, **task, **more}
    files = {f"tasks/{name}.yaml": json.dumps(spec)}
    files[f"prompts/{name}/examples.yaml"] = json.dumps(examples)
    for stage in stages:
        files[f"prompts/{name}/{stage}template.jinja"] = TEMPLATE
        items = [{"id": "a", "text": instruction}]
        files[f"prompts/{name}/{stage}instruction.yaml"] = json.dumps(items)
    write_frozen(Path(path), Pipeline(Snapshot(name, files)), 1, model, [])
    return Path(path)


def label_of(text):
    return ("no", "yes")[zlib.crc32(text.encode()) % 2]


def asked(messages, schema):
    """The texts in a request, packed or not."""
    question = messages[-1]["content"]
    if "1" in schema["properties"]:
        return list(json.loads(question[question.index("{") :]).values())
    return [question]


def answer(messages, schema):
    """Labels by `label_of`, and finds "aspirin"."""
    packed = "1" in schema["properties"]
    own = schema["properties"]["1"] if packed else schema
    answers = [
        {"label": label_of(text)}
        if "label" in own["properties"]
        else {"drug": ["aspirin"] * text.count("aspirin")}
        for text in asked(messages, schema)
    ]
    return json.dumps(dict(enumerate(answers, 1)) if packed else answers[0])


def refusing(text):
    def reply(messages, schema):
        refused = text in asked(messages, schema)
        return Reply("No.", finish="refused") if refused else answer(messages, schema)

    return reply


def label(output="out.csv", model=None, **options):
    with Labeller("t.json", model=model) as labeller:
        return labeller.label_file("in.csv", output, **options)


def side_file():
    return json.loads(Path("out.csv.meta.json").read_text())


def texts_sent(server):
    return [text for seen in server.requests for text in asked(seen.messages, seen.schema)]


def write_texts(texts, path="in.csv"):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        rows = ([f"{n:03}", text] for n, text in enumerate(texts))
        csv.writer(file).writerows([["id", "text"], *rows])
    return Path(path)


def posts(count):
    return [f"post number {n}" for n in range(count)]


def read_csv(path="out.csv"):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_labelled(texts, path="out.csv"):
    found = [(row["id"], row["text"], row["predicted_label"]) for row in read_csv(path)]
    assert found == [(f"{n:03}", text, label_of(text)) for n, text in enumerate(texts)]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A fake server behind fake: and openai:, in an empty folder with the frozen file t.json."""
    folder = tmp_path / "job"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name in ("FAKE_API_KEY", "FAKE_PRICES", "OPENAI_API_KEY", "OPENAI_PRICES"):
        monkeypatch.delenv(name, raising=False)
    freeze("t.json")
    with FakeServer(answer) as fake:
        monkeypatch.setenv("FAKE_BASE_URL", fake.url)
        monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
        yield fake


@pytest.fixture
def cli(server, capsys, once):
    return Cli(capsys, once)


@pytest.fixture
def chain(server):
    """Three frozen tasks in the folder, and a script for them."""
    from tests.labelling import chains

    chains.freeze_detector(), chains.freeze_extractor(), chains.freeze_linker()
    server.reply = chains.script()
    return chains.CHAIN
