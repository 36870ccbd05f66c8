"""`eval`, `score` and `check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from promptopt.cli import common
from promptopt.cli.common import Column, Json, emit
from promptopt.cli.events import eval_frozen
from promptopt.cli.label import SpanTypes, Terms
from promptopt.errors import CheckFailed, InputError

By = Annotated[str | None, typer.Option(metavar="COLUMN", help="Also score each of its values.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Score a sample of this size.")]


def eval(
    tasks: Annotated[list[str], typer.Argument(metavar="TASK[@vN] | FROZEN")],
    gold: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score frozen files on these rows.")
    ] = None,
    terms: Terms = None,
    span_types: SpanTypes = None,
    text_column: Column = None,
    split: Annotated[str | None, typer.Option(help="train, dev (the default) or test.")] = None,
    model: common.ModelName = None,
    limit: Limit = None,
    by: By = None,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    pack: common.Pack = 1,
    fail_under: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="SCORE", help="Exit 1 if it scores less.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a version, the working copy, or a chain of frozen files. Exits 3 if some rows failed.

    Example: promptopt eval ade@v3 --by language
    """
    from promptopt.report.terminal.scores import show_scores

    scoring: dict[str, Any] = {"by": by, "objective": objective, "limit": limit, "pack": pack}
    scoring["exclude"] = common.parse_exclude(exclude)
    if gold is not None:
        if split:
            raise InputError("--gold names the rows to score, so leave out --split.")
        scoring["text_column"] = text_column
        result = eval_frozen(tasks, gold, model, terms, span_types, as_json, **scoring)
    elif len(tasks) > 1 or tasks[0].endswith(".json") or terms or span_types or text_column:
        raise InputError("To score frozen files, name a labelled file with --gold.")
    else:
        (opened, version), split = common.open_task(tasks[0]), split or "dev"
        with common.progress(lambda: f"scoring {split}"):
            result = opened.evaluate(version, split=split, model=model, **scoring)
        emit(result, as_json, show_scores)
    if fail_under is not None and not result["score"] >= fail_under:
        raise CheckFailed(f"{result['objective']} {result['score']:.4f} is under {fail_under:g}.")
    common.exit_if_failed(result["failed"])


def score(
    gold: Annotated[str, typer.Argument(show_default=False)],
    predictions: Annotated[str, typer.Argument(show_default=False)],
    labels: common.Labels = None,
    positive: common.Positive = None,
    terms: Terms = None,
    level: common.Level = None,
    span_types: SpanTypes = None,
    by: By = None,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    text_column: Column = None,
    label_column: Column = None,
    spans_column: Column = None,
    tokens_column: Column = None,
    tags_column: Column = None,
    mention_column: Column = None,
    code_column: Column = None,
    id_column: Column = None,
    as_json: Json = False,
) -> None:
    """Give the official metrics for any prediction file.

    Example: promptopt score test.csv submission.csv --exclude 'language=*_cadec'
    """
    from promptopt.api import task as api
    from promptopt.report.terminal.scores import show_scores

    result = api.score(
        gold,
        predictions,
        labels=common.parse_labels(labels),
        positive=positive,
        terms=terms,
        level=level,
        span_types=common.parse_labels(span_types),
        by=by,
        objective=objective,
        exclude=common.parse_exclude(exclude),
        columns={
            "text": text_column,
            "label": label_column,
            "spans": spans_column,
            "tokens": tokens_column,
            "tags": tags_column,
            "mention": mention_column,
            "code": code_column,
            "id": id_column,
        },
    )
    emit(result, as_json, show_scores)


def check(
    task: common.TaskName,
    file: Annotated[
        Path | None, typer.Argument(help="Any text file, in place of the prompt.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List dev and test text found in the working copy or a file. Exits 1 if there is any.

    Example: promptopt check ade old-prompt.txt
    """
    from promptopt.report.terminal.scores import show_matches

    result = common.whole_task(task).check(file)
    emit(result, as_json, show_matches)
    raise typer.Exit(1 if result["matches"] else 0)
