"""`promptopt label`."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from promptopt.cli.common import (
    Column,
    DryRun,
    Json,
    MaxCalls,
    MaxCost,
    ModelName,
    Pack,
    emit,
    progress,
)

ROWS_FAILED = 3

Concurrency = Annotated[int | None, typer.Option(help="The most calls in flight to a model.")]
Batch = Annotated[bool, typer.Option("--batch", help="Use the provider's batch API: half price.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
Terms = Annotated[Path | None, typer.Option(help="The dictionary, if this machine lacks it.")]
InputFormat = Annotated[str | None, typer.Option(metavar="F", help="If the name does not tell.")]
Format = Annotated[
    str | None,
    typer.Option(
        metavar="F",
        help="csv, tsv, jsonl, parquet, xlsx, conll, smm4h-task1, smm4h-task5, smm4h-task7, "
        "alta or alta-from-1. By default, the output's ending.",
    ),
]
OnFailure = Annotated[
    str | None,
    typer.Option(
        metavar="LABEL",
        help="Fill failed rows with this label, or with `nothing`, in a format with no status.",
    ),
]
NoEscape = Annotated[
    bool, typer.Option("--no-escape", help="Put no ' before formula-like text in CSV and TSV.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace an output that is not this job's own.")
]


def label(
    frozen: Annotated[Path, typer.Argument(metavar="FROZEN", help="A file that `freeze` wrote.")],
    source: Annotated[str, typer.Argument(metavar="INPUT", help="The texts to label.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    model: ModelName = None,
    terms: Terms = None,
    concurrency: Concurrency = None,
    pack: Pack = 1,
    batch: Batch = False,
    ray: Ray = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    input_format: InputFormat = None,
    text_column: Column = None,
    tokens_column: Column = None,
    mention_column: Column = None,
    id_column: Column = None,
    format: Format = None,
    on_failure: OnFailure = None,
    no_escape: NoEscape = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Label a file with a frozen prompt. Run it again to resume, or to retry failed rows."""
    from promptopt.task.labelling import LabelOptions, label_file

    meter = Meter()
    options = LabelOptions(
        model=model,
        concurrency=concurrency,
        pack=pack,
        batch=batch,
        ray=ray,
        max_calls=max_calls,
        max_cost=max_cost,
        dry_run=dry_run,
        input_format=input_format,
        text_column=text_column,
        tokens_column=tokens_column,
        mention_column=mention_column,
        terms=terms,
        id_column=id_column,
        format=format,
        on_failure=on_failure,
        escape=not no_escape,
        overwrite=overwrite,
        say=meter.say,
    )
    with progress(meter.describe):
        result = label_file(frozen, source, output, options, meter.update)
    emit(result, as_json, _show_estimate if dry_run else _show_result)
    if result.get("failed"):
        raise typer.Exit(ROWS_FAILED)


class Meter:
    def __init__(self) -> None:
        self._line = "Checking the input"
        self._start: tuple[float, int] | None = None

    def describe(self) -> str:
        return self._line

    def say(self, doing: str) -> None:
        self._line = doing

    def update(self, done: int, total: int) -> None:
        now = time.monotonic()
        began, resumed = self._start = self._start or (now, done)
        line = f"{done:,} of {total:,} rows"
        if done == total:
            line += ", writing the output"
        elif done > resumed and now > began:
            rate = (done - resumed) / (now - began)
            line += f", {rate:,.1f} a second, {timedelta(seconds=int((total - done) / rate))} left"
        self._line = line


def _show_estimate(result: dict[str, Any]) -> None:
    from promptopt.report.terminal import say, usage_line

    waiting = result["rows"] - result["labelled"]
    say(f"{waiting:,} of {result['rows']:,} rows would take about {usage_line(result['estimate'])}")
    if len(result["breakdown"]) > 1:
        for part in result["breakdown"]:
            say(f"  {part['stage']} on {part['model']}: {usage_line(part)}")
    say("Nothing was sent.")


def _show_result(result: dict[str, Any]) -> None:
    from promptopt.report.terminal import plain, say, show_usage, usage_line

    rows, failed = result["rows"], result["failed"]
    say(f"Labelled {rows - failed:,} of {rows:,} rows in {result['output']}")
    for error, count in result["errors"].items():
        say(plain(f"  {count:,} failed: {error}", "yellow"))
    if failed > result["empty"]:
        say("Run the same command again to retry the failed rows.")
    show_usage(result)
    if result["total_usage"] != result["usage"]:
        say(plain(f"With earlier runs: {usage_line(result['total_usage'])}", "dim"))
