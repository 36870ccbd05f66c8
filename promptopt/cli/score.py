"""The `score` command, which scores a prediction file against a gold file."""

from typing import Annotated

import typer

from promptopt.cli import common
from promptopt.cli.common import By, Column, Json, SpanTypes, Terms, emit


def score(
    gold: Annotated[str, typer.Argument(show_default=False)],
    predictions: Annotated[str, typer.Argument(show_default=False)],
    labels: common.Labels = None,
    positive: common.Positive = None,
    terms: Terms = None,
    level: common.Level = None,
    span_types: SpanTypes = None,
    by: By = None,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    input_format: common.InputFormats = None,
    encoding: common.Encodings = None,
    text_column: Column = None,
    label_column: common.LabelColumns = None,
    spans_column: Column = None,
    tokens_column: Column = None,
    tags_column: Column = None,
    mention_column: Column = None,
    code_column: Column = None,
    id_column: Column = None,
    as_json: Json = False,
) -> None:
    """Give the official metrics for any prediction file.

    Example: promptopt score test.csv submission.csv --exclude 'language=*_cadec'
    """
    from promptopt.api import task as api
    from promptopt.report.terminal.scores import show_scores

    result = api.score(
        gold,
        predictions,
        labels=common.parse_labels(labels),
        positive=positive,
        terms=terms,
        level=level,
        span_types=common.parse_labels(span_types),
        by=by,
        objective=objective,
        exclude=common.parse_exclude(exclude),
        **common.parse_per_file(input_format, encoding),
        columns={
            "text": text_column,
            "label": label_column,
            "spans": spans_column,
            "tokens": tokens_column,
            "tags": tags_column,
            "mention": mention_column,
            "code": code_column,
            "id": id_column,
        },
    )
    emit(result, as_json, show_scores)
