"""The gold that `merge` has added or corrected. It is laid over the user's files, out of Git."""

import json
import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from promptopt.data.rows import Row, Value
from promptopt.data.text import Offsets, digest
from promptopt.errors import InputError
from promptopt.util.files import check_format, read_text, write_text

if TYPE_CHECKING:
    from promptopt.kinds.base import Kind

log = logging.getLogger(__name__)

FORMAT = 1


class GoldChange(BaseModel):
    """A new row, or new gold for the rows of a split that have this text."""

    split: str
    text: str
    gold: Any
    """As the kind stores it."""
    replaces: str | None = None
    """A hash of the gold that it corrects. None for a new row."""
    columns: dict[str, Any] = {}
    tokens: Offsets | None = None
    where: str
    drawn_from: str = ""
    """For a row of a random sample, a hash of the predictions in the file that was sampled."""


class Merge(BaseModel):
    """The changes that one sheet made to the gold."""

    sheet: str
    created: str
    changes: list[GoldChange]
    latest_version: int = 0
    """When it was made."""

    @property
    def into_train(self) -> list[GoldChange]:
        return [change for change in self.changes if change.split == "train"]


class Merges(BaseModel):
    """Every merge of one task, oldest first."""

    format: int = FORMAT
    merges: list[Merge] = []
    once_in_train: list[GoldChange] = []
    """From merges that were undone after a version may have learnt from them."""
    scored_on: dict[str, str] = {}
    """The `state` that each score on record was made in, noted whenever that state ends."""

    @classmethod
    def read(cls, root: Path, task: str) -> Merges:
        if not (path := merges_path(root, task)).exists():
            return cls()
        try:
            stored = json.loads(read_text(path))
            check_format(stored["format"], FORMAT, path)
            return cls.model_validate(stored)
        except ValueError, ValidationError, LookupError, TypeError:
            raise InputError(f"{path} is damaged. Delete it, and merge the sheets again.") from None

    def write(self, root: Path, task: str) -> None:
        path = merges_path(root, task)
        write_text(path.with_name(".gitignore"), "*\n")
        write_text(path, json.dumps(self.model_dump(), default=str) + "\n")

    @property
    def state(self) -> str:
        """Equal whenever the same gold has been merged."""
        changes = (change for merge in self.merges for change in merge.changes)
        return digest(repr([(change.split, change.text, change.gold) for change in changes]))

    @property
    def older_scores(self) -> set[str]:
        """The keys of the scores that were made on other gold than the present."""
        present = self.state
        return {key for key, state in self.scored_on.items() if state != present}

    def applied(self, splits: dict[str, list[Row]], kind: Kind) -> dict[str, list[Row]]:
        """What the user has since put in their own files wins over a merge."""
        if not self.merges:
            return splits
        splits = {name: list(rows) for name, rows in splits.items()}
        places: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for name, rows in splits.items():
            for at, row in enumerate(rows):
                places[row.text].append((name, at))
        overruled = 0
        for change in (change for merge in self.merges for change in merge.changes):
            gold = kind.load(change.gold)
            row = kind.fit(Row(change.text, gold, change.columns, change.tokens, change.where))
            if change.replaces is None and not places[row.text]:
                places[row.text].append((change.split, len(splits[change.split])))
                splits[change.split].append(row)
                continue
            twins = [(splits[name], at) for name, at in places[row.text] if name == change.split]
            for rows, at in twins:
                if gold_hash(rows[at].gold) == change.replaces:
                    rows[at] = replace(rows[at], gold=row.gold)
            overruled += bool(twins) and all(rows[at].gold != row.gold for rows, at in twins)
        if overruled:
            log.warning("%d merged labels are not used: your files now say otherwise.", overruled)
        return splits


def gold_hash(gold: Value | None) -> str:
    return digest(repr(gold))


def merges_path(root: Path, task: str) -> Path:
    return root / "tasks" / f"{task}.rows" / "merges.json"
