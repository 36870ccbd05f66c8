"""The `report` command, which writes a task's results as one HTML page."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli.common import Json, TaskAt, emit, open_task, progress


def report(
    task: TaskAt,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", show_default=False)
    ],
    no_text: Annotated[
        bool, typer.Option("--no-text", help="Leave corpus text out of the file, for sharing.")
    ] = False,
    test_rows: Annotated[
        bool, typer.Option("--test-rows", help="Show the errors on test too, not only its scores.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write the scores, history and errors as one offline page. It asks no model.

    Example: promptopt report ade -o ade.html
    """
    from promptopt.report.terminal.versions import show_report

    opened, version = open_task(task)
    with progress(lambda: "reading the record"):
        result = opened.report(output, version, text=not no_text, test_rows=test_rows)
    emit(result, as_json, show_report)
