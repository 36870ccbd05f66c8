"""The `optimize` command, which improves a task's prompt."""

import signal
import sys
from contextlib import nullcontext, redirect_stdout
from typing import Annotated, Any, Literal, cast

import typer

from promptopt.cli import common
from promptopt.cli.common import Json, ModelName, TaskName, emit, whole_task
from promptopt.optimize.options import RunOptions, Status
from promptopt.results import OptimizeResult, RunEstimate


def optimize(
    task: TaskName,
    model: ModelName = None,
    analyst: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER:MODEL", help="The model that proposes; else the labeller."),
    ] = None,
    rounds: Annotated[
        int, typer.Option(min=1, help="The most rounds that the analyst gets.")
    ] = RunOptions.rounds,
    patience: Annotated[
        int, typer.Option(min=1, help="Stop after this many rounds with no gain.")
    ] = RunOptions.patience,
    max_calls: common.MaxCalls = None,
    max_cost: common.MaxCost = None,
    max_cost_per_1000: Annotated[
        float | None,
        typer.Option(min=0, metavar="USD", help="The most that labelling 1,000 rows may cost."),
    ] = None,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    stage: common.Stage = None,
    train_rows: common.TrainRows = RunOptions.train_rows,
    only: Annotated[
        Literal["analyst", "miner"] | None, typer.Option(help="Use one proposer alone.")
    ] = None,
    analyst_mode: Annotated[
        Literal["auto", "agent", "single"],
        typer.Option(help="Whether the analyst investigates with tools, or answers at once."),
    ] = "auto",
    confidence: Annotated[
        float | None,
        typer.Option(min=0.5, max=0.999, help="Accept only gains this sure, such as 0.99."),
    ] = None,
    review: Annotated[bool, typer.Option("--review", help="Ask before each commit.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Keep hand edits that `submit` rejected.")
    ] = False,
    seed: common.Seed = 0,
    dry_run: common.DryRun = False,
    as_json: Json = False,
) -> None:
    """Improve the prompt. Commits the changes that hold up; run again to resume.

    Exits 3 if some rows of the closing score failed.

    Example: promptopt optimize ade --model openai:gpt-6-luna --max-cost 2
    """
    from promptopt.report.terminal.optimize import show_estimate, show_run

    status = Status()
    with nullcontext() if review else common.progress(status.line):
        result = whole_task(task).optimize(
            analyst=analyst,
            rounds=rounds,
            patience=patience,
            max_calls=max_calls,
            max_cost=max_cost,
            max_cost_per_1000=max_cost_per_1000,
            seed=seed,
            stage=stage,
            train_rows=train_rows,
            only=only,
            force=force,
            analyst_mode=analyst_mode,
            confidence=confidence,
            review=_ask if review else None,
            model=model,
            objective=objective,
            exclude=common.parse_exclude(exclude),
            dry_run=dry_run,
            status=status,
        )
    if dry_run:
        emit(cast(RunEstimate, result), as_json, show_estimate)
        return
    run = cast(OptimizeResult, result)
    emit(run, as_json, show_run)
    common.exit_if_failed(run["test"].get("failed", run["dev"]["failed"]))


def _ask(candidate: dict[str, Any]) -> bool:
    from promptopt.report.terminal.versions import show_candidate

    # asyncio would put Ctrl-C off until after the answer, and so after the commit.
    deferring = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with redirect_stdout(sys.stderr):
            show_candidate(candidate)
            return typer.confirm("Commit it?", default=True)
    finally:
        signal.signal(signal.SIGINT, deferring)
