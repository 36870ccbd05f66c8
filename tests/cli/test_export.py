"""`export` writes what `label` sends, or refuses."""

import json
import runpy
from pathlib import Path
from string import Template

import pytest

from tests.conftest import add_rule, git
from tests.corpora import write_rows

TEXT = 'Kofi\'s $5 "pill" gave him {nausea} in Zürich.'


def label(cli, server, **columns):
    """The request that `label` sends for TEXT."""
    cli("freeze", "t", "-o", "frozen.json")
    cli("label", "frozen.json", write_rows("new.jsonl", [{"text": TEXT, **columns}]), "-o", "o.csv")
    return server.requests[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "provider"), [("classify", "openai"), ("spans", "fake"), ("spans", "anthropic")]
)
def test_the_script_sends_the_request_that_label_sends(cli, server, monkeypatch, kind, provider):
    address = server.root if provider == "anthropic" else server.url
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", address)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "secret-key")
    cli.init(kind, "--model", f"{provider}:m", "--set", "main.context=[language]")
    add_rule('Quotes such as """ and ${text} stay text.')
    cli("submit", "t", "-m", "A rule", "--force")
    sent = label(cli, server, language="de")

    assert cli.json("export", "t", "-o", "t.py")["train_rows"] == 8
    assert not {"secret-key", address} & {*Path("t.py").read_text().split('"')}
    script = runpy.run_path("t.py")
    with script["CLIENT"]:
        answer = script["label"](TEXT, language="de")
    assert server.requests[-1] is not sent
    assert (server.requests[-1].path, server.requests[-1].body) == (sent.path, sent.body)
    assert answer == json.loads(sent.reply.text)
    assert git("check-ignore", "t.py")


def test_the_messages_are_those_that_label_sends(cli, server):
    cli.init("classify")
    sent = label(cli, server)
    cli("export", "t@v1", "--format", "messages", "-o", "out")
    exported = json.loads(Path("out").read_text())
    last = {"role": "user", "content": Template(exported["user_template"]).substitute(text=TEXT)}
    assert [*exported["messages"], last] == sent.messages
    assert exported["schema"] == sent.schema
    assert "--overwrite" in cli.refused("export", "t", "--format", "messages", "-o", "out")


def test_only_the_page_can_describe_retrieval(cli):
    cli.init("classify")
    with Path("prompts/t/examples.yaml").open("a") as file:
        file.write("retrieved:\n  - {id: near, nearest: 3}\n")
    add_rule("A fence ``` stays text.")
    assert "has been edited" in cli.refused("export", "t", "-o", "t.md")
    cli("submit", "t", "-m", "Retrieve", "--force")
    for name in ("t.py", "t.json"):
        assert "retrieved from train" in cli.refused("export", "t", "-o", name)
        assert not Path(name).exists()
    cli("export", "t", "-o", "t.md")
    page = Path("t.md").read_text()
    assert "the 3 train rows most like each text" in page
    assert "````text\nYou are" in page
    assert "### Example 8" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--style", "indices"), "code to lay out each text"),
        (("--recipe", "first-person"), "several stages"),
        (("--model", "local:some/model"), "no SDK can call it"),
    ],
)
def test_what_a_script_cannot_do_is_refused(cli, options, message):
    cli.init("spans", *options)
    assert message in cli.refused("export", "t", "-o", "t.py")


def test_compare_prices_each_side_even_when_its_answers_are_cached(cli, server, monkeypatch):
    monkeypatch.setenv("FAKE_PRICES", "1,1,2")
    cli.init("classify")
    add_rule("Weigh every word of the text with care. " * 100)
    first, again = (cli.json("compare", "t", "v1", "working") for _ in range(2))
    assert again["usage"]["calls"] == 0
    assert again["b"]["cost_per_1000"] == first["b"]["cost_per_1000"]
    assert 0 < first["a"]["cost_per_1000"] < first["b"]["cost_per_1000"]
    assert first["b"]["tokens_per_row"] - first["a"]["tokens_per_row"] == pytest.approx(
        1000, abs=20
    )
    assert "~$" in cli("compare", "t", "v1", "working").out
