"""The `init` command, which makes a task from labelled files."""

from pathlib import Path
from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import Column, Json, emit

File = Annotated[str | None, typer.Option(metavar="FILE", help="Drawn from train if not given.")]


def init(
    task: common.TaskName,
    train: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Labelled rows, a folder of splits, or hf:NAME."),
    ] = None,
    dev: File = None,
    test: File = None,
    no_test: Annotated[bool, typer.Option("--no-test", help="Draw no test split.")] = False,
    cross_validate: Annotated[
        bool | None,
        typer.Option(help="Score every row instead of drawing test; the default under 150 rows."),
    ] = None,
    input_format: common.InputFormats = None,
    encoding: common.Encodings = None,
    terms: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A dictionary, or a MedDRA folder, to code mentions to."),
    ] = None,
    level: common.Level = None,
    kind: Annotated[
        str | None, typer.Option(help="classify, multilabel, record, spans or link.")
    ] = None,
    schema: Annotated[Path | None, typer.Option(help="A JSON Schema of a record's fields.")] = None,
    labels: common.Labels = None,
    positive: common.Positive = None,
    question: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the labels answer, in one sentence.")
    ] = None,
    guideline: Annotated[Path | None, typer.Option(help="A text file that seeds v1.")] = None,
    prompt: Annotated[
        Path | None, typer.Option(help="A text file with your own prompt, which becomes v1.")
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(help="A ready-made pipeline, such as cascade.")
    ] = None,
    settings: common.Settings = None,
    style: Annotated[
        str | None, typer.Option(help="How spans are given: quotes, ordered or indices.")
    ] = None,
    model: common.ModelName = None,
    local_only: Annotated[bool, typer.Option("--local-only", help="Refuse hosted models.")] = False,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    text_column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeat it for several inputs.")
    ] = None,
    label_column: common.LabelColumns = None,
    spans_column: Column = None,
    tokens_column: Column = None,
    tags_column: Column = None,
    mention_column: Column = None,
    code_column: Column = None,
    id_column: Column = None,
    group_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rows that share it stay in one split.")
    ] = None,
    seed: common.Seed = 0,
    as_json: Json = False,
) -> None:
    """Make a task from labelled files, and commit its first prompt.

    Example: promptopt init ade --train posts.csv --guideline guideline.txt
    """
    from promptopt.api import task as api
    from promptopt.report.terminal.scores import show_init

    made = api.init(
        task,
        train=train,
        dev=dev,
        test=test,
        no_test=no_test,
        cross_validate=cross_validate,
        **common.parse_per_file(input_format, encoding),
        terms=terms,
        level=level,
        kind=kind,
        schema=schema,
        text_column=text_column,
        label_column=label_column,
        spans_column=spans_column,
        tokens_column=tokens_column,
        tags_column=tags_column,
        mention_column=mention_column,
        code_column=code_column,
        id_column=id_column,
        group_column=group_column,
        labels=common.parse_labels(labels),
        positive=positive,
        style=style,
        question=question,
        guideline=guideline,
        prompt=prompt,
        recipe=recipe,
        settings=common.parse_settings(settings),
        model=model,
        objective=objective,
        exclude=common.parse_exclude(exclude),
        local_only=local_only,
        seed=seed,
    )
    emit(made.inferred, as_json, show_init)
