"""`merge`: a sheet's answers become gold. The user's own files are never rewritten."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from promptopt.data.columns import column_value, find_column
from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.rows import Row
from promptopt.data.text import duplicate_key
from promptopt.errors import InputError
from promptopt.history.compare import score_key
from promptopt.history.repository import Repository
from promptopt.kinds.base import Kind
from promptopt.program.render import MissingRows
from promptopt.results import CorrectedRow, MergeResult
from promptopt.review.answers import SheetAnswer, SheetAnswers, read_answers
from promptopt.review.files import originals
from promptopt.review.sample import checked_sample
from promptopt.session import Session
from promptopt.task.dataset import SPLITS, Dataset
from promptopt.task.merges import GoldChange, Merge, Merges, gold_hash
from promptopt.task.pipeline import Pipeline


def merge(session: Session, sheet: str | Path, into: str) -> MergeResult:
    if into not in SPLITS:
        raise InputError(f"Unknown split {into!r}. Choose from {', '.join(SPLITS)}.")
    spec, dataset = session.spec, session.dataset
    kind, (known, draws) = spec.build(), originals(session.workspace, session.task)
    answers = read_answers(sheet, kind, spec.data.columns, known)
    ignore_sheet(sheet)
    if into != "train" and any(map(_was_chosen, answers.given)):
        raise InputError(
            f"{sheet} holds rows that were chosen for being hard, which would bias the {into} "
            "score. They can join train only. `review --random` draws rows that can join any split."
        )
    if into != "train" and any(row.gold is None for row in dataset.splits[into]):
        raise InputError(f"The {into} file has no labels, so labelled rows cannot join it.")
    if into != "train":
        held = {duplicate_key(row.text) for row in dataset.splits[into]}
        checked_sample(sheet, answers.given, held, draws)
    merges = Merges.read(session.workspace.root, session.task)
    plan = _Plan(kind, dataset, answers, into, merges.once_in_train)
    for answer in _agreed(kind, answers, plan):
        plan.place(answer)
    if plan.changes:
        created = datetime.now(UTC).isoformat(timespec="seconds")
        made = Merge(sheet=Path(sheet).name, created=created, changes=plan.changes)
        made.latest_version = _latest_version(session)
        _save(session, merges, [*merges.merges, made])
    return {
        "task": session.task,
        "sheet": str(sheet),
        "undone": False,
        "added": sum(change.replaces is None for change in plan.changes),
        "changed": len(plan.corrections),
        "unchanged": plan.unchanged,
        "skipped": len(answers.skipped),
        "into": into,
        "corrections": plan.corrections,
        "skipped_rows": answers.skipped,
        "older_scores": _older_scores(session, merges),
    }


def undo(session: Session) -> MergeResult:
    """Takes back the latest merge."""
    merges = Merges.read(session.workspace.root, session.task)
    if not merges.merges:
        raise InputError(f"Nothing has been merged into {session.task!r}.")
    *earlier, last = merges.merges
    added = [change for change in last.changes if change.replaces is None]
    _require_unused(session, added)
    if last.latest_version != _latest_version(session):
        merges.once_in_train += last.into_train
    _save(session, merges, earlier)
    return {
        "task": session.task,
        "sheet": last.sheet,
        "undone": True,
        "added": len(added),
        "changed": len({change.where for change in last.changes if change.replaces}),
        "unchanged": 0,
        "skipped": 0,
        "into": added[0].split if added else "train",
        "corrections": [],
        "skipped_rows": [],
        "older_scores": _older_scores(session, merges),
    }


def _latest_version(session: Session) -> int:
    return latest.number if (latest := session.history.latest) else 0


def _require_unused(session: Session, added: Sequence[GoldChange]) -> None:
    """A prompt that refers to a row cannot be rendered without it."""
    gone, missing = {(change.where, change.text) for change in added}, False
    with suppress(InputError):  # Undoing may be the way to mend a task that does not load.
        now = session.dataset
        splits = {
            name: [row for row in rows if (row.where, row.text) not in gone]
            for name, rows in now.splits.items()
        }
        session.pipeline(session.working)
        try:
            Pipeline.over(session.working, Dataset(now.spec, splits, now.root))
        except MissingRows:
            missing = True
    if missing:
        raise InputError(
            "The prompt refers to rows that this merge added. First remove those items, or go "
            f"back to a version from before it with `promptopt restore {session.task}@vN`."
        )


def ignore_sheet(sheet: str | Path) -> None:
    """Git ignores the sheet that `review` wrote, but it may come back under another name."""
    if Path(sheet).is_file() and (repository := Repository.around(Path(sheet))):
        repository.ignore(Path(sheet))


def _save(session: Session, merges: Merges, now: list[Merge]) -> None:
    merges.scored_on = dict.fromkeys(_score_keys(session), merges.state) | merges.scored_on
    merges.merges = now
    merges.write(session.workspace.root, session.task)


def _score_keys(session: Session) -> Iterator[str]:
    return (score_key(v, score) for v in session.history.versions for score in v.scores)


def _older_scores(session: Session, merges: Merges) -> int:
    return len(merges.older_scores.intersection(_score_keys(session)))


def _was_chosen(answer: SheetAnswer) -> bool:
    return answer.id is not None and answer.id.purpose != "random"


def _agreed(kind: Kind, answers: SheetAnswers, plan: _Plan) -> Iterator[SheetAnswer]:
    """One answer for each text. Copies of a text that were answered differently are skipped."""
    copies: dict[str, list[SheetAnswer]] = defaultdict(list)
    for answer in answers.given:
        copies[duplicate_key(answer.row.text)].append(answer)
    for first, *others in copies.values():
        if all(
            _shown(kind, a.row).casefold() == _shown(kind, first.row).casefold() for a in others
        ):
            plan.unchanged += len(others)
            yield first
        else:
            for answer in (first, *others):
                answers.skip(answer.row.where, "a copy of its text has another answer")


def _shown(kind: Kind, row: Row) -> str:
    return "; ".join(kind.cells(row, row.gold or ()).values())


def _copies(texts: Sequence[str], others: Sequence[tuple[str, str]]) -> dict[str, str]:
    """For each text that nearly duplicates one of the named `others`, that one's name."""
    keys = near_duplicate_keys([*texts, *(text for _, text in others)])
    names = {key: name for key, (name, _) in zip(keys[len(texts) :], others, strict=True)}
    return {text: names[key] for text, key in zip(texts, keys, strict=False) if key in names}


class _Plan:
    """What each answer would add or correct."""

    def __init__(
        self,
        kind: Kind,
        dataset: Dataset,
        answers: SheetAnswers,
        into: str,
        once_in_train: Sequence[GoldChange],
    ) -> None:
        self._kind, self._answers, self._into = kind, answers, into
        self.changes: list[GoldChange] = []
        self.corrections: list[CorrectedRow] = []
        self.unchanged = 0
        self._twins: dict[str, list[tuple[str, Row]]] = defaultdict(list)
        self._splits_of_group: dict[str, set[str]] = defaultdict(set)
        self._group = dataset.spec.data.columns.group
        self._names: dict[str, None] = {}
        for split, rows in dataset.splits.items():
            for row in rows:
                self._twins[duplicate_key(row.text)].append((split, row))
                self._names.update(dict.fromkeys(row.columns))
                if self._group and find_column(row.columns, self._group):
                    self._splits_of_group[column_value(row, self._group)].add(split)
        others = [
            (f"a {split} row", row.text)
            for split, rows in dataset.splits.items()
            for row in rows
            if split != into
        ]
        if into != "train":
            others += [("a row that was once in train", change.text) for change in once_in_train]
        self._copies = _copies([answer.row.text for answer in answers.given], others)

    def place(self, answer: SheetAnswer) -> None:
        try:
            if twins := self._twins.get(duplicate_key(answer.row.text)):
                self._correct(answer, twins)
            else:
                self._add(answer)
        except InputError as fault:
            self._answers.skip(answer.row.where, str(fault))

    def _add(self, answer: SheetAnswer) -> None:
        # Scores and prompts may name any column of the task's data, so the row needs them all.
        own = answer.row.columns
        absent = {name: "" for name in self._names if not find_column(own, name)}
        row = replace(answer.row, columns={**own, **absent})
        group = column_value(row, self._group) if self._group else ""
        if group and (others := self._splits_of_group[group] - {self._into}):
            raise InputError(f"its group is in {min(others)}")
        if original := self._copies.get(row.text):
            raise InputError(f"it is a copy, or nearly so, of {original}")
        change = self._change(self._into, row, answer)
        change.columns, change.tokens = dict(row.columns), row.given_tokens
        self.changes.append(change)

    def _correct(self, answer: SheetAnswer, twins: Sequence[tuple[str, Row]]) -> None:
        """Correcting held-out rows only where the labeller disagrees would flatter it."""
        kind, cells = self._kind, self._kind.cells(answer.row, answer.row.gold or ())
        if _was_chosen(answer):
            held_out, twins = twins[-1][0], [twin for twin in twins if twin[0] == "train"]
            if not twins:
                raise InputError(f"it is a {held_out} row, and hard rows join train only")
        if any(row.gold is None for _, row in twins):
            raise InputError("it is a row of the unlabelled test file")
        changes, shown = [], []
        for split, old in twins:
            new = replace(old, gold=kind.read_cells(cells, replace(old, where=answer.row.where)))
            if _shown(kind, new) != _shown(kind, old):
                changes.append(self._change(split, new, answer, gold_hash(old.gold)))
                shown.append((split, _shown(kind, old), _shown(kind, new)))
        self.changes += changes
        self.unchanged += not changes
        for split, before, after in shown[:1]:
            self.corrections.append(
                {"where": answer.row.where, "split": split, "before": before, "after": after}
            )

    def _change(
        self, split: str, row: Row, answer: SheetAnswer, replaces: str | None = None
    ) -> GoldChange:
        return GoldChange(
            split=split,
            text=row.text,
            gold=self._kind.dump(row.gold or ()),
            replaces=replaces,
            where=answer.row.where,
            drawn_from="" if _was_chosen(answer) else answer.drawn_from,
        )
