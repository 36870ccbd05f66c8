"""`prevalence`: how common each label is, corrected for the labeller's errors."""

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from promptopt.commands.merge import ignore_sheet
from promptopt.data.text import duplicate_key
from promptopt.errors import InputError
from promptopt.history.version import Version
from promptopt.kinds.counts import Counts
from promptopt.labelling.counting import Counted, Grouping, Tally
from promptopt.labelling.labelled import LabelledFile
from promptopt.models import Usage
from promptopt.results import Estimate, Estimates, PrevalenceResult
from promptopt.review.answers import UNANSWERED, SheetAnswer, read_answers
from promptopt.review.files import originals
from promptopt.review.sample import Sample, checked_sample
from promptopt.scoring import prevalence as estimators
from promptopt.scoring.prevalence import FAILED, NO, YES, Checked, Shares
from promptopt.session import Session, holds_train
from promptopt.stages.base import PredictContext
from promptopt.task.dataset import CROSS_VALIDATED
from promptopt.task.merges import Merges
from promptopt.util.files import write_text

log = logging.getLogger(__name__)

FORMAT = 1
MAX_GROUPS = 1000
OWN_SAMPLE_FROM = 50
"""A group with fewer checked rows borrows the error rates of the whole sample."""

_DRAW_A_SAMPLE = "`promptopt review TASK LABELLED --random` draws a sample to check."
_EITHER_WAY = (
    " The interval does not assume so: it allows for none or all of them having the label."
)


class _Pair(NamedTuple):
    """The labels that the labeller gave one row, None if it failed, and those that are true."""

    said: frozenset[str] | None
    true: frozenset[str]


@dataclass
class _Part:
    """The whole file, or one group of its rows."""

    tally: Tally[str] = field(default_factory=Tally)
    sample: list[_Pair] = field(default_factory=list)


class _FileRow(NamedTuple):
    """A row of the labelled file: the labels that it was given, and the parts that count it."""

    said: frozenset[str] | None
    parts: list[_Part]


async def prevalence(
    session: Session,
    source: str | Path,
    version: Version | None,
    sheets: Sequence[str | Path],
    by: Sequence[str],
) -> PrevalenceResult:
    file = LabelledFile(source, session.spec)
    file.require_predictions()
    grouping = Grouping(by, file.head, source, dates_by="month")
    assumptions: list[str] = []
    made = file.provenance if file.provenance.get("task") == session.task else {}
    if version and made.get("version") not in (None, version.number):
        raise InputError(
            f"{source} was labelled by v{made['version']}, not {version.name}. Name the task alone."
        )
    answers, samples = _answers(session, file, sheets, assumptions)
    whole, groups = _count(file, grouping, answers)
    _require_drawn_from_all(file, samples)
    passed_over = sum(sample.passed_over for sample in samples.values())
    unanswered = passed_over / max(1, passed_over + len(whole.sample))
    number = version.number if version else made.get("version")
    if sheets:
        _require_unlearnt(session, file, answers)
        basis, truth, usage = "checked", whole.sample, Usage()
    else:
        version = version or _version_that_labelled(session, file, assumptions)
        number, model = version.number, made.get("model")
        basis, truth, usage = await _held_out(session, file, version, model, assumptions)
    counted = whole.tally.counted()
    seen = counted.found + Counter(label for pair in whole.sample for label in pair.true)
    labels = list(file.kind.known_categories) or sorted(seen, key=lambda name: (-seen[name], name))
    rates = _checked(truth, labels)
    if sheets:
        rates = estimators.reweighted(rates, _strata(counted, labels))
    dated = any(grouping.periods.values())
    order = sorted(groups, key=lambda key: (0 if dated else -len(groups[key].tally), key))
    result: PrevalenceResult = {
        "task": session.task,
        "labelled": str(source),
        "version": number,
        "basis": basis,
        "basis_rows": len(truth),
        **_estimates(whole, labels, rates, unanswered, is_whole=True),
        "by": grouping.periods,
        "groups": [
            {
                "values": dict(zip(grouping.periods, key, strict=True)),
                **_estimates(groups[key], labels, rates, unanswered, is_whole=False),
            }
            for key in order
        ],
        "assumptions": assumptions,
        "usage": usage.as_dict(),
    }
    assumptions += _caveats(result)
    made_on = f"{datetime.now(UTC):%Y-%m-%d}"
    write_text(saved_path(session), json.dumps({"format": FORMAT, "made": made_on, **result}))
    return result


def saved_path(session: Session) -> Path:
    """The latest result, which the report draws."""
    return session.workspace.runs / "prevalence" / f"{session.task}.json"


def _answers(
    session: Session, file: LabelledFile, sheets: Sequence[str | Path], assumptions: list[str]
) -> tuple[list[SheetAnswer], dict[str, Sample]]:
    """With how each sheet's rows were chosen, where that is on record."""
    known, draws = originals(session.workspace, session.task)
    read = [read_answers(sheet, file.kind, file.columns, known) for sheet in sheets]
    given, samples = [answer for answers in read for answer in answers.given], {}
    answered = {duplicate_key(answer.row.text) for answer in given}
    for sheet, answers in zip(sheets, read, strict=True):
        ignore_sheet(sheet)
        if any(answer.id and answer.id.purpose != "random" for answer in answers.given):
            raise InputError(
                f"{sheet} holds rows that were chosen for being hard, which would bias the "
                f"estimate. {_DRAW_A_SAMPLE}"
            )
        # To drop these would drop rows of some labels more than others.
        if faults := [row for row in answers.skipped if row["reason"] != UNANSWERED]:
            listed = "".join(f"\n  {row['where']}: {row['reason']}" for row in faults[:10])
            raise InputError(f"{len(faults):,} answers cannot be read. Correct them:{listed}")
        if not answers.given:
            raise InputError(f"{sheet}: no row is filled in.")
        if sample := checked_sample(sheet, answers.given, answered, draws):
            samples[str(sheet)] = sample
        if blank := sample.passed_over if sample else len(answers.skipped):
            assumptions.append(
                f"The {blank:,} rows passed over in {Path(sheet).name} are like those that were "
                "filled in." + _EITHER_WAY * bool(sample)
            )
        if not all(answer.id for answer in answers.given):
            assumptions.append(f"The rows of {Path(sheet).name} were drawn at random.")
    return given, samples


def _require_drawn_from_all(file: LabelledFile, samples: Mapping[str, Sample]) -> None:
    for sheet, sample in samples.items():
        if sample.file_rows < file.rows:
            raise InputError(
                f"{sheet} was drawn from {sample.file_rows:,} rows, so it is no sample of the "
                f"{file.rows:,} in {file.source}. {_DRAW_A_SAMPLE}"
            )


def _count(
    file: LabelledFile, grouping: Grouping, answers: Sequence[SheetAnswer]
) -> tuple[_Part, dict[tuple[str, ...], _Part]]:
    """One pass, which also finds each checked row's place and prediction in the file."""
    whole, groups = _Part(), defaultdict[tuple[str, ...], _Part](_Part)
    places: dict[str, dict[int, _FileRow]] = {duplicate_key(a.row.text): {} for a in answers}
    for number, row, value in file:
        said = None if value is None else file.kind.categories(value)
        parts = [whole, *(groups[key] for key in grouping.of(row.columns, row.where))]
        if len(groups) > MAX_GROUPS:
            raise InputError(f"--by makes over {MAX_GROUPS:,} groups. Name a coarser column.")
        for part in parts:
            part.tally.add(said)
        if places and (key := duplicate_key(row.text)) in places:
            places[key][number] = _FileRow(said, parts)
    if file.empty:
        log.info("Left out %d rows that have no text.", file.empty)
    if not whole.tally.counted().answered:
        raise InputError(f"{file.source}: no row has a prediction.")
    for answer, place in _matched(file, answers, places):
        for part in place.parts:
            part.sample.append(_Pair(place.said, file.kind.categories(answer.row.gold or ())))
    return whole, groups


def _matched(
    file: LabelledFile, answers: Sequence[SheetAnswer], places: dict[str, dict[int, _FileRow]]
) -> Iterable[tuple[SheetAnswer, _FileRow]]:
    """Each row of the file counts once, though it may be on two sheets."""
    taken: dict[int, tuple[SheetAnswer, _FileRow]] = {}
    for answer in answers:
        if not (copies := places[duplicate_key(answer.row.text)]):
            raise InputError(
                f"{answer.row.where}: this row is not in {file.source}, so the sheet is no sample "
                f"of it. {_DRAW_A_SAMPLE}"
            )
        own = [answer.id.number] if answer.id and answer.id.number in copies else []
        number = next(iter(own or (n for n in copies if n not in taken)), min(copies))
        earlier, _ = taken.setdefault(number, (answer, copies[number]))
        if len({file.kind.categories(a.row.gold or ()) for a in (earlier, answer)}) > 1:
            raise InputError(f"{earlier.row.where} and {answer.row.where} disagree about one row.")
    return taken.values()


def _require_unlearnt(session: Session, file: LabelledFile, answers: Sequence[SheetAnswer]) -> None:
    """A labeller that has learnt the sample looks better on it than on the other rows."""
    texts = {answer.row.text for answer in answers}
    merges = Merges.read(session.workspace.root, session.task)
    in_train = [*merges.once_in_train, *(c for merge in merges.merges for c in merge.into_train)]
    learnt = (change for change in in_train if change.text in texts)
    if any(change.drawn_from not in ("", file.fingerprint) for change in learnt):
        raise InputError(
            f"The checked rows were merged into train, and {file.source} has been labelled anew, "
            "so they may hide the labeller's errors. Use the file that they were drawn from, or "
            "draw another sample with `promptopt review --random --seed N`."
        )


def _version_that_labelled(session: Session, file: LabelledFile, assumptions: list[str]) -> Version:
    made = file.provenance
    if made and made.get("task") != session.task:
        raise InputError(
            f"{file.source} was not labelled by {session.task!r} alone, so that task's error rates "
            f"do not apply. Give --checked. {_DRAW_A_SAMPLE}"
        )
    version = session.history.find(f"v{made['version']}" if made else None)
    if not made:
        assumptions.append(f"The rows were labelled by {version.name}, the latest version.")
    return version


async def _held_out(
    session: Session,
    file: LabelledFile,
    version: Version,
    model: str | None,
    assumptions: list[str],
) -> tuple[str, list[_Pair], Usage]:
    """The version's answers on test, which are in the cache if it has been scored there."""
    snapshot = session.history.snapshot(version)
    pipeline = session.pipeline(snapshot)
    if pipeline.kind.output(None).keys() != file.kind.output(None).keys():
        raise InputError(f"A chain has no test split of its own. Give --checked. {_DRAW_A_SAMPLE}")
    split = session.dataset.headline_split
    if model and (named := session.settings.get("model", model)) != model:
        assumptions.append(f"{named} errs as {model} does, which labelled the rows.")
    model = session.settings.get("model") or model or session.model(snapshot, version)
    rows = session.rows(split, pipeline)
    async with session.models() as models:
        context = PredictContext(models, model, on_train=holds_train(split))
        evaluation = await session.evaluate(pipeline, rows, context)
    session.record_scoring(split, snapshot, model)
    name = "cross-validated" if split == CROSS_VALIDATED else split
    assumptions.append(
        f"The labeller misses labels, and gives false ones, at the same rates in "
        f"{Path(file.source).name} as in the {len(rows):,} {name} rows."
        + " Those rows guided the prompt, so their rates are optimistic."
        * (split != "test")
    )
    found = pipeline.kind.categories
    pairs = [
        _Pair(None if prediction.value is None else found(prediction.value), found(row.gold or ()))
        for row, prediction in zip(rows, evaluation.predictions, strict=True)
    ]
    return split, pairs, models.usage


def _strata(counted: Counted[str], labels: Sequence[str]) -> Counts:
    counts = np.full((3, len(labels)), float(counted.failed))
    counts[YES] = [counted.found[label] for label in labels]
    counts[NO] = counted.answered - counts[YES]
    return counts


def _checked(pairs: Sequence[_Pair], labels: Sequence[str]) -> Checked:
    said, places = Tally[str](), {label: at for at, label in enumerate(labels)}
    true = np.zeros((3, len(labels)))
    for pair in pairs:
        said.add(pair.said)
        for label in pair.true & places.keys():
            stratum = FAILED if pair.said is None else YES if label in pair.said else NO
            true[stratum, places[label]] += 1
    return Checked(_strata(said.counted(), labels), true)


def _estimates(
    part: _Part, labels: Sequence[str], rates: Checked, unanswered: float, *, is_whole: bool
) -> Estimates:
    counted = part.tally.counted()
    counts, rows = _strata(counted, labels), counted.answered + counted.failed
    sampled = len(part.sample) >= (1 if is_whole else min(OWN_SAMPLE_FROM, rows))
    if sampled:
        sample = _checked(part.sample, labels)
        shares = estimators.from_sample(counts, sample)
    else:
        shares = estimators.from_error_rates(counts, rates)
        sample = estimators.expected_sample(counts, rates, shares.share)
    needed = estimators.rows_to_halve(counts, sample, shares) if is_whole else None
    shares = estimators.allowing_for(shares, unanswered)
    return {
        "rows": rows,
        "failed": counted.failed,
        "checked": len(part.sample),
        "method": "sample" if sampled else "error rates",
        "estimates": [
            _estimate(label, counted, shares, at, None if needed is None else needed[at], part)
            for at, label in enumerate(labels)
        ],
    }


def _estimate(
    label: str, counted: Counted[str], shares: Shares, at: int, needed: float | None, part: _Part
) -> Estimate:
    share, low, high = (float(values[at]) for values in shares)
    more = None if needed is None or math.isnan(needed) else max(1, int(needed) - len(part.sample))
    return {
        "label": label,
        "count": counted.found[label],
        "raw": counted.found[label] / counted.answered if counted.answered else None,
        "share": None if math.isnan(share) else share,
        "interval": (low, high),
        "more_rows": more,
    }


def _caveats(result: PrevalenceResult) -> Iterable[str]:
    borrowing = sum(group["method"] == "error rates" for group in result["groups"])
    if result["method"] == "sample" and borrowing:
        yield (
            f"In the {borrowing:,} groups with under {OWN_SAMPLE_FROM} checked rows, the labeller "
            "errs at the rates of the whole sample."
        )
    elif borrowing:
        yield "Those rates are the same in every group."
    parts = [result] if result["method"] == "error rates" else result["groups"]
    if failed := sum(part["failed"] for part in parts if part["method"] == "error rates"):
        where = " in those groups" * (result["method"] == "sample")
        yield f"The {failed:,} failed rows{where} are like the others.{_EITHER_WAY}"
