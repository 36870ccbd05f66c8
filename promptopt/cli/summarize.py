"""The `summarize` command, which counts labelled posts by term."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.data.data_file import data_file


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
    input_format: common.InputFormats = None,
    encoding: common.Encodings = None,
    as_json: common.Json = False,
) -> None:
    """Count distinct posts by term, with denominators and failures.

    Example: promptopt summarize events.jsonl --by drug -o counts.csv
    """
    from promptopt.api import labeller
    from promptopt.report.terminal.labelling import show_summary

    common.check_free(output, overwrite=overwrite)
    with common.progress(lambda: "counting"):
        source = data_file(labelled, **common.parse_per_file(input_format, encoding))
        result = labeller.summarize(source, by or (), level=level, distinct=distinct)
    if output:
        common.write_table(output, result["table"], source=labelled)
    common.emit({**result, "output": output and str(output)}, as_json, show_summary)
