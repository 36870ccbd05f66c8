"""The `blame` command, which says who added each item of a prompt."""

from promptopt.cli.common import Json, TaskAt, emit, open_task


def blame(task: TaskAt, as_json: Json = False) -> None:
    """Say which version added each item of the prompt, and why.

    Example: promptopt blame ade
    """
    from promptopt.report.terminal.versions import show_blame

    opened, version = open_task(task)
    emit(opened.blame(version), as_json, show_blame)
