"""`log`, `show`, `diff`, `blame` and `restore`."""

from enum import StrEnum
from typing import Annotated

import typer

from promptopt.cli.common import Json, Stage, TaskAt, TaskName, emit, open_task, whole_task


class Export(StrEnum):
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


def show(
    task: TaskAt,
    messages: Annotated[bool, typer.Option("--messages", help="Exactly what is sent.")] = False,
    text: Annotated[str | None, typer.Option(help="The messages for this text.")] = None,
    stage: Stage = None,
    as_json: Json = False,
) -> None:
    """Print a version, or the working copy.

    Example: promptopt show ade@v3 --messages --text "Dizzy since I began the new pills"
    """
    from promptopt.report.terminal.versions import show_messages, show_version

    opened, version = open_task(task)
    if messages or text:
        emit(opened.messages(version, text=text, stage=stage), as_json, show_messages)
    else:
        emit(opened.show(version), as_json, show_version)


def diff(
    task: TaskName,
    old: Annotated[
        str | None, typer.Argument(metavar="[vA]", help="Else the one before vB.")
    ] = None,
    new: Annotated[str | None, typer.Argument(metavar="[vB]", help="Else the latest.")] = None,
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


def blame(task: TaskAt, as_json: Json = False) -> None:
    """Say who added each item: person, analyst or miner.

    Example: promptopt blame ade
    """
    from promptopt.report.terminal.versions import show_blame

    opened, version = open_task(task)
    emit(opened.blame(version), as_json, show_blame)


def restore(task: TaskAt, as_json: Json = False) -> None:
    """Bring a version back as a new one. Uncommitted edits are saved under runs/.

    Example: promptopt restore ade@v3
    """
    from promptopt.report.terminal.versions import show_restored

    opened, version = open_task(task)
    emit(opened.restore(version), as_json, show_restored)
