"""Writes CoNLL, with a tab between token and tag."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from promptopt.data.cells import shown
from promptopt.data.inputs import first_input
from promptopt.data.readers.conll import DOCUMENT_START
from promptopt.data.rows import Row, Span
from promptopt.data.tags import tags_from_spans, tokens_for
from promptopt.data.writers.base import SpooledRows
from promptopt.errors import InputError

_UNWRITABLE = re.compile(rf"[\t\r\n]|^ | $|^{DOCUMENT_START}$")


def conll_values(row: Row, spans: Sequence[Span], id_column: str | None) -> dict[str, Any]:
    if any(b.start < a.end for a, b in pairwise(sorted(spans))):
        raise InputError(f"{row.where}: CoNLL cannot hold nested spans. Write JSON Lines instead.")
    tokens = tokens_for(first_input(row), spans)
    return {
        "tokens": [row.text[start:end] for start, end in tokens],
        "ner_tags": tags_from_spans(spans, tokens),
    }


def check_conll(values: Mapping[str, Any], number: int, where: str) -> None:
    remedy = "Write JSON Lines instead."
    if not values["tokens"]:
        raise InputError(f"{where}: CoNLL cannot hold a row with no tokens. {remedy}")
    if token := next(filter(_UNWRITABLE.search, values["tokens"]), None):
        raise InputError(f"{where}: CoNLL cannot hold the token {shown(token)}. {remedy}")


def save_conll(table: SpooledRows, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for values in table:
            pairs = zip(values["tokens"], values["ner_tags"], strict=True)
            file.write(table.encodable("".join(f"{token}\t{tag}\n" for token, tag in pairs)) + "\n")
