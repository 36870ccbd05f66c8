"""The `label` command, which labels a file with frozen tasks."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli.common import (
    Column,
    DryRun,
    Encodings,
    InputFormats,
    Json,
    MaxCalls,
    MaxCost,
    Pack,
    SpanTypes,
    Terms,
    emit,
    exit_if_failed,
    parse_labels,
    parse_models,
    parse_per_file,
    progress,
)
from promptopt.data.data_file import data_files

ModelNames = Annotated[
    list[str] | None,
    typer.Option(
        "--model", metavar="[TASK=]PROVIDER:MODEL", help="Use this model instead of the frozen one."
    ),
]
Concurrency = Annotated[int | None, typer.Option(help="The most calls to a model at once.")]
Batch = Annotated[bool, typer.Option("--batch", help="Use the provider's batch API: half price.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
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
    frozen: Annotated[
        list[Path],
        typer.Argument(metavar="FROZEN", help="What `freeze` wrote. Several form a chain."),
    ],
    source: Annotated[str, typer.Argument(metavar="INPUT", help="The texts to label.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    model: ModelNames = None,
    terms: Terms = None,
    span_types: SpanTypes = None,
    concurrency: Concurrency = None,
    pack: Pack = 1,
    batch: Batch = False,
    ray: Ray = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    input_format: InputFormats = None,
    encoding: Encodings = None,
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
    """Label a file with a frozen task, or a chain of them. Run it again to resume or retry.

    Example: promptopt label ade.json posts.csv -o labelled.csv
    """
    from promptopt.api.labeller import Labeller
    from promptopt.report.terminal.labelling import show_estimate, show_labelled

    meter, models, types = Meter(), parse_models(model or ()), parse_labels(span_types)
    files = data_files({"input": source, "terms": terms}, **parse_per_file(input_format, encoding))
    with (
        progress(meter.describe),
        Labeller(*frozen, model=models, terms=files.get("terms"), span_types=types) as labeller,
    ):
        result = labeller.label_file(
            files["input"],
            output,
            concurrency=concurrency,
            pack=pack,
            batch=batch,
            ray=ray,
            max_calls=max_calls,
            max_cost=max_cost,
            dry_run=dry_run,
            text_column=text_column,
            tokens_column=tokens_column,
            mention_column=mention_column,
            id_column=id_column,
            format=format,
            on_failure=on_failure,
            escape=not no_escape,
            overwrite=overwrite,
            progress=meter.update,
            on_status=meter.on_status,
        )
    emit(result, as_json, show_estimate if dry_run else show_labelled)
    exit_if_failed(result.get("failed"))


class Meter:
    """The progress line of `label`: the rows done, the rate and the time left."""

    def __init__(self) -> None:
        self._line = "Checking the input"
        self._start: tuple[float, int] | None = None

    def describe(self) -> str:
        return self._line

    def on_status(self, doing: str) -> None:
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
