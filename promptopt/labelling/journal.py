"""The predictions of one job so far: one for each distinct text, in SQLite."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from promptopt.kinds.base import Kind, Prediction
from promptopt.labelling.input import InputRow
from promptopt.models import Usage
from promptopt.util.files import check_format

FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE job (job TEXT);
CREATE TABLE texts (
    number INTEGER PRIMARY KEY,  -- of the first row that has this text
    key BLOB UNIQUE,
    copies INT DEFAULT 1,
    attempts INT DEFAULT 0,
    pack INT,
    error TEXT,
    prediction TEXT
);
CREATE TABLE remote (
    replica TEXT, model TEXT, stage TEXT, usage TEXT, UNIQUE (replica, model, stage)
);
CREATE TABLE dropped (model TEXT, parameter TEXT, UNIQUE (model, parameter));
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_ADD = "INSERT INTO texts (number, key) VALUES (?, ?) ON CONFLICT DO UPDATE SET copies = copies + 1"
_SAVE = """
UPDATE texts SET attempts = attempts + 1, pack = ?, error = ?, prediction = ? WHERE number = ?
"""
_WAITING = """
SELECT number, attempts, copies FROM texts WHERE number BETWEEN ? AND ? AND error IS NOT ''
"""
_REMEMBER = """
CREATE TEMP TABLE IF NOT EXISTS earlier (key BLOB PRIMARY KEY, attempts, pack, error, prediction);
REPLACE INTO earlier SELECT key, attempts, pack, error, prediction FROM texts WHERE attempts;
"""
_RECALL = """
UPDATE texts SET (attempts, pack, error, prediction) =
    (SELECT attempts, pack, error, prediction FROM earlier WHERE key = texts.key)
WHERE EXISTS (SELECT 1 FROM earlier WHERE key = texts.key)
"""
_FAILURES = """
SELECT error, sum(copies), min(number) FROM texts WHERE error != ''
GROUP BY 1 ORDER BY 2 DESC LIMIT 10
"""

type Breakdown = dict[tuple[str, str], Usage]
"""Usage by model and stage."""


class Waiting(NamedTuple):
    """A text with no label yet: how often it was tried, and how many input rows have it."""

    attempt: int
    copies: int


class Journal:
    """A job's predictions so far, from which it resumes and its output is written."""

    def __init__(self, path: Path | None, kind: Kind) -> None:
        """With no path, the journal is a temporary file that has no name."""
        self._kind = kind
        if path and not path.exists():
            path.touch(mode=0o600)
        # In a notebook, the rows are asked on another thread while this one waits.
        self._db = sqlite3.connect(path or "", check_same_thread=False)
        # The output's lock keeps other processes out. A commit survives the death of this one.
        self._db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; "
            "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -8000"
        )
        if version := self._one("PRAGMA user_version"):
            check_format(version, FORMAT, path)
        else:
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @property
    def job(self) -> dict[str, Any] | None:
        stored = self._one("SELECT max(job) FROM job")
        return json.loads(stored) if stored else None

    @property
    def labelled(self) -> int:
        return int(self._one("SELECT total(copies) FROM texts WHERE error = ''"))

    @property
    def dropped_items(self) -> int:
        """Items of answers that could not be used. Journals from release 0.1 do not count them."""
        return int(self._one("SELECT total(copies * json_extract(prediction, '$[3]')) FROM texts"))

    @property
    def errors(self) -> dict[str, int]:
        """The commonest causes of failure, with their rows."""
        return {error: rows for error, rows, _ in self._db.execute(_FAILURES)}

    @property
    def first_failed(self) -> dict[str, int]:
        """The same causes, each with the number of its first row."""
        return {error: number for error, _, number in self._db.execute(_FAILURES)}

    @property
    def packs(self) -> list[int]:
        query = "SELECT DISTINCT pack FROM texts WHERE error = '' ORDER BY 1"
        return [pack for (pack,) in self._db.execute(query)]

    def start(self, job: dict[str, Any], pages: Iterable[Sequence[InputRow]]) -> None:
        """Replaces whatever job was here, whole or not at all."""
        with self._db:
            for table in ("job", "texts", "remote", "dropped"):
                self._db.execute(f"DELETE FROM {table}")
            self._db.execute("INSERT INTO job VALUES (?)", (json.dumps(job),))
            self._db.executemany(_ADD, (entry[:2] for page in pages for entry in page))

    def switch_rows(self, pages: Iterable[Sequence[InputRow]]) -> None:
        """Starts on other rows, and keeps the predictions for any texts that came before."""
        self._db.executescript(_REMEMBER)
        self.start({}, pages)
        with self._db:
            self._db.execute(_RECALL)

    def waiting(self, page: Sequence[InputRow]) -> dict[int, Waiting]:
        """The rows of a page that are the first with their text, and have no label yet."""
        found = self._db.execute(_WAITING, (page[0].number, page[-1].number))
        return {number: Waiting(attempt, copies) for number, attempt, copies in found}

    def save(self, numbers: Sequence[int], predictions: Sequence[Prediction], pack: int) -> None:
        values = (None if p.value is None else self._kind.dump(p.value) for p in predictions)
        rows = (
            (pack, p.error, json.dumps((value, p.confidence, p.stage, p.dropped)), number)
            for number, p, value in zip(numbers, predictions, values, strict=True)
        )
        with self._db:
            self._db.executemany(_SAVE, rows)

    def prediction(self, key: bytes) -> Prediction:
        query = "SELECT error, prediction FROM texts WHERE key = ?"
        error, stored = self._db.execute(query, (key,)).fetchone()
        dumped, confidence, stage, *_ = json.loads(stored)
        value = None if dumped is None else self._kind.load(dumped)
        return Prediction(value, error, confidence, stage=stage)

    def set_remote_usage(self, replica: str, usage: Breakdown) -> None:
        """What a Ray replica has used. This process's own calls are counted in the answer cache."""
        rows = [(replica, *names, json.dumps(used.as_dict())) for names, used in usage.items()]
        with self._db:
            self._db.executemany("REPLACE INTO remote VALUES (?, ?, ?, ?)", rows)

    @property
    def remote_usage(self) -> Usage:
        stored = self._db.execute("SELECT usage FROM remote")
        return sum((Usage(**json.loads(used)) for (used,) in stored), Usage())

    def add_dropped(self, dropped: Mapping[str, Sequence[str]]) -> None:
        rows = [(model, name) for model, names in dropped.items() for name in names]
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO dropped VALUES (?, ?)", rows)

    @property
    def dropped(self) -> dict[str, list[str]]:
        """The parameters that servers rejected, by model."""
        found: dict[str, list[str]] = {}
        for model, name in self._db.execute("SELECT * FROM dropped"):
            found.setdefault(model, []).append(name)
        return found

    def _one(self, query: str) -> Any:
        return self._db.execute(query).fetchone()[0]
