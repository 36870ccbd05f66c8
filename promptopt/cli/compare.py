"""The `compare` command, which scores two versions or models on the same rows."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, ModelName, TaskName, emit, whole_task


def compare(
    task: TaskName,
    a: Annotated[
        str, typer.Argument(metavar="A", help="vN, working, PROVIDER:MODEL or vN@PROVIDER:MODEL.")
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="As for A. The gain is B minus A.")],
    split: Annotated[str, typer.Option(help="train, dev or test.")] = "dev",
    model: ModelName = None,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    as_json: Json = False,
) -> None:
    """Score two versions or two models on the same rows. Exits 3 if some rows failed.

    Example: promptopt compare ade v1 v7 --split test
    """
    from promptopt.report.terminal.evidence import show_comparison

    with common.progress(lambda: f"scoring {split}"):
        result = whole_task(task).compare(
            a,
            b,
            split=split,
            model=model,
            objective=objective,
            exclude=common.parse_exclude(exclude),
        )
    emit(result, as_json, show_comparison)
    common.exit_if_failed(result["a"]["failed"] or result["b"]["failed"])
