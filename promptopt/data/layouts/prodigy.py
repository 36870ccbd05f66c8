"""Reads Prodigy's exports, in which `answer` says whether the annotator accepted the row."""

import logging
from collections import Counter
from collections.abc import Iterator

from promptopt.data.cells import as_list, as_text, is_empty, is_list
from promptopt.data.column_names import cell, find_column
from promptopt.data.layouts import Reading
from promptopt.data.notes import note, note_left_out
from promptopt.data.readers import Record
from promptopt.data.text import plain
from promptopt.errors import InputError

log = logging.getLogger(__name__)

_ANSWERS = _ACCEPT, _REJECT, _IGNORE = "accept", "reject", "ignore"


def prodigy(reading: Reading, records: Iterator[Record]) -> Iterator[Record] | None:
    answers = [answer for record in reading.first if (answer := _answer(record.values))]
    is_export = 2 * sum(answer in _ANSWERS for answer in answers) > len(answers)
    answer_is_gold = find_column(["answer"], reading.gold_column or "")
    if not (is_export and reading.labelled) or answer_is_gold:
        return None
    if reading.source.accepted_only:
        return _accepted(reading, list(records))
    log.warning(
        "%s: rows whose answer is reject or ignore count as gold. To leave them out, add "
        "`accepted_only: true` under `data` in the task file.",
        reading.source,
    )
    return None


def _answer(values: object) -> str:
    return plain(as_text(cell(values, "answer"))) if isinstance(values, dict) else ""


def _accepted(reading: Reading, records: list[Record]) -> Iterator[Record]:
    source = reading.source
    names = {name for record in records for name in record.values}
    labels = {as_text(record.values.get("label")) for record in records}
    # Where every row proposes the same class, the annotator answered a yes/no question.
    # Spans may then be the matches of a pattern, shown as a hint.
    other_gold = {"accept"} if reading.gold_column == "label" else {"accept", "spans"}
    is_yes_no = len(labels) == 1 and labels != {""} and not names & other_gold
    if is_yes_no:
        note(f"{source}: read accepted rows as {min(labels)!r}, and rejected ones as not that.")
    left_out = Counter[str]()
    for record in records:
        values, answer = dict(record.values), _answer(record.values)
        if answer not in (*_ANSWERS, ""):
            raise InputError(f"{record.where}: 'answer' must be accept, reject or ignore.")
        if is_yes_no and answer == _REJECT:
            values["label"] = f"not {min(labels)}"
        elif answer in (_REJECT, _IGNORE):
            left_out[f"rows whose answer is {answer}"] += 1
            continue
        if is_list(values.get("accept")):  # The options that the annotator chose.
            values["label"] = values.pop("accept")
        if "spans" in names and answer:
            given = values.get("spans")
            spans = [] if is_empty(given) else as_list(given, record.where)
            values["spans"] = [span for span in spans if _answer(span) in ("", _ACCEPT)]
            left_out["rejected spans"] += len(spans) - len(values["spans"])
        yield Record(values, record.where)
    note_left_out(source, left_out)
