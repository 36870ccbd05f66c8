"""Real results have exactly the keys and types that `promptopt.results` declares.

mypy checks most of them where they are built, but not those that come from a stored record.
"""

import json
from typing import get_type_hints

import pytest
from pydantic import TypeAdapter

import promptopt
from promptopt import results
from tests.conftest import add_rule
from tests.corpora import rows_of
from tests.optimize.scripts import EVERY_SYMPTOM, rule, with_analyst


def check(shape, result):
    TypeAdapter(shape).validate_json(json.dumps(result), strict=True, extra="forbid")


def call(method, *args, **keywords):
    """Calls it, and holds the result to its return annotation."""
    result = method(*args, **keywords)
    check(get_type_hints(method)["return"], result)
    return result


@pytest.mark.slow
def test_each_result_is_of_its_declared_type(cli, server):
    check(results.InitResult, cli.init("spans"))
    task = promptopt.Task("t")
    add_rule("Drug names count.")
    assert call(task.show)["version"] is None
    task.submit("Add a rule", force=True)
    assert call(task.show)["version"] == 2
    assert call(task.diff)["items"]
    assert "by_column" in call(task.evaluate, by="language")
    assert call(task.errors)["errors"]
    assert call(task.search, "zelvatin")["matches"]
    assert "usage" in call(task.audit, ask=2)
    call(task.compare, "v1", "v2")
    call(task.report, "t.html")
    call(task.freeze, "t.json")
    for method in (task.check, task.log, task.blame, task.messages):
        call(method)
    call(task.restore, "v1")
    check(results.RunEstimate, task.optimize(only="analyst", dry_run=True))
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    run = task.optimize(only="analyst", analyst_mode="single", rounds=1)
    check(results.OptimizeResult, run)
    assert run["tried"]

    rows = rows_of("spans", "dev")
    with promptopt.load("t.json") as labeller:
        check(results.ChainInfo, labeller.about)
        call(labeller.estimate, rows)
        call(labeller.evaluate, rows)
        check(results.Scores, promptopt.score(rows, labeller.label(rows)))
        source = task.workspace.root / task.workspace.working_copy("t").spec.data.dev
        check(results.LabelResult, labeller.label_file(source, "out.jsonl"))
