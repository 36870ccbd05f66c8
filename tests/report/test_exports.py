import csv
import html
import re
from io import StringIO
from random import Random

import pytest
from markdown_it import MarkdownIt

from promptopt.report.terminal.exports import log_as_markdown
from tests.conftest import add_rule
from tests.corpora import SYMPTOMS

WHY = '=HYPERLINK("x"), a|b <img src=x> **c** [d](e) \\| 頭痛'


def cells(markdown):
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return re.findall("<td>(.*?)</td>", rendered)


@pytest.mark.slow
def test_the_log_is_exported_with_its_scores_and_its_reasons_as_text(cli):
    cli.init("spans")
    add_rule(f"Know {'; '.join(SYMPTOMS)}.")
    cli("submit", "t", "-m", WHY)
    [score] = cli.json("log", "t")["versions"][-1]["scores"]

    first, last = csv.DictReader(StringIO(cli("log", "t", "--format", "csv").out))
    assert (first["version"], last["why"], last["test"]) == ("1", f"'{WHY}", "")
    figures = [float(last[name]) for name in ("dev", "dev_low", "dev_high")]
    assert figures == [score["score"], *score["interval"]]

    newest = cells(cli("log", "t", "--format", "markdown").out)[:9]
    assert newest[2] == "{:.3f} ({:.3f} to {:.3f})".format(*figures)
    assert (newest[0], newest[4], html.unescape(newest[8])) == ("v2", "strict_f1", WHY)
    assert "--json" in cli.refused("log", "t", "--format", "csv", "--json")


@pytest.mark.slow
def test_a_line_holds_no_score_of_another_model_than_it_names(cli, optimised):
    add_rule(f"Know {'; '.join(SYMPTOMS)}.")
    cli("submit", "t", "-m", "Terms", "--model", "fake:other")
    first, rescored, _ = csv.DictReader(StringIO(cli("log", "t", "--format", "csv").out))
    assert first["model"] == "fake:m" and first["test"]
    assert (rescored["model"], rescored["test"]) == ("fake:other", "") and rescored["dev"]


def test_any_reason_reads_in_markdown_as_it_was_written(capsys):
    dice, parts = Random(0), [*"\\`*_[]()<>|~&#!$@-a \n", "&amp;", "http://a.b", "<b>", "__"]
    reasons = ["".join(dice.choices(parts, k=12)) for _ in range(500)]
    about = {"version": 1, "hash": "0", "scores": [], "model": None, "proposer": "", "gate": ""}
    log_as_markdown(
        {
            "versions": [
                {**about, "reason": reason, "older_gold": False} for reason in reversed(reasons)
            ]
        }
    )
    shown = cells(capsys.readouterr().out)[8::9]
    assert not any("<" in cell for cell in shown)
    assert [*map(html.unescape, shown)] == [" ".join(reason.split()) for reason in reasons]
