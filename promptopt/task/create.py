"""Drafts a task file and its splits from labelled files."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from promptopt.data.cells import canonical_label
from promptopt.data.columns import Columns, find_column
from promptopt.data.compound_gold import infer_gold_columns
from promptopt.data.data_file import DataFile, data_file, data_files
from promptopt.data.gold_check import refuse_misread_gold, warn_of_doubtful_gold
from promptopt.data.in_memory import RowsInMemory
from promptopt.data.notes import note_left_out
from promptopt.data.phrase_index import PhraseIndex, fragments
from promptopt.data.read import labels_of
from promptopt.data.readers.detect import uncompressed
from promptopt.data.rows import Row, spans_in
from promptopt.data.splits import make_splits
from promptopt.data.terminology.coded_mentions import infer_link_columns
from promptopt.data.terminology.read import read_dictionary
from promptopt.data.text import digest, words
from promptopt.errors import InputError
from promptopt.kinds.base import Kind
from promptopt.kinds.infer import infer_kind, infer_nesting, infer_style, kind_spec, link_fields
from promptopt.kinds.record.infer import stated_schema
from promptopt.kinds.spec import KINDS
from promptopt.program import yaml_files
from promptopt.task.dataset import SPLITS, Dataset, Splits, membership_file, read_files
from promptopt.task.options import Source, TaskOptions
from promptopt.task.pool import pool_path, refuse_blank_negatives, save_pool
from promptopt.task.recipe import drop_absent_context, recipe, set_in_stages
from promptopt.task.snapshot import Snapshot, splits_path, task_path
from promptopt.task.spec import FORMAT, DataSpec
from promptopt.task.workspace import stored_path
from promptopt.util.arguments import by_column, several
from promptopt.util.files import write_text

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"

WORDINGS = ("guideline", "prompt")
"""The options that give words for the first prompt, and not data."""

SHARE = 0.2
FEW_ROWS, SMALL_SHARE = 150, 0.3
"""Fewer labelled rows are cross-validated, with this share as dev and no test."""
ENOUGH_ROWS, ENOUGH_POSITIVES = 1000, 150
"""Every round pays to score dev, so a drawn split stops growing once it has both of these."""

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def task_files(root: Path, task: str, options: TaskOptions) -> dict[str, DataFile]:
    """The files that the options name, by role: train, dev, test, terms and `WORDINGS`."""
    if options.test is not None and options.no_test:
        raise InputError("Give --test or --no-test, not both.")
    files = {
        name: _as_file(source, rows_folder(root, task), name)
        for name in (*SPLITS, "terms")
        if (source := getattr(options, name)) is not None
    }
    if "train" in files:
        found = _splits_in(Path(files["train"]))
        files = {s: path for s, path in found.items() if s != "test" or not options.no_test} | files
        files["train"] = found.get("train", files["train"])
    for role in WORDINGS:
        if (given := getattr(options, role)) and "\n" not in str(given):
            files[role] = str(Path(given).expanduser())
    return data_files(files, options.input_format, options.encoding)


def draft_task(
    root: Path, task: str, options: TaskOptions, files: dict[str, DataFile], guideline: str
) -> tuple[Snapshot, Dataset, int]:
    """A snapshot that has no programs yet, its rows, and how many rows went to the pool."""
    own = {role: file for role, file in files.items() if role not in WORDINGS}
    data = DataSpec(
        **{role: stored_path(root, str(file)) for role, file in own.items()},
        input_format={role: f.input_format for role, f in own.items() if f.input_format} or None,
        encoding={role: f.encoding for role, f in own.items() if f.encoding} or None,
        accepted_only=True,
        columns=_columns(options, files),
    )
    labels = [canonical_label(label) for label in several(options.labels)]
    bare, pooled = None, 0
    if "train" in files:
        bare, pooled = save_pool(files["train"], data.columns, pool_path(root, task))
        data = data.model_copy(update={"partly_labelled": True}) if bare else data
    rows = read_files(root, data, labels, in_task=False)
    if bare:
        refuse_blank_negatives(rows["train"], bare, data.columns)
    labelled = [row for split in rows.values() for row in split if row.gold is not None]
    if not any(
        find_column(row.columns, "answer") for split in rows.values() for row in split[:100]
    ):
        data = data.model_copy(update={"accepted_only": None})  # It would only clutter the file.
    text_named = bool(options.text_column or options.tokens_column or options.mention_column)
    refuse_misread_gold(labelled, labels=labels, text_named=text_named)
    fields = _kind_fields(options, files, labelled, labels)
    kind = kind_spec(fields).build()
    _check_gold(kind, labelled)
    train = [kind.fit(row) for row in rows.get("train", ())]
    fields |= {"style": options.style} if options.style else infer_style(train)
    fields |= infer_nesting([*map(kind.fit, labelled)])
    kind_spec(fields)  # Or else a wrong style is blamed on a task file that does not exist yet.
    if options.kind not in (None, kind.name):
        raise InputError(f"The gold column makes this a {kind.name} task, not {options.kind}.")
    cross_validates = _cross_validates(options, rows)
    chosen = {
        "objective": options.objective or kind.default_metric,
        "cross_validate": cross_validates,
        "exclude": by_column(options.exclude),
        "local_only": options.local_only,
    }
    document = {
        "format": FORMAT,
        **fields,
        "data": data.model_dump(mode="json", exclude_none=True),
        "model": options.model or DEFAULT_MODEL,
        **{key: value for key, value in chosen.items() if value},
        "pipeline": recipe(options.recipe or kind.default_recipe).pipeline,
    }
    if data.train:
        drop_absent_context(document["pipeline"], rows["train"][0].columns)
    set_in_stages(document["pipeline"], options.settings)
    texts = {task_path(task): yaml_files.dump(document)}
    wanted = ("dev",) if options.no_test or cross_validates else ("dev", "test")
    missing = [split for split in wanted if split not in rows]
    if missing and data.train:
        shares = dict.fromkeys(missing, SMALL_SHARE if cross_validates else _share(kind, train))
        # A row that the guideline quotes, or that another file holds, cannot be held out anew.
        known = [*_quoted(guideline, train), *rows.get("dev", ()), *rows.get("test", ())]
        drawn = make_splits(train, shares, group=data.columns.group, seed=options.seed, keep=known)
        texts[splits_path(task)] = membership_file(train, drawn)
    snapshot = Snapshot(task, texts)
    return snapshot, Dataset.load(root, snapshot, rows), pooled


def _cross_validates(options: TaskOptions, rows: Splits) -> bool:
    if options.cross_validate and ("test" in rows or "train" not in rows):
        raise InputError("--cross-validate needs --train, and stands in for --test.")
    if options.cross_validate is None:
        return [*rows] == ["train"] and not options.no_test and len(rows["train"]) < FEW_ROWS
    return options.cross_validate


def positives(kind: Kind, rows: Sequence[Row]) -> int:
    """The rows that hold something to find."""
    return sum(row.gold is not None and row.gold != kind.nothing for row in rows)


def rows_folder(root: Path, task: str) -> Path:
    return root / "tasks" / f"{task}.rows"


def _splits_in(folder: Path) -> dict[str, str]:
    """The files or subfolders named train, dev and test, in a folder that holds a whole corpus."""
    found: dict[str, str] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        split = _SPLIT_NAMES.get(uncompressed(path).stem.casefold())
        # In a brat folder, test.txt is a document.
        if split and not path.with_suffix(".ann").exists():
            if split in found:
                raise InputError(
                    f"Either {found[split]} or {path} could be the {split} split. Name each "
                    "split's file, with --train, --dev and --test."
                )
            found[split] = str(path)
    return found if "train" in found else {}


def _as_file(source: Source, folder: Path, split: str) -> str:
    """Rows in memory are saved, since every later command reads them again."""
    if not isinstance(source, str | Path):
        records = RowsInMemory(source).source.records
        text = "".join(json.dumps(record.values, default=str) + "\n" for record in records)
        write_text(folder / ".gitignore", "*\n")
        write_text(path := folder / f"{split}-{digest(text)[:8]}.jsonl", text)
        return data_file(path, None, None)  # We wrote it, so the user's options do not apply.
    if not source:  # An unset shell variable.
        raise InputError(f"The name given for {split} is empty. Name a file.")
    return os.path.expanduser(source)  # noqa: PTH111 (a Path would respell hf:NAME)


def _columns(options: TaskOptions, files: dict[str, DataFile]) -> Columns:
    roles = "spans", "tokens", "tags", "mention", "code", "id", "group"
    given = Columns(**{role: getattr(options, f"{role}_column") for role in roles})
    if texts := [*dict.fromkeys(several(options.text_column or ()))]:
        given = given.model_copy(update={"text": texts[0], "more_text": tuple(texts[1:]) or None})
    if given.more_text and "terms" in files:
        raise InputError("A link task takes one --text-column: the text around its mentions.")
    label_columns = several(options.label_column or ())
    if "terms" in files:
        given = given.model_copy(update={"label": next(iter(label_columns), None)})
        if not (first := next((split for split in SPLITS if split in files), None)):
            return given.model_copy(update={"mention": given.mention or "mention"})
        return infer_link_columns(files[first], given, labelled=first != "test")
    if "train" not in files:
        raise InputError("Give labelled rows with --train, or a dictionary with --terms.")
    schema = stated_schema(options.schema)
    named = KINDS.get("record" if schema else options.kind or "")
    if given.mention or given.code or options.level or (named and named.needs_dictionary):
        raise InputError("A link task needs its dictionary. Name that with --terms.")
    if options.kind and options.kind not in KINDS:
        raise InputError(f"No kind {options.kind!r}. The kinds are: {', '.join(KINDS)}.")
    return infer_gold_columns(
        files["train"],
        given,
        label_columns,
        roles=named.gold_roles if named else (),
        labels=[*map(canonical_label, several(options.labels))],
        fields=list(schema.fields) if schema else (),
    )


def _kind_fields(
    options: TaskOptions, files: dict[str, DataFile], rows: list[Row], labels: list[str]
) -> dict[str, Any]:
    positive = None if options.positive is None else canonical_label(options.positive)
    if not options.terms:
        return infer_kind(rows, labels, positive, stated_schema(options.schema))
    if labels or positive or options.schema:
        raise InputError("With --terms, the dictionary gives the labels. Leave out the others.")
    return link_fields(read_dictionary(files["terms"]), options.level, rows)


def _check_gold(kind: Kind, rows: Sequence[Row]) -> None:
    """Warns of gold that no prompt could match, and notes what `--labels` leaves out."""
    fitted = [kind.fit(row) for row in rows]
    warn_of_doubtful_gold(fitted)
    dropped = (
        f"spans of the type {label!r}" if spans_in(row.gold) else f"the label {label!r}"
        for row, kept in zip(rows, fitted, strict=True)
        if len(labels_of(kept)) < len(labels_of(row))
        for label in labels_of(row)
        if label not in kind.labels
    )
    note_left_out("--labels", Counter(dropped))


def _quoted(guideline: str, rows: Sequence[Row]) -> list[Row]:
    """A row for each phrase that the guideline takes from the corpus, and short rows it holds."""
    if not (guideline_words := words(guideline)):
        return []
    corpus, text = PhraseIndex(rows), PhraseIndex([Row(guideline)])
    first = (
        corpus.first(guideline_words[start:stop]) for start, stop in fragments(guideline_words)
    )
    return [*filter(None, first), *(row for row in rows if text.first(words(row.text)))]


def _share(kind: Kind, rows: Sequence[Row]) -> float:
    wanted = max(ENOUGH_POSITIVES, 10 * len(kind.labels))
    return min(SHARE, max(ENOUGH_ROWS / len(rows), wanted / max(positives(kind, rows), 1)))
