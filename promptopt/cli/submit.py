"""The `submit` command, which commits hand edits that gain more than luck would."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, ModelName, TaskName, emit, whole_task


def submit(
    task: TaskName,
    why: Annotated[str, typer.Option("--message", "-m", help="Why the edit should help.")],
    model: ModelName = None,
    force: Annotated[
        bool, typer.Option("--force", help="Skip the comparison; marked as forced.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check your edits, and commit them if they beat the latest version. Exits 1 if not.

    Example: promptopt submit ade -m "Lack of efficacy is no adverse event"
    """
    from promptopt.report.terminal.scores import show_verdict

    with common.progress(lambda: "scoring dev"):
        result = whole_task(task).submit(why, model=model, force=force)
    emit(result, as_json, show_verdict)
    raise typer.Exit(0 if result["accepted"] else 1)
