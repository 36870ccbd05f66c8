"""The `export` command, which writes a prompt for use outside promptopt."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, emit


def export(
    task: common.TaskAt,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    format: Annotated[
        str | None, typer.Option(help="messages (.json), python (.py) or markdown (.md).")
    ] = None,
    model: common.ModelName = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
    as_json: Json = False,
) -> None:
    """Write a prompt as messages, a script or a page for a paper.

    Example: promptopt export ade@v7 --format python -o ade.py
    """
    from promptopt.report.terminal.scores import show_exported

    opened, version = common.open_task(task)
    result = opened.export(output, version, format=format, model=model, overwrite=overwrite)
    emit(result, as_json, show_exported)
