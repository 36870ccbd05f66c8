"""The `freeze` command, which writes a version as one file."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, emit


def freeze(
    task: common.TaskAt,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    as_json: Json = False,
) -> None:
    """Write a version as one file that `label` can use anywhere.

    Example: promptopt freeze ade@v7 -o ade.json
    """
    from promptopt.report.terminal.scores import show_frozen

    opened, version = common.open_task(task)
    emit(opened.freeze(output, version), as_json, show_frozen)
