"""Reads the input once into a temporary file, so that editing it cannot affect a running job."""

import hashlib
import logging
import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from promptopt.data.columns import Columns, column_value, find_column, infer_columns
from promptopt.data.read import read_rows
from promptopt.data.records import InMemory
from promptopt.data.rows import Row
from promptopt.data.terminology.coded_mentions import infer_link_columns
from promptopt.errors import InputError
from promptopt.labelling.options import LabelOptions

log = logging.getLogger(__name__)

_PAGE_BYTES = 200_000


class InputRow(NamedTuple):
    """A row of the input, with its position from 0."""

    number: int
    key: bytes
    """Equal for rows that every stage sees alike."""
    row: Row


def columns_for(source: str | Path, task: Columns, options: LabelOptions) -> Columns:
    """The task's columns may be absent from a file. Those that the user names may not."""
    path = Path(source)
    if not isinstance(source, InMemory) and path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{source}: the input must be a file, so that the job can be resumed.")
    given = Columns(text=options.text_column, tokens=options.tokens_column, id=options.id_column)
    if options.mention_column and not task.mention:
        raise InputError("--mention-column has no use here, since this task codes no mentions.")
    if task.mention:
        given = given.model_copy(update={"mention": options.mention_column})
        if named := given.model_dump(exclude_none=True):
            infer_link_columns(source, given, labelled=False)
        return task.model_copy(update=named)
    if named := given.model_dump(exclude_none=True):
        infer_columns(source, given, labelled=False)
    # The task's tokens would take the place of a named text that they do not spell.
    return task.model_copy(update={"tokens": None} | named if given.text else named)


def text_name(columns: Columns) -> str:
    """What to call a column of texts that has no name."""
    return columns.mention or columns.text or "text"


class SpooledInput:
    """A private copy of the input's rows, which can be read again a page at a time."""

    def __init__(
        self,
        name: str | Path,
        spool: IO[bytes],
        context: Sequence[str],
        optional_columns: Sequence[str] = (),
    ) -> None:
        """Every row must have the `context` columns. It may lack the `optional_columns`."""
        self.name = name
        self._optional_columns = optional_columns
        self._lacking: set[str] = set()
        self.rows = self.empty = 0
        self._spool = spool
        self._context = context
        self._pages = 0
        self._hash = hashlib.sha256()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def read(self, columns: Columns, check: Callable[[InputRow], None]) -> None:
        page: list[tuple[Any, ...]] = []
        size = 0
        for row in read_rows(self.name, columns, gold="ignored"):
            key = self._key(row)
            check(InputRow(self.rows, key, row))
            content = key + repr(row.columns).encode()
            self._hash.update(content)
            page.append((self.rows, key, row.text, row.columns, row.given_tokens, row.where))
            self.rows += 1
            self.empty += not row.text.strip()
            if (size := size + len(content)) > _PAGE_BYTES:
                self._write_page(page)
                page, size = [], 0
        self._write_page(page)
        if not self.rows:
            log.warning("%s has no rows.", self.name)

    def pages(self) -> Iterator[list[InputRow]]:
        """The rows in order, a few at a time. One pass may be open at once."""
        self._spool.seek(0)
        for _ in range(self._pages):
            # The file has no name: only this process wrote to it.
            yield [
                InputRow(number, key, Row(text, None, columns, tokens, where))
                for number, key, text, columns, tokens, where in pickle.load(self._spool)
            ]

    def places(self, numbers: Collection[int]) -> dict[int, str]:
        """Where the rows with these numbers stand in the input."""
        entries = (entry for page in (self.pages() if numbers else ()) for entry in page)
        return {number: row.where for number, _, row in entries if number in numbers}

    def seen(self, row: Row) -> Row:
        """The row without the columns that no prompt shows."""
        return replace(row, columns=self._shown(row))

    def _shown(self, row: Row) -> dict[str, str]:
        optional_columns = [
            name for name in self._optional_columns if find_column(row.columns, name)
        ]
        for name in set(self._optional_columns).difference(optional_columns, self._lacking):
            self._lacking.add(name)
            log.warning("%s has no column %r, so rows cannot be told apart by it.", self.name, name)
        return {name: column_value(row, name) for name in (*self._context, *optional_columns)}

    def _key(self, row: Row) -> bytes:
        shown = list(self._shown(row).values())
        return hashlib.sha256(repr((row.text, row.given_tokens, shown)).encode()).digest()[:16]

    def _write_page(self, page: list[tuple[Any, ...]]) -> None:
        if page:
            pickle.dump(page, self._spool)
            self._pages += 1
