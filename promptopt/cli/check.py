"""The `check` command, which looks for dev and test text in a prompt."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, emit


def check(
    task: common.TaskName,
    file: Annotated[
        Path | None, typer.Argument(help="Any text file, in place of the prompt.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="That file's, if it is not UTF-8.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List dev and test text found in the working copy or a file. Exits 1 if there is any.

    Example: promptopt check ade old-prompt.txt
    """
    from promptopt.report.terminal.scores import show_matches

    result = common.whole_task(task).check(file, encoding=encoding)
    emit(result, as_json, show_matches)
    raise typer.Exit(1 if result["matches"] else 0)
