"""The SQLite file that holds every billed answer, and what each run has spent."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from promptopt.errors import InputError, PromptoptError, Stopped
from promptopt.models.cache_keys import to_json
from promptopt.models.request import Answer, Tokens

_FIRST_TABLES = """
CREATE TABLE answers (key BLOB PRIMARY KEY, answer TEXT) WITHOUT ROWID;
CREATE TABLE spent (
    run TEXT, model TEXT, stage TEXT,
    calls INT, input INT, cached INT, output INT, reasoning INT, cost REAL,
    PRIMARY KEY (run, model, stage)
) WITHOUT ROWID;
CREATE TABLE unanswered (run TEXT PRIMARY KEY, calls INT, cost REAL) WITHOUT ROWID;
CREATE TABLE batches (token TEXT PRIMARY KEY, identity TEXT, run TEXT, created REAL,
    size INT, remote TEXT);
CREATE TABLE batch_rows (
    token TEXT, key BLOB, stage TEXT, choices TEXT, bound REAL, PRIMARY KEY (token, key)
) WITHOUT ROWID;
CREATE INDEX batch_rows_by_key ON batch_rows (key);
"""
_MIGRATIONS = (
    _FIRST_TABLES,
    "CREATE TABLE served (identity TEXT PRIMARY KEY, generation INT, checked REAL) WITHOUT ROWID;",
)
"""A file's format version is the number of these that it has had."""
VERSION = len(_MIGRATIONS)


class Cache:
    """Stores answers by request key. Other modules keep their tables here through `execute`."""

    def __init__(self, path: Path | None, *, dry_run: bool = False) -> None:
        """With no path, the answers are kept only in memory."""
        self.path = path or Path("in memory")
        try:
            if path is None or (dry_run and not path.exists()):
                self._connect(":memory:")
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            # Answers quote the corpus. SQLite gives its side files the same mode.
            if not path.exists():
                path.touch(mode=0o600)
            # SQLite does not wait for another process while it switches a new file to WAL.
            with FileLock(f"{path}.lock", mode=0o600):
                self._connect(path)
        except (OSError, sqlite3.Error) as error:
            raise self._explain(error) from None

    def _connect(self, path: Path | str) -> None:
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        [(version,)] = self._db.execute("PRAGMA user_version")
        if version > VERSION:
            self._db.close()
            raise InputError(
                f"The answer cache {self.path} has format {version}, and this promptopt reads "
                f"up to {VERSION}. Upgrade promptopt."
            )
        if steps := "".join(_MIGRATIONS[version:]):
            self._db.executescript(
                f"PRAGMA journal_mode = WAL; BEGIN; {steps} PRAGMA user_version = {VERSION}; COMMIT"
            )
        # A commit survives the death of the process; a power cut may lose the last few.
        self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8000")

    def get(self, key: bytes) -> Answer | None:
        for (stored,) in self.execute("SELECT answer FROM answers WHERE key = ?", key):
            text, finish, probabilities, tokens = json.loads(stored)
            return Answer(text, finish, probabilities, Tokens(*tokens))
        return None

    def put(self, key: bytes, answer: Answer) -> None:
        used = answer.tokens
        tokens = (used.input, used.cached, used.cache_writes, used.output, used.reasoning)
        stored = to_json((answer.text, answer.finish, answer.probabilities, tokens))
        self.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", key, stored)

    def execute(self, sql: str, *values: object) -> Sequence[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block is stored, or none. It must not await. Blocks may nest."""
        if self._db.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self._db.rollback()
            raise

    def close(self) -> None:
        self._db.close()

    def _explain(self, error: Exception) -> PromptoptError:
        if type(error) is sqlite3.DatabaseError:
            return InputError(
                f"The answer cache {self.path} is damaged ({error}). Move it away to start a new "
                "one; its answers will be asked for again."
            )
        return Stopped(
            f"Cannot use the answer cache {self.path}: {error}. Check that its disk has room "
            "and that you may write there, then run the command again."
        )
