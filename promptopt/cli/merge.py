"""The `merge` command, which takes a checked sheet back."""

from typing import Annotated

import typer

from promptopt.cli import common


def merge(
    task: common.TaskName,
    sheet: Annotated[str | None, typer.Argument(metavar="[SHEET]", show_default=False)] = None,
    into: Annotated[
        str, typer.Option(help="The split that new rows join. Hard rows can join only train.")
    ] = "train",
    undo: Annotated[bool, typer.Option("--undo", help="Take back the latest merge.")] = False,
    input_format: common.InputFormats = None,
    encoding: common.Encodings = None,
    as_json: common.Json = False,
) -> None:
    """Add a checked sheet's answers to the task's gold.

    Your own files stay as they are, and no text enters Git.

    Example: promptopt merge ade check.xlsx
    """
    from promptopt.report.terminal.review import show_merge

    reading = common.parse_per_file(input_format, encoding)
    result = common.whole_task(task).merge(sheet, into=into, undo=undo, **reading)
    common.emit(result, as_json, show_merge)
