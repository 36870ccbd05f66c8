"""The `train` command, which fits a pipeline's trainable stages."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, emit


def train(
    task: common.TaskName,
    settings: common.Settings = None,
    final: Annotated[
        bool, typer.Option("--final", help="Refit on train and dev together.")
    ] = False,
    translator: Annotated[
        str | None,
        typer.Option(
            metavar="PROVIDER:MODEL", help="Also train on this model's translations of train."
        ),
    ] = None,
    translate_into: Annotated[
        list[str] | None,
        typer.Option(metavar="LANGUAGE", help="By default, the other languages in train."),
    ] = None,
    distil: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Also train on this file, which `label` wrote."),
    ] = None,
    model: common.ModelName = None,
    max_calls: common.MaxCalls = None,
    max_cost: common.MaxCost = None,
    seed: common.Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit the trainable stages and thresholds, and commit them. Run again to resume.

    Example: promptopt train ade --set encoder.epochs=3
    """
    from promptopt.report.terminal.training import show_training

    doing = {"now": "starting"}
    with common.progress(lambda: doing["now"]):
        result = common.whole_task(task).train(
            settings=common.parse_settings(settings),
            translator=translator,
            translate_into=translate_into or (),
            distil=distil or (),
            final=final,
            seed=seed,
            max_calls=max_calls,
            max_cost=max_cost,
            model=model,
            progress=lambda line: doing.update(now=line),
        )
    emit(result, as_json, show_training)
    common.exit_if_failed(result["dev"] and result["dev"]["failed"])
