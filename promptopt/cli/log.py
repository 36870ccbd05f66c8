"""The `log` command, which lists a task's versions."""

from enum import StrEnum
from typing import Annotated

import typer

from promptopt.cli.common import Json, TaskName, emit, whole_task


class Export(StrEnum):
    """The formats that `log --format` takes."""

    markdown = "markdown"
    csv = "csv"


def log(
    task: TaskName,
    export: Annotated[
        Export | None, typer.Option("--format", help="Print a table to paste or to plot.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the versions, newest first.

    Example: promptopt log ade --format markdown
    """
    from promptopt.report.terminal.exports import log_as_csv, log_as_markdown
    from promptopt.report.terminal.versions import show_log

    if export and as_json:
        raise typer.BadParameter("Choose one of --format and --json.")
    shows = {None: show_log, Export.markdown: log_as_markdown, Export.csv: log_as_csv}
    emit(whole_task(task).log(), as_json, shows[export])
