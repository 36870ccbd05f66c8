"""The rows that every method gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from promptopt.data.columns import infer_columns
from promptopt.data.read import read_rows
from promptopt.data.rows import Row
from promptopt.data.text import digest, duplicate_key
from promptopt.errors import InputError
from promptopt.kinds.base import Kind
from promptopt.kinds.infer import infer_kind, kind_spec
from promptopt.kinds.spec import KindSpec

SPLITS = ("train", "dev", "test")


@dataclass(frozen=True)
class Corpus:
    spec: KindSpec
    splits: dict[str, list[Row]]

    @property
    def kind(self) -> Kind:
        return self.spec.build()

    @property
    def fingerprint(self) -> str:
        return digest(repr([[(r.text, r.gold) for r in self.splits[name]] for name in SPLITS]))


def load(
    folder: Path,
    sizes: Sequence[int] | None = None,
    positives: float | None = None,
    spare: Path | None = None,
) -> Corpus:
    """The draws have fixed seeds, and `spare` changes neither train nor dev."""
    files = {name: _read(_file(folder, name)) for name in SPLITS}
    spec = kind_spec(infer_kind(files["train"]))
    kind = spec.build()
    files["train"] = _without(files["train"], files["dev"], files["test"])
    size = dict(zip(SPLITS, sizes, strict=True)) if sizes else {}
    splits = {name: _draw(kind, files[name], size.get(name), positives, name) for name in SPLITS}
    if spare:
        unused = _without(_read(spare), splits["train"], files["dev"], files["test"])
        splits["test"] = _draw(kind, unused, len(splits["test"]), positives, "spare")
    return Corpus(spec, splits)


def _file(folder: Path, split: str) -> Path:
    found = list(folder.glob(f"{split}.*"))
    if len(found) != 1:
        raise InputError(f"{folder} must hold exactly one file named {split}.*")
    return found[0]


def _read(path: Path) -> list[Row]:
    return list(read_rows(path, infer_columns(path)))


def _without(rows: list[Row], *others: list[Row]) -> list[Row]:
    taken = {duplicate_key(row.text) for other in others for row in other}
    return [row for row in rows if duplicate_key(row.text) not in taken]


def _draw(
    kind: Kind, rows: list[Row], size: int | None, share: float | None, name: str
) -> list[Row]:
    rows, random = [kind.fit(row) for row in rows], Random(name)
    if share is None:
        return rows if size is None else _sample(rows, size, random, f"{name} rows")
    positive = [row for row in rows if row.gold != kind.nothing]
    negative = [row for row in rows if row.gold == kind.nothing]
    size = size or int(len(negative) / (1 - share))
    wanted = max(round(size * share), 1)
    drawn = _sample(positive, wanted, random, f"positive {name} rows")
    drawn += _sample(negative, size - wanted, random, f"negative {name} rows")
    random.shuffle(drawn)
    return drawn


def _sample(rows: list[Row], count: int, random: Random, what: str) -> list[Row]:
    if count > len(rows):
        raise InputError(f"{count} {what} are needed, and there are {len(rows)}. Lower --sizes.")
    return random.sample(rows, count)
