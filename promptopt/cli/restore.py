"""The `restore` command, which brings an old version back."""

from promptopt.cli.common import Json, TaskAt, emit, open_task


def restore(task: TaskAt, as_json: Json = False) -> None:
    """Bring a version back as a new one. Uncommitted edits are saved under runs/.

    Example: promptopt restore ade@v3
    """
    from promptopt.report.terminal.versions import show_restored

    opened, version = open_task(task)
    emit(opened.restore(version), as_json, show_restored)
