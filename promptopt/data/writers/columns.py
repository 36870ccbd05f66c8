"""Joins a row's own columns with those of its prediction."""

from collections.abc import Iterable, Mapping
from typing import Any

from promptopt.data.offsets import span_values
from promptopt.data.rows import Row
from promptopt.data.writers.base import PREDICTION_COLUMNS

_PREDICTIONS = frozenset(PREDICTION_COLUMNS)


def has_predictions(names: Iterable[str]) -> bool:
    return not _PREDICTIONS.isdisjoint(names)


def kept_as(name: str) -> str:
    """The output's name for an input column. Earlier predictions gain the prefix `previous_`."""
    bare = name
    while bare.startswith("previous_"):
        bare = bare.removeprefix("previous_")
    return f"previous_{name}" if bare in _PREDICTIONS else name


def with_prediction(row: Row, prediction: Mapping[str, Any]) -> dict[str, Any]:
    own = row.columns
    if has_predictions(own):
        own = {kept_as(name): value for name, value in own.items()}
    values = {**own, **prediction}
    if spans := values.get("predicted_spans"):
        values["predicted_spans"] = [span_values(span, row.text) for span in spans]
    elif spans is not None:
        values["predicted_spans"] = []
    if events := values.get("predicted_events"):
        quoted = ({"text": row.text[event["start"] : event["end"]], **event} for event in events)
        values["predicted_events"] = list(quoted)
    return values
