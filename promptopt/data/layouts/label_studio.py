"""Reads Label Studio's exports: the full JSON, and the flat JSON-MIN, CSV and TSV."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from promptopt.data.cells import as_list, is_empty, is_list
from promptopt.data.column_names import candidates
from promptopt.data.layouts import Reading
from promptopt.data.notes import note_left_out
from promptopt.data.readers import Record
from promptopt.errors import InputError

_ANNOTATIONS = ("annotations", "completions")


def label_studio(reading: Reading, records: Iterator[Record]) -> Iterator[Record] | None:
    """Each task holds its text in `data`, and each annotator's work in `annotations`."""
    is_nested = is_task(reading.first[0])
    is_export = is_nested and not set(_ANNOTATIONS).isdisjoint(reading.names)
    if reading.labelled and (is_export or any(map(_annotations, reading.first))):
        return _annotated(reading.source, records)
    return (Record(_flat(values), where) for values, where in records) if is_nested else None


def label_studio_flat(reading: Reading, records: Iterator[Record]) -> Iterator[Record] | None:
    """These leave the cell of spans empty for a text in which the annotator marked none."""
    if not (reading.labelled and {"annotation_id", "annotator"} <= set(reading.names)):
        return None
    return _with_empty_spans(reading.source, list(records))


def is_task(record: Record) -> bool:
    return isinstance(record.values.get("data"), dict) and not candidates(record.values, "text")


def task_answers(task: Record, left_out: Counter[str]) -> list[dict[str, Any]]:
    """The answers of each submitted annotation, or of the ground truth alone, by question.

    An answer is a text, or a list of spans, of choices or of relations.
    """
    done = [each for each in _annotations(task) if not each.get("was_cancelled")]
    used = [each for each in done if each.get("ground_truth")] or done
    left_out["tasks that were skipped or not annotated"] += not done
    left_out["annotations beside a ground truth"] += len(done) - len(used)
    return [_answers(annotation["result"], left_out) for annotation in used]


def _flat(task: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(data := task.get("data"), dict):
        return task
    return {name: value for name, value in task.items() if name != "data"} | data


def _annotations(task: Record) -> list[dict[str, Any]]:
    cell: object = next(filter(is_list, map(task.values.get, _ANNOTATIONS)), [])
    items = [item for item in as_list(cell, task.where) if isinstance(item, dict)]
    return [item for item in items if isinstance(item.get("result"), list)]


def _annotated(source: str, tasks: Iterator[Record]) -> Iterator[Record]:
    """One record for each annotation that counts."""
    left_out = Counter[str]()
    found: list[tuple[Record, dict[str, Any]]] = []
    for task in tasks:
        own = {name: cell for name, cell in _flat(task.values).items() if name not in _ANNOTATIONS}
        given = task_answers(task, left_out)
        for number, answers in enumerate(given, 1):
            where = f"{task.where}, annotation {number}" if len(given) > 1 else task.where
            found.append((Record(own, where), _gold_columns(answers, left_out)))
    questions = {name for _, gold in found for name in gold} - {"spans", "relations"}
    no_spans: dict[str, Any] = {"spans": []} if any("spans" in gold for _, gold in found) else {}
    if not (questions or no_spans):
        raise InputError(f"{source}: no task of this Label Studio export has labels or choices.")
    for (own, where), gold in found:
        if not (gold or no_spans):
            left_out["annotations with no choice"] += 1
            continue
        if len(questions) == 1 and min(questions) in gold:
            gold["label"] = gold.pop(min(questions))
        # A label that was imported with the text is what the annotator was asked to replace.
        imported = candidates(own, "label") if questions else []
        left_out["labels that were imported with the text"] += bool(imported)
        kept = {name: cell for name, cell in own.items() if name not in imported}
        yield Record(kept | no_spans | gold, where)
    note_left_out(source, left_out)


def _gold_columns(answers: dict[str, Any], left_out: Counter[str]) -> dict[str, Any]:
    """The spans of all questions together, the relations, and the choices of each question."""
    columns: dict[str, Any] = {}
    for question, answer in answers.items():
        match answer:
            case str():
                left_out["answers in free text"] += 1
            case [{"start": _}, *_]:
                columns.setdefault("spans", []).extend(answer)
            case _:
                columns[question] = answer
    return columns


def _answers(results: list[Any], left_out: Counter[str]) -> dict[str, Any]:
    answers: dict[str, Any] = {}
    quotes = dict(_quotes(results))
    for result in (each for each in results if isinstance(each, dict)):
        question, value = str(result.get("from_name", "label")), result.get("value")
        # An answer with a start, other than labels, is about one span and not about the text.
        about_text = isinstance(value, dict) and value.get("start") is None
        match value or result:
            case {"from_id": str(a), "to_id": str(b)} if a in quotes and b in quotes:
                a, b = (b, a) if result.get("direction") == "left" else (a, b)
                answers.setdefault("relations", []).extend(
                    {"type": label, "from": quotes[a], "to": quotes[b]}
                    for label in result.get("labels") or ["related"]
                )
            case {"start": start, "end": end, "labels": [_, *_] as labels, **rest}:
                span = {"start": start, "end": end, "text": _quoted(rest.get("text"))}
                answers.setdefault(question, []).extend(span | {"type": each} for each in labels)
            case {"choices": [*choices]} if about_text:
                answers[question] = choices
            case {"taxonomy": [*paths]} if about_text:
                answers[question] = [" > ".join(map(str, as_list(path, ""))) for path in paths]
            case {"text": [*lines]} if about_text:
                answers[question] = "\n".join(map(str, lines))
            case _:
                left_out[f"results of the type {result.get('type')!r}"] += 1
    return answers


def _quotes(results: list[Any]) -> Iterator[tuple[str, str]]:
    """The id and text of each span, for the relations that refer to it."""
    for result in results:
        match result:
            case {"id": str(key), "value": {"start": _, "text": str(text)}}:
                yield key, text.replace("\\n", "\n")


def _quoted(text: object) -> object:
    """Label Studio writes a line break in a span's text as a backslash and an n."""
    return None if isinstance(text, str) and "\\n" in text else text


def _with_empty_spans(source: str, records: list[Record]) -> Iterator[Record]:
    def holds_spans(cell: object, where: str) -> bool:
        first = next(iter(as_list(cell, where)), None) if is_list(cell) else None
        return isinstance(first, dict) and {"start", "end", "labels"} <= first.keys()

    texts = candidates(records[0].values, "text")
    columns = {
        name
        for values, where in records
        for name, cell in values.items()
        if name not in texts and holds_spans(cell, where)
    }
    done = [record for record in records if not is_empty(record.values.get("annotation_id"))]
    for values, where in done:
        spans: dict[str, Any] = {
            name: [] if is_empty(values.get(name)) else values[name] for name in columns
        }
        if len(columns) == 1 and not candidates(columns, "label"):  # The project chose its name.
            spans["spans"] = spans[min(columns)]
        yield Record(values | spans, where)
    note_left_out(source, Counter({"tasks that were not annotated": len(records) - len(done)}))
