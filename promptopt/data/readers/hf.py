"""Reads `hf:NAME[:CONFIG][@SPLIT]`: a Hugging Face dataset, or a local folder laid out as one."""

import re
from collections.abc import Iterator
from typing import Any

from promptopt.data.limits import check_row
from promptopt.data.readers import Record
from promptopt.errors import InputError

_SOURCE = re.compile(r"(?:hf:)?(.+?)(?::([^:@/\\]+))?(?:@([^:@/\\]+))?")


def read_hf(source: str) -> Iterator[Record]:
    for number, values in enumerate(_examples(source), 1):
        where = f"{source}:row {number}"
        check_row(values, where)
        yield Record(values, where)


def _examples(source: str) -> Iterator[dict[str, Any]]:
    from datasets import load_dataset

    parts = _SOURCE.fullmatch(source)
    name, config, split = parts.groups() if parts else (source, None, None)
    try:
        dataset = load_dataset(name, config, split=split or "train", streaming=True)
        features = dataset.features
        for example in dataset:
            yield class_names(example, features)
    except Exception as error:  # `datasets` and the libraries under it share no base class.
        raise InputError(
            f"{source}: cannot be loaded ({error}). The form is hf:NAME[:CONFIG][@SPLIT]."
        ) from error


def class_names(value: Any, feature: Any) -> Any:
    """Class numbers become their names, at any depth. -1 marks a hidden label."""
    if isinstance(value, int) and hasattr(feature, "int2str"):
        return None if value < 0 else feature.int2str(value)
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [class_names(item, feature.feature) for item in value]
    if isinstance(value, dict) and isinstance(feature, dict):
        return {key: class_names(item, feature.get(key)) for key, item in value.items()}
    return value
