"""`promptopt label`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from promptopt.cli.common import DryRun, Json, MaxCalls, MaxCost, ModelName, Pack, emit, progress

ROWS_FAILED = 3


def _option(help: str, panel: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


_Name = str | None


def label(
    frozen: Annotated[Path, typer.Argument(help="A file that `freeze` wrote.")],
    source: Annotated[str, typer.Argument(metavar="INPUT", help="The texts to label.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    model: ModelName = None,
    concurrency: Annotated[int | None, _option("The most calls in flight.", "Speed", "N")] = None,
    pack: Pack = 1,
    batch: Annotated[
        bool, _option("Use the provider's batch API: half price, slower.", "Speed", None, "--batch")
    ] = False,
    ray: Annotated[_Name, _option("Run on this Ray cluster.", "Speed", "ADDRESS")] = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    input_format: Annotated[_Name, _option("If the name does not tell.", "Input", "F")] = None,
    text_column: Annotated[_Name, _option("The column to label.", "Input", "NAME")] = None,
    tokens_column: Annotated[_Name, _option("A column of tokens.", "Input", "NAME")] = None,
    id_column: Annotated[_Name, _option("The id for a submission file.", "Input", "NAME")] = None,
    format: Annotated[
        _Name,
        _option(
            "csv, tsv, jsonl, parquet, xlsx, conll, smm4h-task1, smm4h-task5 or smm4h-task7.",
            "Output",
            "F",
        ),
    ] = None,
    on_failure: Annotated[
        _Name,
        _option(
            "Fill failed rows with this label, or with `nothing`, in a format with no status.",
            "Output",
            "LABEL",
        ),
    ] = None,
    escape: Annotated[
        bool, _option("In CSV and TSV, put ' before text that looks like a formula.", "Output")
    ] = True,
    overwrite: Annotated[
        bool, _option("Replace another job's output or work.", "Output", None, "--overwrite")
    ] = False,
    as_json: Json = False,
) -> None:
    """Label a file with a frozen prompt. Run it again to resume, or to retry failed rows."""
    from promptopt.task.labelling import LabelOptions, label_file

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
        id_column=id_column,
        format=format,
        on_failure=on_failure,
        escape=escape,
        overwrite=overwrite,
    )
    with progress() as show:
        result = label_file(frozen, source, output, options, show)
    emit(result, as_json, _show)
    if result.get("failed"):
        raise typer.Exit(ROWS_FAILED)


def _show(result: dict[str, Any]) -> None:
    if result.get("dry_run"):
        waiting = result["rows"] - result["labelled"]
        typer.echo(f"An estimate for {waiting:,} of {result['rows']:,} rows. Nothing was sent.")
    else:
        _show_counts(result)
    for line in result["breakdown"]:
        typer.echo(f"{line['model']}, stage {line['stage']}: {_spending(line)}")
    if len(result["breakdown"]) != 1:
        typer.echo(f"In all: {_spending(result.get('estimate', result['usage']))}")
    if result.get("total_usage", result["usage"]) != result["usage"]:
        typer.echo(f"With earlier runs: {_spending(result['total_usage'])}")


def _show_counts(result: dict[str, Any]) -> None:
    rows, failed = result["rows"], result["failed"]
    typer.echo(f"Labelled {rows - failed:,} of {rows:,} rows in {result['output']}.")
    for error, count in result["errors"].items():
        typer.echo(f"  {count:,} failed: {error}")
    if failed > result["empty"]:
        typer.echo("Run the same command again to retry the failed rows.")


def _spending(usage: dict[str, Any]) -> str:
    cost = "price unknown" if usage["cost"] is None else f"${usage['cost']:,.4f}"
    return (
        f"{usage['calls']:,} calls, {usage['input_tokens']:,} tokens in "
        f"({usage['cached_tokens']:,} cached), {usage['output_tokens']:,} out "
        f"({usage['reasoning_tokens']:,} reasoning), {cost}"
    )
