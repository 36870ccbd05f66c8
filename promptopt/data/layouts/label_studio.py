"""Reads Label Studio's exports: the full JSON, and the flat JSON-MIN, CSV and TSV."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from promptopt.data.cells import as_list, is_empty, is_list
from promptopt.data.column_names import candidates
from promptopt.data.layouts import Reading
from promptopt.data.notes import note_left_out
from promptopt.data.readers import Record

_ANNOTATIONS = ("annotations", "completions")


def label_studio(reading: Reading, records: Iterator[Record]) -> Iterator[Record] | None:
    """Each task holds its text in `data`, and each annotator's work in `annotations`."""
    is_nested = isinstance(reading.first[0].values.get("data"), dict)
    is_nested = is_nested and not candidates(reading.names, "text")
    is_export = is_nested and not set(_ANNOTATIONS).isdisjoint(reading.names)
    if reading.labelled and (is_export or any(map(_annotations, reading.first))):
        return _annotated(reading.source, records)
    return (Record(_flat(values), where) for values, where in records) if is_nested else None


def label_studio_flat(reading: Reading, records: Iterator[Record]) -> Iterator[Record] | None:
    """These leave the cell of spans empty for a text in which the annotator marked none."""
    if not (reading.labelled and {"annotation_id", "annotator"} <= set(reading.names)):
        return None
    return _with_empty_spans(reading.source, list(records))


def _flat(task: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(data := task.get("data"), dict):
        return task
    return {name: value for name, value in task.items() if name != "data"} | data


def _annotations(task: Record) -> list[dict[str, Any]]:
    cell: object = next(filter(is_list, map(task.values.get, _ANNOTATIONS)), [])
    items = [item for item in as_list(cell, task.where) if isinstance(item, dict)]
    return [item for item in items if isinstance(item.get("result"), list)]


def _annotated(source: str, tasks: Iterator[Record]) -> Iterator[Record]:
    """One record for each annotation of each task, or for its ground truth if it has one."""
    left_out = Counter[str]()
    found: list[tuple[Record, dict[str, Any]]] = []
    for task in tasks:
        done = [each for each in _annotations(task) if not each.get("was_cancelled")]
        used = [each for each in done if each.get("ground_truth")] or done
        left_out["tasks that were skipped or not annotated"] += not done
        left_out["annotations beside a ground truth"] += len(done) - len(used)
        own = {
            name: value for name, value in _flat(task.values).items() if name not in _ANNOTATIONS
        }
        for number, annotation in enumerate(used, 1):
            where = f"{task.where}, annotation {number}" if len(used) > 1 else task.where
            found.append((Record(own, where), _results(annotation["result"], left_out)))
    questions = {name for _, results in found for name in results} - {"spans", "relations"}
    no_spans: dict[str, Any] = {"spans": []} if any("spans" in r for _, r in found) else {}
    for (own, where), results in found:
        if not (results or no_spans):
            left_out["annotations with no choice"] += 1
            continue
        if len(questions) == 1 and min(questions) in results:
            results["label"] = results.pop(min(questions))
        yield Record(own | no_spans | results, where)
    note_left_out(source, left_out)


def _results(results: list[Any], left_out: Counter[str]) -> dict[str, Any]:
    """An annotation's spans and relations, and its choices by the name of each question."""
    columns: dict[str, Any] = {}
    quotes = dict(_quotes(results))
    for result in results:
        match result:
            case {"from_id": str(a), "to_id": str(b)} if a in quotes and b in quotes:
                a, b = (b, a) if result.get("direction") == "left" else (a, b)
                columns.setdefault("relations", []).extend(
                    {"type": label, "from": quotes[a], "to": quotes[b]}
                    for label in result.get("labels") or ["related"]
                )
            case {"value": {"start": start, "end": end, "labels": [*labels]} as value} if labels:
                span = {"start": start, "end": end, "text": _quoted(value.get("text"))}
                columns.setdefault("spans", []).extend(span | {"type": each} for each in labels)
            case {"value": {"choices": [*choices]} as value} if value.get("start") is None:
                columns[str(result.get("from_name", "label"))] = choices
            case _:
                kind = result.get("type") if isinstance(result, dict) else None
                left_out[f"results of the type {kind!r}"] += 1
    return columns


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
        yield Record(values | {name: [] for name in columns if is_empty(values.get(name))}, where)
    note_left_out(source, Counter({"tasks that were not annotated": len(records) - len(done)}))
