"""The `show` command, which prints one version."""

from typing import Annotated

import typer

from promptopt.cli.common import Json, Stage, TaskAt, emit, open_task


def show(
    task: TaskAt,
    messages: Annotated[
        bool, typer.Option("--messages", help="Print the messages that the model gets.")
    ] = False,
    text: Annotated[str | None, typer.Option(help="Print the messages for this text.")] = None,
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
