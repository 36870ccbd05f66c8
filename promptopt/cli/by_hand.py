"""`errors`, `compare` and `audit`: the evidence for a person or a coding agent."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, ModelName, TaskName, emit, whole_task
from promptopt.optimize.options import RunOptions

Limit = Annotated[int, typer.Option(min=1, help="The most rows to list.")]


def errors(
    task: TaskName,
    category: Annotated[str, typer.Option(help="Only such errors, such as boundary.")] = "",
    label: Annotated[str, typer.Option(help="Only errors that involve this label.")] = "",
    search: Annotated[
        str | None,
        typer.Option(metavar="PHRASE", help="Show how train labels it instead. Asks no model."),
    ] = None,
    page: Annotated[int, typer.Option(min=1, help="Each page has --limit rows.")] = 1,
    limit: Limit = 40,
    model: ModelName = None,
    stage: common.Stage = None,
    train_rows: common.TrainRows = RunOptions.train_rows,
    seed: common.Seed = 0,
    as_json: Json = False,
) -> None:
    """Report what the working copy gets wrong on a sample of train.

    Example: promptopt errors ade --category false_positive --page 2
    """
    from promptopt.report.terminal.evidence import show_errors, show_search

    if search is not None:
        if category or label:
            raise typer.BadParameter("--search takes no --category or --label.")
        found = whole_task(task).search(search, stage=stage, page=page, limit=limit)
        emit(found, as_json, show_search)
        return
    with common.progress(lambda: "scoring train"):
        result = whole_task(task).errors(
            model=model,
            stage=stage,
            rows=train_rows,
            category=category,
            label=label,
            page=page,
            limit=limit,
            seed=seed,
        )
    emit(result, as_json, show_errors)


def compare(
    task: TaskName,
    a: Annotated[
        str, typer.Argument(metavar="A", help="vN, working, PROVIDER:MODEL or vN@PROVIDER:MODEL.")
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="The same; the gain is B less A.")],
    split: Annotated[str, typer.Option(help="train, dev or test.")] = "dev",
    model: ModelName = None,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    as_json: Json = False,
) -> None:
    """Score two versions or two models on the same rows. Exits 3 if some rows failed.

    Example: promptopt compare ade v1 v7 --split test
    """
    from promptopt.report.terminal.evidence import show_comparison

    with common.progress(lambda: f"scoring {split}"):
        result = whole_task(task).compare(
            a,
            b,
            split=split,
            model=model,
            objective=objective,
            exclude=common.parse_exclude(exclude),
        )
    emit(result, as_json, show_comparison)
    common.exit_if_failed(result["a"]["failed"] or result["b"]["failed"])


def audit(
    task: TaskName,
    ask: Annotated[
        int, typer.Option(min=0, metavar="ROWS", help="Also ask the model about this many rows.")
    ] = 0,
    model: ModelName = None,
    limit: Limit = 40,
    as_json: Json = False,
) -> None:
    """List train rows whose gold is probably wrong or inconsistent. Changes nothing.

    Example: promptopt audit ade --ask 200
    """
    from promptopt.report.terminal.evidence import show_audit

    if model and not ask:
        raise typer.BadParameter("--model needs --ask, the number of rows to ask it about.")
    with common.progress(lambda: "auditing train"):
        result = whole_task(task).audit(ask=ask, model=model, limit=limit)
    emit(result, as_json, show_audit)
