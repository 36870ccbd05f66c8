"""Each version's items and other files, with who made each item."""

import re
from functools import cached_property
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.history.version import Version
from promptopt.history.versions import item_hashes
from promptopt.program.items import SECTIONS, Entry, Item
from promptopt.program.references import expand, look_up, phrase_references
from promptopt.report.html.pool import Pool
from promptopt.report.html.record import TaskRecords
from promptopt.task.snapshot import Snapshot, splits_path

_MADE_UP_ID = re.compile(r".*/(terms-\d+|\w+-[0-9a-f]{5})")
"""Of `init`'s lists of terms, and of proposed items, which a person may have copied."""

_ITEM_FILES = tuple(f"/{section}.yaml" for section in SECTIONS)


class Prompts:
    """Collects the items and files of every version for the page."""

    def __init__(self, record: TaskRecords) -> None:
        self._record = record
        self.items, self.files = Pool(), Pool()
        self._phrases: dict[str, str] = {}
        versions = list(enumerate(record.versions))
        self._first = {item: at for at, made in reversed(versions) for item in made.items.items()}
        self._drawn = {key for _, made in versions for key in made.items if _drew(made, key)}

    def of(self, at: int) -> dict[str, Any]:
        """For the version at this index: places in the two pools."""
        if not (snapshot := self._record.snapshots[at]):
            return {"items": None, "files": {}}
        hashes, items = item_hashes(snapshot), []
        for stage in snapshot.stages:
            program = snapshot.program(stage)
            if new := phrase_references(program) - self._phrases.keys():
                self._phrases |= {kept: kept for kept in new} | look_up(new, self._train.values())
            for name, entry in program.entries.items():
                content = (key := f"{stage}/{name}"), hashes[key]
                same = content, entry.section, entry.group, entry.item.locked
                origin = self._first.get(content, at)
                items.append(self.items.place(same, self._item, stage, entry, origin))
        return {"items": items, "files": self._other_files(snapshot)}

    def wording(self, item: Item) -> dict[str, Any]:
        """With what it refers to in train, if the page may hold that."""
        if item.drawn:
            return {"drawn": item.drawn}
        if item.text is not None:
            return {"text": expand(item.text, self._phrases).strip(), "answer": item.answer}
        if not (row := self._train.get(item.row or "")):
            return {"row": True}
        return {"row": True, "text": row.text, "answer": self._answer(row)}

    def _item(self, stage: str, entry: Entry, origin: int) -> dict[str, Any]:
        section, group, item = entry
        place = {"stage": stage, "section": section, "group": group, "id": item.id}
        withheld = item.text and not self._record.text and f"{stage}/{item.id}" in self._drawn
        wording = {} if withheld else self.wording(item)
        return {**place, "locked": item.locked, "origin": origin, **wording}

    def _other_files(self, snapshot: Snapshot) -> dict[str, int]:
        return {
            path: self.files.place(text, str, text)
            for path, text in snapshot.files.items()
            if not path.endswith(_ITEM_FILES) and path != splits_path(snapshot.task)
        }

    def _answer(self, row: Row) -> Any:
        return self._record.session.spec.build().example(row, row.gold or ())

    @cached_property
    def _train(self) -> dict[str, Row]:
        """Whole rows, and the windows or mentions that the stages cut from them."""
        if not (self._record.text and (dataset := self._record.dataset)):
            return {}
        spec, labels = dataset.spec, dataset.spec.build().labels
        train = [*dataset.near_copies, *dataset.train]
        seen = spec.pipeline.rows_by_stage(spec.build(), train)
        pieces = [row for _, kind, rows in seen if kind.labels == labels for row in rows]
        return {digest(row.text): row for row in (*pieces, *train)}


def _drew(version: Version, key: str) -> bool:
    """Whether the item's words came from train. They may linger when a person rewords it."""
    return version.proposer != "person" or bool(_MADE_UP_ID.fullmatch(key))
