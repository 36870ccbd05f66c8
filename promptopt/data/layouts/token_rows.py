"""Reads a table with one token in each row, as one record for each sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from promptopt.data.cells import as_text, is_empty, is_list
from promptopt.data.column_names import candidates, find_column
from promptopt.data.layouts import Reading
from promptopt.data.notes import note
from promptopt.data.readers import Record
from promptopt.data.tags import bare_type_spelling, tag_spelling
from promptopt.data.text import fold
from promptopt.errors import InputError

_SENTENCE_COLUMN = re.compile(r"sent|doc|post|tweet|file|(?<![a-z])(?:id|s_?id|seq)")
_LINE = re.compile(r":(\d+)\Z")


def token_rows(reading: Reading, records: Iterator[Record]) -> Iterator[Record] | None:
    cells = {
        name: [as_text(record.values.get(name)).strip() for record in reading.first]
        for name in reading.names
    }
    tags = {
        name: spelling
        for name, column in cells.items()
        if "O" in column and _one_item_each(column)
        if (spelling := tag_spelling(column) or bare_type_spelling(column))
    }
    others = [name for name in cells if name not in tags and _one_item_each(cells[name])]
    others = [name for name in others if not all(map(str.isdecimal, filter(None, cells[name])))]
    named = find_column(others, reading.tokens_column or "")
    tokens = named or next(iter(candidates(others, "tokens") or candidates(others, "text")), None)
    if not tokens or len(reading.first) < 2:
        return None
    # Such a column keeps its value, or stays empty, for the length of a sentence.
    keys = [
        name
        for name, column in cells.items()
        if name != tokens and name not in tags and _SENTENCE_COLUMN.search(fold(name))
        if 2 * sum(new not in (old, "") for old, new in pairwise(column)) < len(column)
    ]
    has_entities = any(cell.startswith(("B-", "I-")) for name in tags for cell in cells[name])
    is_tagged = tags and (named or candidates([tokens], "tokens") or has_entities)
    if not (is_tagged or (keys and (named or (reading.tokens_column and _is_singular(tokens))))):
        return None
    note(f"{reading.source}: read as one token a row.")
    respelt = (
        Record(values | {n: tags[n](as_text(values[n]).strip()) for n in tags if n in values}, at)
        for values, at in records
    )
    return _sentences(reading.source, respelt, tokens, keys)


def _one_item_each(column: Sequence[str]) -> bool:
    return 10 * sum(" " in cell or is_list(cell) for cell in column) < len(column)


def _is_singular(name: str) -> bool:
    return find_column(("token", "word"), name) is not None


def _sentences(
    source: str, records: Iterator[Record], tokens: str, keys: list[str]
) -> Iterator[Record]:
    """A sentence ends where one of the `keys` changes, or with no keys, at a blank line."""
    sentence: list[Record] = []
    current: dict[str, object] = {}
    has_break = False
    for record in records:
        given = {name: cell for name in keys if not is_empty(cell := record.values.get(name))}
        if keys:
            is_new = not given.items() <= current.items()
        else:
            is_new = bool(sentence) and _line(record) > _line(sentence[-1]) + 1
        if is_new and sentence:
            yield _gathered(sentence, tokens, current)
            sentence, has_break = [], True
        current |= given
        sentence.append(record)
    if not (keys or has_break):
        raise InputError(
            f"{source}: has one token a row, and nothing shows where a sentence ends. Add a column "
            "sentence_id, or a blank line after each sentence."
        )
    yield _gathered(sentence, tokens, current)


def _line(record: Record) -> int:
    return int(found[1]) if (found := _LINE.search(record.where)) else 0


def _gathered(rows: list[Record], tokens: str, keys: dict[str, object]) -> Record:
    """Each column becomes a list, with an item for each token."""
    kept = [row.values for row in rows if not is_empty(row.values.get(tokens))]
    lists = {name: [row.get(name) for row in kept] for name in rows[0].values if name not in keys}
    # A column such as "Sentence #" would otherwise be taken for the text.
    ids = {f"{n} id" if candidates([n], "text") else n: value for n, value in keys.items()}
    return Record(ids | lists, rows[0].where)
