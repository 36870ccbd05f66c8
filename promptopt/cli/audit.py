"""The `audit` command, which lists train rows that are probably mislabelled."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, ListLimit, ModelName, TaskName, emit, whole_task


def audit(
    task: TaskName,
    ask: Annotated[
        int, typer.Option(min=0, metavar="ROWS", help="Also ask the model about this many rows.")
    ] = 0,
    model: ModelName = None,
    limit: ListLimit = 40,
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
