"""The `review` command, which writes a sheet of rows for a person to check."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli import common


def review(
    task: common.TaskName,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="SHEET", help="xlsx, csv, jsonl, or json for Label Studio."
        ),
    ],
    labelled: Annotated[
        str | None,
        typer.Argument(metavar="[LABELLED]", help="What `label` wrote, or unlabelled texts."),
    ] = None,
    rows: Annotated[int, typer.Option(min=1, help="How many rows to list.")] = 100,
    random: Annotated[
        bool, typer.Option("--random", help="A sample for `prevalence`, with no suggestions.")
    ] = False,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="The same rows, as another version labelled them."),
    ] = None,
    ask: Annotated[
        int, typer.Option(min=0, metavar="N", help="Ask the model about N train rows, as `audit`.")
    ] = 0,
    model: common.ModelName = None,
    seed: common.Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the sheet.")] = False,
    input_format: common.InputFormats = None,
    encoding: common.Encodings = None,
    as_json: common.Json = False,
) -> None:
    """Write a sheet of the rows most worth a person's time.

    With no LABELLED file, it lists the train rows whose gold `audit` doubts.

    Example: promptopt review ade labelled.csv -o check.xlsx --rows 100
    """
    from promptopt.report.terminal.review import show_review

    with common.progress(lambda: "choosing rows"):
        result = common.whole_task(task).review(
            labelled,
            output=output,
            rows=rows,
            random=random,
            against=against or (),
            ask=ask,
            model=model,
            seed=seed,
            overwrite=overwrite,
            **common.parse_per_file(input_format, encoding),
        )
    common.emit(result, as_json, lambda result: show_review(result, labelled))
