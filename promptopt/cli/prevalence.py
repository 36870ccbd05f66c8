"""The `prevalence` command, which estimates how common each label is."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli import common


def prevalence(
    task: common.TaskAt,
    labelled: Annotated[str, typer.Argument(metavar="LABELLED", help="What `label` wrote.")],
    checked: Annotated[
        list[str] | None,
        typer.Option(metavar="SHEET", help="A filled-in sheet from `review --random`."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Each value apart; dates by month, or COLUMN:year."),
    ] = None,
    model: common.ModelName = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the whole table to this file.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    input_format: common.InputFormats = None,
    encoding: common.Encodings = None,
    as_json: common.Json = False,
) -> None:
    """Estimate each label's share, corrected for the labeller's errors.

    Without --checked, it uses the error rates on the test split.

    Example: promptopt prevalence ade labelled.csv --checked sample.xlsx --by date
    """
    from promptopt.report.terminal.prevalence import show_prevalence, table_lines

    common.check_free(output, overwrite=overwrite)
    opened, version = common.open_task(task)
    with common.progress(lambda: "counting"):
        result = opened.prevalence(
            labelled,
            version,
            checked=checked or (),
            by=by or (),
            model=model,
            **common.parse_per_file(input_format, encoding),
        )
    if output:
        common.write_table(output, table_lines(result), source=labelled)
    common.emit(result, as_json, show_prevalence)
