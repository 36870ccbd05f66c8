"""`summarize`, and `eval` of frozen files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from promptopt.cli import common
from promptopt.cli.label import parse_models
from promptopt.errors import InputError


def summarize(
    labelled: Annotated[str, typer.Argument(metavar="LABELLED", help="What a chain wrote.")],
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Count each of its values apart.")
    ] = None,
    level: Annotated[
        str | None, typer.Option(help="term, or with MedDRA pt (the default there) or soc.")
    ] = None,
    distinct: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What tells posts apart; by default id and text."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the whole table to this file.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    as_json: common.Json = False,
) -> None:
    """Count distinct posts by term, with denominators and failures.

    Example: promptopt summarize events.jsonl --by drug -o counts.csv
    """
    from promptopt.api import labeller
    from promptopt.data.rows import Row
    from promptopt.data.writers import open_writer
    from promptopt.report.terminal.labelling import show_summary

    if output and output.exists() and not overwrite:
        raise InputError(f"{output} exists already. Choose another name, or give --overwrite.")
    with common.progress(lambda: "counting"):
        result = labeller.summarize(labelled, by or (), level=level, distinct=distinct)
    if output:
        with open_writer(output, source=labelled) as writer:
            for line in result["table"]:
                writer.write_row(Row("", columns=line), {})
    common.emit({**result, "output": output and str(output)}, as_json, show_summary)


def eval_frozen(
    frozen: list[str],
    gold: str,
    model: str | None,
    terms: Path | None,
    span_types: str | None,
    as_json: bool,
    **options: Any,
) -> dict[str, Any]:
    """Answers are kept in the current folder, where `label` finds them for an output there."""
    from promptopt.api.labeller import Labeller
    from promptopt.report.terminal.labelling import show_chain_scores

    models, types = parse_models([model] if model else []), common.parse_labels(span_types)
    with (
        common.progress(lambda: f"scoring {gold}"),
        Labeller(*frozen, model=models, terms=terms, span_types=types, cache=".") as labeller,
    ):
        result = labeller.evaluate(gold, **options)
    common.emit(result, as_json, show_chain_scores)
    return result
