"""A file that `label` wrote, as rows to train on: an expensive prompt teaches a cheap model."""

from collections import Counter
from dataclasses import replace

from promptopt.data.columns import column_value, find_column
from promptopt.data.read import read_rows
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.training.context import TrainingContext
from promptopt.training.synthetic.provenance import marked

STATUS = "prediction_status"


def distilled(job: TrainingContext, source: str) -> tuple[list[Row], Counter[str]]:
    """The labelled rows, and how many others there were for each reason."""
    kind, columns = job.pipeline.kind, job.snapshot.spec.data.columns
    predicted = next(iter(kind.output(None)))
    rows, left_out = [], Counter[str]()
    for row in read_rows(job.dataset.root / source, columns, gold="ignored"):
        column = find_column(row.columns, predicted)
        if not (column and find_column(row.columns, STATUS)):
            raise InputError(
                f"{row.where}: needs the columns {STATUS} and {predicted}. Distil from a file "
                "that `promptopt label` wrote for such a task, in a format with a status column."
            )
        if column_value(row, STATUS).casefold() != "ok" or not row.text.strip():
            left_out["failed"] += 1
            continue
        gold = kind.read_output(row.columns[column], row)
        if columns.group and not find_column(row.columns, columns.group):
            row = replace(row, columns={**row.columns, columns.group: ""})
        rows.append(marked(kind.fit(replace(row, gold=gold)), source))
    return rows, left_out
