"""The `diff` command, which compares two versions."""

from typing import Annotated

import typer

from promptopt.cli.common import Json, TaskName, emit, whole_task


def diff(
    task: TaskName,
    old: Annotated[
        str | None, typer.Argument(metavar="[vA]", help="By default, the one before vB.")
    ] = None,
    new: Annotated[
        str | None, typer.Argument(metavar="[vB]", help="By default, the latest.")
    ] = None,
    unified: Annotated[bool, typer.Option("--unified", "-u", help="A plain diff.")] = False,
    rows: Annotated[
        bool, typer.Option("--rows", help="Show the text of the dev rows fixed and broken.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare two versions. Shows their items, scores, and the dev rows fixed and broken.

    Example: promptopt diff ade v1 v7
    """
    from promptopt.report.terminal.versions import show_diff, show_unified

    if rows and unified:
        raise typer.BadParameter("A plain diff has no place for --rows.")
    result = whole_task(task).diff(old, new, rows=rows)
    emit(result, as_json, show_unified if unified else show_diff)
