"""The `ablate` command, which scores a pipeline's stages alone and together."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import By, Json, SampleSize, emit


def ablate(
    task: common.TaskAt,
    split: Annotated[str, typer.Option(help="dev or test.")] = "dev",
    model: common.ModelName = None,
    limit: SampleSize = None,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Score the pipeline's stages alone and together. Also gives their LLM use and cost.

    Example: promptopt ablate ade --by language
    """
    from promptopt.report.terminal.training import show_ablation

    opened, version = common.open_task(task)
    with common.progress(lambda: f"scoring {split}"):
        result = opened.ablate(version, split=split, model=model, limit=limit, by=by)
    emit(result, as_json, show_ablation)
    common.exit_if_failed(any(line["failed"] for line in result["variants"]))
