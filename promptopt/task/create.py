"""Drafts a task file and its splits from labelled files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from promptopt.data.cells import canonical_label
from promptopt.data.coded import infer_link_columns
from promptopt.data.columns import Columns, infer_columns
from promptopt.data.corpus import Corpus, fragments
from promptopt.data.readers.terms import read_dictionary
from promptopt.data.rows import Row
from promptopt.data.splits import make_splits
from promptopt.data.text import duplicate_key, words
from promptopt.errors import InputError
from promptopt.kinds.base import Kind
from promptopt.kinds.spec import GOLD_ROLES, infer_kind, kind_spec, link_fields
from promptopt.program import yaml_files
from promptopt.task.dataset import SPLITS, Dataset, membership_file, read_files
from promptopt.task.recipe import drop_absent_context, recipe, set_in_stages
from promptopt.task.snapshot import Snapshot, splits_path, task_path
from promptopt.task.spec import FORMAT, DataSpec
from promptopt.task.workspace import stored_path

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"

SHARE = 0.2
ENOUGH_ROWS, ENOUGH_POSITIVES = 1000, 150
"""Each row drawn for dev is paid for again and again, so a draw stops once it has both."""


@dataclass(frozen=True)
class TaskOptions:
    """Whatever is left unset is inferred."""

    train: str | None = None
    dev: str | None = None
    test: str | None = None
    no_test: bool = False
    terms: str | None = None
    """A dictionary, which makes this a link task."""
    level: str | None = None
    kind: str | None = None
    columns: Columns = field(default_factory=Columns)
    labels: Sequence[str] = ()
    positive: str | None = None
    style: str | None = None
    guideline: Path | None = None
    recipe: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Changes to the recipe, by `STAGE.KEY`."""
    model: str | None = None
    objective: str | None = None
    exclude: Mapping[str, Sequence[str]] = field(default_factory=dict)
    local_only: bool = False
    seed: int = 0


def draft_task(
    root: Path, task: str, options: TaskOptions, guideline: str
) -> tuple[Snapshot, Dataset]:
    """A snapshot that has no programs yet, and its rows."""
    if options.test and options.no_test:
        raise InputError("Give --test or --no-test, not both.")
    named = ((name, getattr(options, name)) for name in (*SPLITS, "terms"))
    sources = {name: stored_path(root, path) for name, path in named if path}
    data = DataSpec(**sources, columns=_columns(options))
    labels = [canonical_label(label) for label in options.labels]
    rows = read_files(root, data, labels)
    fields = _kind_fields(options, [row for split in rows.values() for row in split], labels)
    fields |= {"style": options.style} if options.style else {}
    kind = kind_spec(fields).build()
    if options.kind not in (None, kind.name):
        raise InputError(f"The gold column makes this a {kind.name} task, not {options.kind}.")
    chosen = {
        "objective": options.objective or kind.default_metric,
        "exclude": {column: list(values) for column, values in options.exclude.items()},
        "local_only": options.local_only,
    }
    document = {
        "format": FORMAT,
        **fields,
        "data": data.model_dump(exclude_none=True),
        "model": options.model or DEFAULT_MODEL,
        **{key: value for key, value in chosen.items() if value},
        "pipeline": recipe(options.recipe or kind.default_recipe).pipeline,
    }
    if options.train:
        drop_absent_context(document["pipeline"], rows["train"][0].columns)
    set_in_stages(document["pipeline"], options.settings)
    texts = {task_path(task): yaml_files.dump(document)}
    missing = [
        s for s in ("dev", "test") if s not in rows and not (s == "test" and options.no_test)
    ]
    if missing and options.train:
        train = [kind.fit(row) for row in rows["train"]]
        shares = dict.fromkeys(missing, _share(kind, train))
        # A row that the guideline quotes, or that another file holds, cannot be held out anew.
        known = [*_quoted(guideline, train), *rows.get("dev", ()), *rows.get("test", ())]
        keep = {duplicate_key(row.text) for row in known}
        drawn = make_splits(train, shares, group=data.columns.group, seed=options.seed, keep=keep)
        texts[splits_path(task)] = membership_file(train, drawn)
    snapshot = Snapshot(task, texts)
    return snapshot, Dataset.load(root, snapshot, rows)


def positives(kind: Kind, rows: Sequence[Row]) -> int:
    """The rows that hold something to find."""
    return sum(row.gold is not None and row.gold != kind.nothing for row in rows)


def _columns(options: TaskOptions) -> Columns:
    if options.terms:
        first = options.train or options.dev or options.test
        if first is None:
            return Columns(**{"mention": "mention"} | options.columns.model_dump(exclude_none=True))
        return infer_link_columns(first, options.columns, labelled=first != options.test)
    if not options.train:
        raise InputError("Give labelled rows with --train, or a dictionary with --terms.")
    if options.columns.mention or options.columns.code or options.level or options.kind == "link":
        raise InputError("A link task needs its dictionary. Name that with --terms.")
    if options.kind is None:
        return infer_columns(options.train, options.columns)
    if options.kind not in GOLD_ROLES:
        raise InputError(f"No kind {options.kind!r}. The kinds are: {', '.join(GOLD_ROLES)}.")
    return infer_columns(options.train, options.columns, gold_roles=GOLD_ROLES[options.kind])


def _kind_fields(options: TaskOptions, rows: list[Row], labels: list[str]) -> dict[str, Any]:
    if not options.terms:
        return infer_kind(rows, labels, options.positive and canonical_label(options.positive))
    if labels or options.positive:
        raise InputError("With --terms, the dictionary gives the labels. Leave out the others.")
    return link_fields(read_dictionary(Path(options.terms).expanduser()), options.level, rows)


def _quoted(guideline: str, rows: Sequence[Row]) -> list[Row]:
    """A row for each phrase that the guideline takes from the corpus, and short rows it holds."""
    if not (said := words(guideline)):
        return []
    corpus, text = Corpus(rows), Corpus([Row(guideline)])
    first = (corpus.first(said[start:stop]) for start, stop in fragments(said))
    return [*filter(None, first), *(row for row in rows if text.first(words(row.text)))]


def _share(kind: Kind, rows: Sequence[Row]) -> float:
    wanted = max(ENOUGH_POSITIVES, 10 * len(kind.labels))
    return min(SHARE, max(ENOUGH_ROWS / len(rows), wanted / max(positives(kind, rows), 1)))
