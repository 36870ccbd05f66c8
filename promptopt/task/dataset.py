"""A task's rows, read from the user's own files and put into their recorded splits."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from promptopt.data.columns import column_value
from promptopt.data.data_file import IF_MISREAD, DataFile
from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.notes import collect_notes
from promptopt.data.read import GoldReading, read_rows, unify_labels
from promptopt.data.rows import Row
from promptopt.data.terminology.dictionary import Dictionary, load_dictionary, store_dictionary
from promptopt.data.terminology.read import read_dictionary
from promptopt.data.text import duplicate_key
from promptopt.errors import InputError
from promptopt.scoring.scorer import is_excluded, note_unmatched
from promptopt.stages.train_pool import TrainPool
from promptopt.task.merges import Merges
from promptopt.task.snapshot import Snapshot, splits_path
from promptopt.task.spec import DataSpec, TaskSpec
from promptopt.task.workspace import Workspace
from promptopt.util.files import check_format

log = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")
SPLITS_FORMAT = 1
CROSS_VALIDATED = "cv"
"""Stands for a split: dev and train together, each train row hidden from its own prompt."""

type Splits = dict[str, list[Row]]


class _Membership(BaseModel):
    """The splits file: the duplicate keys of each split's rows."""

    format: int
    splits: dict[str, list[str]] = {}


def read_files(
    root: Path, data: DataSpec, labels: Sequence[str] = (), *, in_task: bool = True
) -> Splits:
    """The rows of each file that the task names, with one spelling for each label.

    `in_task` is false while `init` drafts the task file, so that messages name its options.
    """
    files: Splits = {}
    for split in SPLITS:
        if getattr(data, split):
            path = _data_file(root, data, split, in_task)
            gold: GoldReading = "optional" if split == "test" else "required"
            if split == "train" and data.partly_labelled:
                gold = "present"
            files[split] = list(read_rows(path, data.columns, gold=gold))
            if not files[split]:
                raise InputError(
                    f"{path}: the file has no {'labelled ' * (gold == 'present')}rows."
                )
    rows = iter(unify_labels([row for rows in files.values() for row in rows], labels))
    return {split: [next(rows) for _ in members] for split, members in files.items()}


def with_current_terms(root: Path, snapshot: Snapshot) -> Snapshot:
    """The snapshot, with the hash of the dictionary as its file is now."""
    return snapshot.with_settings({"dictionary": _current_terms(root, snapshot.spec)})


def _current_terms(root: Path, spec: TaskSpec) -> str | None:
    if not (spec.dictionary and spec.data.terms):
        return spec.dictionary
    return store_dictionary(read_dictionary(_data_file(root, spec.data, "terms", in_task=True)))


def _data_file(root: Path, data: DataSpec, role: str, in_task: bool) -> DataFile:
    source = getattr(data, role)
    file = DataFile(source if source.startswith("hf:") else _shortened(root / source))
    file.input_format = (data.input_format or {}).get(role)
    file.encoding = (data.encoding or {}).get(role)
    file.role, file.in_task = role, in_task
    file.accepted_only = bool(data.accepted_only)
    return file


def _shortened(path: Path) -> Path:
    """Messages name each row by its file."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def membership_file(train: Sequence[Row], drawn: Mapping[str, list[str]]) -> str:
    """Records by text hash which rows of the train file went to which split."""
    rest = {duplicate_key(row.text) for row in train}.difference(*drawn.values())
    return json.dumps({"format": SPLITS_FORMAT, "splits": {"train": sorted(rest), **drawn}}) + "\n"


@dataclass
class Dataset:
    """A task's train, dev and test rows."""

    spec: TaskSpec
    splits: Splits
    """All three, as recorded. Test may be empty or unlabelled."""
    root: Path = Path()
    """The workspace."""
    _pools: dict[str, dict[str, TrainPool]] = field(default_factory=dict)

    @classmethod
    def load(cls, root: Path, snapshot: Snapshot, files: Splits | None = None) -> Dataset:
        spec = snapshot.spec
        kind = spec.build()
        if files is None:
            with collect_notes():  # `init` has shown them, so they are not repeated.
                files = read_files(root, spec.data, spec.labels)
            if _current_terms(root, spec) != spec.dictionary:
                log.warning(
                    "%s has changed. The task keeps to the dictionary as it was, until "
                    "`promptopt train` moves it to the new one.",
                    spec.data.terms,
                )
        splits = {split: [kind.fit(row) for row in files.get(split, ())] for split in SPLITS}
        if (path := splits_path(snapshot.task)) in snapshot.files:
            drawn = _draw(splits["train"], _recorded(snapshot.files[path], path), spec)
            splits |= {split: rows for split, rows in drawn.items() if split not in files}
            splits["train"] = drawn["train"]
        return cls(spec, Merges.read(root, snapshot.task).applied(splits, kind), root)

    @cached_property
    def keys(self) -> dict[str, list[str]]:
        """For each row of each split, a key that its duplicates and near-duplicates share."""
        texts = [row.text for rows in self.splits.values() for row in rows]
        keys = iter(near_duplicate_keys(texts, self._cache))
        return {name: [next(keys) for _ in rows] for name, rows in self.splits.items()}

    @cached_property
    def train(self) -> list[Row]:
        """What may be learnt from: train, less its (near-)duplicates of dev and test rows."""
        held_out = {*self.keys["dev"], *self.keys["test"]}
        rows = zip(self.splits["train"], self.keys["train"], strict=True)
        return [row for row, key in rows if key not in held_out]

    @cached_property
    def near_copies(self) -> list[Row]:
        """The train rows that are withheld though no dev or test row is an exact duplicate.

        A version that was made before they were withheld may refer to them, and must still open.
        """
        usable = {id(row) for row in self.train}
        if not (withheld := [row for row in self.splits["train"] if id(row) not in usable]):
            return []
        exact = {duplicate_key(row.text) for row in (*self.splits["dev"], *self.splits["test"])}
        return [row for row in withheld if duplicate_key(row.text) not in exact]

    def held_out_copy(self, row: Row) -> tuple[str, Row]:
        """The split and row that one of `near_copies`, or a piece of one, nearly duplicates."""
        train = zip(self.splits["train"], self.keys["train"], strict=True)
        keys = {key for own, key in train if own.where == row.where}
        return next(
            (split, other)
            for split in ("test", "dev")
            for other, key in zip(self.splits[split], self.keys[split], strict=True)
            if key in keys
        )

    @property
    def _cache(self) -> Path:
        return Workspace(self.root).near_duplicates

    @property
    def dictionary(self) -> Dictionary | None:
        return load_dictionary(self.spec.dictionary) if self.spec.dictionary else None

    @property
    def has_test(self) -> bool:
        return any(row.gold is not None for row in self.splits["test"][:1])

    @property
    def headline_split(self) -> str:
        """Where the best estimate of a score comes from."""
        return "test" if self.has_test else CROSS_VALIDATED if self.spec.cross_validate else "dev"

    def shared_rows(self) -> dict[str, int]:
        """For each pair of splits, how many rows of the first have a copy in the second."""
        shared = {}
        for first, second in (("train", "dev"), ("train", "test"), ("dev", "test")):
            others = set(self.keys[second])
            shared[f"{first}/{second}"] = sum(key in others for key in self.keys[first])
        return shared

    def near_duplicates(self) -> int:
        """How many rows nearly duplicate an earlier one of any split. Exact ones do not count."""
        exact = {duplicate_key(row.text) for rows in self.splits.values() for row in rows}
        return len(exact) - len({key for keys in self.keys.values() for key in keys})

    def scored(self, split: str, spec: TaskSpec) -> list[Row]:
        """The rows of a split that count towards a score."""
        if split not in SPLITS:
            raise InputError(f"Unknown split {split!r}. Choose from {', '.join(SPLITS)}.")
        if split == "train" and self.splits["train"] and not self.train:
            raise InputError(
                "Every train row is also in dev or test, or nearly so. None is left to learn from."
            )
        rows = self.train if split == "train" else self.splits[split]
        labelled = [row for rows in self.splits.values() for row in rows if row.gold is not None]
        note_unmatched(labelled, spec.exclude)
        rows = [row for row in rows if row.gold is not None and not is_excluded(row, spec.exclude)]
        if not rows:
            raise InputError(f"The task has no labelled {split} rows to score.")
        return rows

    def train_pools(self, spec: TaskSpec) -> dict[str, TrainPool]:
        """Each stage's pool. Built once, so that every candidate shares one retrieval index."""
        key = spec.pipeline.model_dump_json()
        if key not in self._pools:
            withheld = _rows_by_stage(spec, self.near_copies)
            self._pools[key] = {
                name: TrainPool(rows, spec.data.columns.group, withheld[name], self._cache)
                for name, rows in _rows_by_stage(spec, self.train).items()
            }
        return self._pools[key]


def _rows_by_stage(spec: TaskSpec, rows: Sequence[Row]) -> dict[str, Sequence[Row]]:
    """The rows as each stage sees them: whole, in windows, or as mentions."""
    kind, pipeline = spec.build(), spec.pipeline
    return {node.spec.name: node.rows for node in pipeline.walk(kind, rows)} | {
        name: own for name, _, own in pipeline.rows_by_stage(kind, rows)
    }


def _recorded(text: str, path: str) -> dict[str, str]:
    try:
        membership = _Membership.model_validate_json(text)
    except ValidationError:
        raise InputError(f"{path} is damaged. Put it back with `git restore {path}`.") from None
    check_format(membership.format, SPLITS_FORMAT, path)
    return {key: split for split in SPLITS for key in membership.splits.get(split, ())}


def _draw(rows: list[Row], recorded: Mapping[str, str], spec: TaskSpec) -> Splits:
    """A row added since `init` joins train, unless it may be a held-out row that was edited."""
    keys = [duplicate_key(row.text) for row in rows]
    drawn: Splits = {split: [] for split in SPLITS}
    new: list[Row] = []
    for row, key in zip(rows, keys, strict=True):
        (drawn[recorded[key]] if key in recorded else new).append(row)
    if len(new) == len(rows) and set(recorded.values()) - {"train"}:
        raise InputError(
            f"{spec.data.train} has none of the texts that this task was made from. Put the file "
            f"back. {IF_MISREAD}"
        )
    if lost := sum(recorded[key] != "train" for key in recorded.keys() - keys):
        log.warning(
            "%d dev or test rows are no longer in %s. Its %d new rows are left unused, since they "
            "may be those rows reworded.",
            lost,
            spec.data.train,
            len(new),
        )
        return drawn
    if new and (group := spec.data.columns.group):
        held_out = {column_value(row, group) for row in drawn["dev"] + drawn["test"]} - {""}
        free = [row for row in new if column_value(row, group) not in held_out]
        if len(free) < len(new):
            log.warning(
                "%d new rows are left unused: their group is held out.", len(new) - len(free)
            )
        new = free
    drawn["train"] += new
    return drawn
