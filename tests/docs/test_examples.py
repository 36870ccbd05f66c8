"""Runs the manual's examples. A scripted server plays the hosted models, and tiny models with
random weights stand in for those that would be downloaded."""

import json
import re
from pathlib import Path

import pytest
from openpyxl import load_workbook

from tests.cascade.conftest import tiny_encoder  # noqa: F401
from tests.conftest import add_rule
from tests.corpora import SYMPTOMS, write_rows
from tests.docs.pages import ROOT, blocks, commands
from tests.docs.reader import labeller_or_any_answer, write_example_files
from tests.linking.conftest import documents, tiny_embedding, write_terms  # noqa: F401
from tests.review.conftest import pool
from tests.training.conftest import tiny  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _files_and_models(cli, server, monkeypatch):
    server.reply = labeller_or_any_answer
    for provider, url in (("OPENAI", server.url), ("ANTHROPIC", server.root)):
        monkeypatch.setenv(f"{provider}_BASE_URL", url)
        monkeypatch.setenv(f"{provider}_API_KEY", "not-a-key")
    write_example_files()


def fill_in(path):
    """As the reader is told to."""
    book = load_workbook(path)
    header, *lines = book["rows"].rows
    for line in lines:
        cells = dict(zip((cell.value for cell in header), line, strict=True))
        cells["label"].value = int(any(word in cells["text"].value for word in SYMPTOMS))
    book.save(path)


@pytest.fixture
def run(cli):
    def page(name, first=None, change=lambda arguments: arguments):
        """Runs the page's `first` blocks, or all of them. Returns what each command printed."""
        printed, names = [], {}
        for language, text in blocks(ROOT / name)[:first]:
            if language == "python":
                exec(text, names)
            for arguments in commands(text):
                printed.append(cli(*change(arguments)))
                if arguments[0] == "review":
                    fill_in(arguments[arguments.index("-o") + 1])
        return printed

    return page


@pytest.fixture
def seven_versions(cli):
    cli("init", "ade", "--train", "posts.csv", "--model", "openai:gpt-6-luna")
    for number in range(6):
        add_rule(f"Count {SYMPTOMS[number]}.", f"rule-{number}", "prompts/ade")
        cli("submit", "ade", "-m", "One more term", "--force")


def labelled(name, column="predicted_label"):
    text = Path(name).read_text()
    return column in text and text.count("ok") >= 8


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/python.md"])
def test_a_newcomer_gets_from_labels_to_a_labelled_file(cli, run, page):
    run(page)
    assert len(cli.json("log", "ade")["versions"]) > 1
    assert labelled("labelled.csv")


@pytest.mark.usefixtures("seven_versions")
@pytest.mark.parametrize(
    ("page", "says"),
    [
        ("improve-a-prompt.md", "Test f1 rose"),
        ("label-a-corpus.md", "labelled.csv"),
        ("review-and-share.md", "share.html"),
    ],
)
def test_a_page_about_an_existing_task(run, page, says):
    assert says in run(f"docs/{page}")[-1].out


def test_checking_and_counting(cli, run):
    cli.init("classify")
    write_rows("labelled.csv", (row | {"date": "2026-03-31"} for row in pool(400)))

    def quick(arguments):
        own = ["t" if word == "ade" else word for word in arguments]
        return own + ["--dry-run"] * (own[0] == "optimize")

    assert "2026-03" in run("docs/estimate-prevalence.md", change=quick)[1].out
    assert "Added 50 rows" in run("docs/check-labels.md", change=quick)[1].out


@pytest.mark.usefixtures("seven_versions")
def test_the_loop_by_hand(run):
    add_rule(f"Count {', '.join(SYMPTOMS)}.", "all", "prompts/ade")
    assert "Accepted as v8" in run("docs/edit-a-prompt.md")[2].out


@pytest.mark.usefixtures("seven_versions")
def test_the_ways_to_measure(run):
    def within_reach(arguments):
        return [argument.replace("0.7", "0.5") for argument in arguments]

    *_, scored, guarded = run("docs/measure-a-prompt.md", change=within_reach)
    assert "220 rows" in scored.out
    assert "dev" in guarded.out


def test_starting_from_a_prompt_and_exporting_it(cli, run):
    Path("prompt.txt").write_text("Say whether the post reports a symptom.")
    assert "Exported ade v1" in run("docs/use-your-own-prompt.md")[-1].out


def test_the_span_recipe(run):
    run("docs/extract-spans.md")
    assert labelled("impacts.jsonl", "predicted_spans")


def with_settings(*settings):
    options = [word for setting in settings for word in ("--set", setting)]
    return lambda arguments: arguments + options * (arguments[0] == "init")


def test_an_encoder_recipe(run, tiny_encoder):  # noqa: F811
    run("docs/train-an-encoder.md", 1, with_settings(f"encoder.model={tiny_encoder}"))
    assert list(Path("ade.weights").glob("*/*.safetensors"))


def test_the_lora_recipe(run, tiny):  # noqa: F811
    def change(arguments):
        arguments = [re.sub(r"^(local|vllm):.*", f"local:{tiny}", word) for word in arguments]
        return with_settings("main.lora.epochs=1")(arguments)

    run("docs/fine-tune-an-llm.md", 1, change)
    assert labelled("labelled.csv")


def test_the_link_recipe(run, tiny_embedding):  # noqa: F811
    def change(arguments):
        arguments = [word.replace("MedAscii/", "terms.json") for word in arguments]
        frozen = [word.replace("terms.json", "frozen.json") for word in arguments]
        return [*arguments, *tiny_embedding] if arguments[0] == "init" else frozen

    write_terms()
    Path("mentions.jsonl").write_text("".join(json.dumps(d) + "\n" for d in documents("a", 60)))
    write_rows("new-mentions.csv", [{"mention": "knee ache"}] * 8)
    run("docs/code-to-a-dictionary.md", 1, change)
    assert labelled("coded.csv", "predicted_terms")
