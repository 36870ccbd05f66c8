"""A sheet as tasks for Label Studio, and the annotations in its JSON export."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from promptopt.data.cells import as_text
from promptopt.data.layouts.label_studio import is_task, task_answers
from promptopt.data.records import Record, read_records
from promptopt.data.span_cells import NONE, SEPARATOR, read_spans
from promptopt.kinds.base import Question
from promptopt.review.sheet import ID, TEXT, WHY, Listed, Sheet

DISPUTED = "review_disputed"
"""Set in a record whose annotators gave different answers."""


def write_tasks(sheet: Sheet, path: Path) -> None:
    tasks = [_task(sheet, listed) for listed in sheet.rows]
    path.write_text(json.dumps(tasks, indent=1) + "\n", encoding="utf-8")


def interface(questions: Sequence[Question]) -> str:
    """The project's labelling set-up, whose names the predictions refer to."""
    view = Element("View")
    SubElement(view, "Style").text = ".htx-text { white-space: pre-wrap; }"
    SubElement(view, "Text", name=TEXT, value=f"${TEXT}")
    for question in questions:
        names = {"name": question.name, "toName": TEXT}
        if question.span_types or question.choices:
            outer, inner = ("Labels", "Label") if question.span_types else ("Choices", "Choice")
            control = SubElement(view, outer, names)
            for value in question.span_types or question.choices:
                SubElement(control, inner, value=value)
        else:
            SubElement(view, "TextArea", names, editable="true", placeholder=question.hint)
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def _task(sheet: Sheet, listed: Listed) -> dict[str, Any]:
    text, suggested = listed.row.text, sheet.suggested(listed)
    data = {name: as_text(value) for name, value in sheet.inputs(listed.row).items()}
    data |= {ID: str(sheet.id_of(listed)), TEXT: text}
    results = [
        {"from_name": question.name, "to_name": TEXT, "type": control, "value": value}
        for question in sheet.kind.questions
        if question.name in suggested
        for control, value in _regions(question, suggested[question.name], text)
    ]
    task: dict[str, Any] = {"data": data | ({WHY: listed.reason} if listed.reason else {})}
    if suggested:
        task["predictions"] = [{"model_version": "promptopt", "result": results}]
    return task


def _regions(question: Question, cell: str, text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if question.span_types:
        for start, end, kind in read_spans(cell, text, question.span_types, ""):
            yield "labels", {"start": start, "end": end, "text": text[start:end], "labels": [kind]}
    else:
        yield (
            ("choices", {"choices": [cell]}) if question.choices else ("textarea", {"text": [cell]})
        )


def read_export(path: Path, questions: Sequence[Question]) -> list[Record] | None:
    """A record for each task, with its answers as columns. None if the file is no such export."""
    tasks = list(read_records(path))
    return [_answered(task, questions) for task in tasks] if all(map(is_task, tasks)) else None


def _answered(task: Record, questions: Sequence[Question]) -> Record:
    """Predictions are never read: only what a person has submitted is an answer."""
    given = [
        {question.name: _cell(question, answers.get(question.name, [])) for question in questions}
        for answers in task_answers(task, Counter())
    ]
    cells = given[0] if given else dict.fromkeys(question.name for question in questions)
    disputed = {DISPUTED: True} if any(other != cells for other in given) else {}
    return Record(task.values["data"] | cells | disputed, task.where)


def _cell(question: Question, answer: Any) -> object:
    if question.span_types:
        return sorted(answer, key=as_text) or NONE
    return SEPARATOR.join(answer.splitlines() if isinstance(answer, str) else map(as_text, answer))
