"""The `errors` command, which lists what a prompt gets wrong on train."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, ListLimit, ModelName, TaskName, emit, whole_task
from promptopt.optimize.options import RunOptions


def errors(
    task: TaskName,
    category: Annotated[
        str, typer.Option(help="Only this category of error, such as boundary.")
    ] = "",
    label: Annotated[str, typer.Option(help="Only errors that involve this label.")] = "",
    search: Annotated[
        str | None,
        typer.Option(metavar="PHRASE", help="Instead, show how train labels this phrase."),
    ] = None,
    page: Annotated[int, typer.Option(min=1, help="Each page has --limit rows.")] = 1,
    limit: ListLimit = 40,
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
