"""Fits on dev which rows a route hands to its arbiter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from promptopt.kinds.base import Prediction
from promptopt.kinds.counts import Counts
from promptopt.scoring.grid_search import GridSearch, Marks
from promptopt.scoring.scorer import Scorer
from promptopt.stages.compose.route import (
    SHOWN_SHARE,
    Band,
    Point,
    Route,
    RouteFit,
    RouteSpec,
    blended,
    is_foreign,
    sureness,
)
from promptopt.stages.languages import language_column, language_of, script_of
from promptopt.stages.weights import Fit
from promptopt.training.context import Summary, Trainee, TrainingContext

STEPS = 12
"""On each side of the band."""
WIDE = 0.25
WEIGHTS = np.linspace(0, 1, 21)
RISK = 0.05
NEAR_CAP = 0.8


@dataclass(frozen=True)
class _Dev:
    """What both stages say of dev, as far as the arbiter has been asked."""

    scorer: Scorer
    firsts: Sequence[Prediction]
    sure: Counts
    """Infinite for a row that is never handed on by its confidence."""
    positive: Marks
    foreign: Marks

    def bar(self, count: int, among: Marks | bool = True) -> float:
        """A confidence below which lie the `count` least sure of these rows, or fewer at a tie."""
        values = np.sort(self.sure[np.isfinite(self.sure) & among])
        if not count or not len(values):
            return 0.0
        if count >= len(values):
            return float(np.nextafter(values[-1], 2))
        return float(values[count - 1] + values[count]) / 2

    def marks(self, band: Band) -> Marks:
        return np.asarray((self.sure < np.where(self.positive, band[1], band[0])) | self.foreign)

    def counts(self, predictions: Sequence[Prediction]) -> Counts:
        return self.scorer.counts([prediction.value for prediction in predictions])


async def train(job: TrainingContext, trainee: Trainee[RouteSpec]) -> Summary | None:
    spec, rows = trainee.spec, trainee.dev
    if job.options.final:
        return None
    stage = job.pipeline.stages[spec.name]
    assert isinstance(stage, Route)
    column = language_column(trainee.train, spec.language)
    fit = RouteFit(
        settings=spec.training,
        language=column,
        languages=sorted({language_of(row, column) for row in trainee.train} - {""}),
        scripts=sorted({script_of(row) for row in trainee.train} - {""}),
    )
    firsts = await stage.first.predict(rows, job.context)
    foreign = np.array([is_foreign(fit, r) for r in rows]) & [p.value is not None for p in firsts]
    sure = np.array([np.inf if p.value is None else sureness(p) for p in firsts])
    positive = np.array([p.value != trainee.kind.nothing for p in firsts])
    scorer = job.scorer(trainee, rows)
    dev = _Dev(scorer, firsts, np.where(foreign, np.inf, sure), positive, foreign)

    reach = spec.max_share if spec.share is None else spec.share
    fit.wide = dev.bar(int(max(reach, WIDE) * len(rows)))
    bands = _bands(dev, int(reach * len(rows)))
    stage.fit = fit
    needed = np.array(
        [stage.hands_on(*pair, job.context) for pair in zip(rows, firsts, strict=True)]
    )
    if spec.send == "blend":
        needed |= np.isfinite(dev.sure)
    elif spec.send == "band":
        widest = (dev.bar(int(reach * len(rows))),) * 2 if spec.share is not None else bands[-1][-1]
        needed |= dev.marks((widest[0], widest[1]))
    job.on_status(f"asking the arbiter about {needed.sum():,} dev rows")
    said = iter(
        await stage.arbiter.predict(
            [rows[at] for at in np.flatnonzero(needed).tolist()], job.context
        )
    )
    verdicts = [next(said) if asked else first for asked, first in zip(needed, firsts, strict=True)]

    off, on = dev.counts(firsts), dev.counts(verdicts)
    notes = []
    if spec.send == "blend":
        fit.weight = _best_weight(dev, verdicts)
        notes.append(f"The arbiter's weight in the blend is {fit.weight:g}.")
    elif spec.send == "band":
        fit.curve = _curve(dev, off, on, reach)
        if spec.share is None:
            fit.band = _best_band(spec, dev, bands, off, on, notes)
        else:
            fit.band = (fit.curve[-1].below,) * 2
    job.keep(spec.name, Fit().holding(fit))
    return await _summary(job, stage, dev, notes)


def _bands(dev: _Dev, most: int) -> list[list[Band]]:
    """A grid, with finer steps where few rows are handed on."""
    counts = sorted({round(most * (step / STEPS) ** 1.5) for step in range(STEPS + 1)})
    lows, highs = (
        list(dict.fromkeys(dev.bar(count, side) for count in counts))
        for side in (~dev.positive, dev.positive)
    )
    return [[(low, high) for high in highs] for low in lows]


def _curve(dev: _Dev, off: Counts, on: Counts, reach: float) -> list[Point]:
    shares = {0, 0.02, 0.05, SHOWN_SHARE, 0.15, 0.2, 0.25, 0.5, 0.75, reach}
    points = []
    for below in sorted({dev.bar(int(share * len(off))) for share in shares if share <= reach}):
        marks = dev.marks((below, below))
        score = dev.scorer.score(np.where(marks[:, None, None], on, off))
        share = float((marks & ~dev.foreign).mean())
        points.append(Point(share=round(share, 4), below=below, score=round(score, 4)))
    return points


def _best_band(
    spec: RouteSpec, dev: _Dev, bands: list[list[Band]], off: Counts, on: Counts, notes: list[str]
) -> Band:
    marks = np.array([[dev.marks(band) for band in line] for line in bands])
    shares = (marks & ~dev.foreign).mean(axis=-1)
    allowed = shares <= spec.max_share
    if spec.min_recall:
        recall = Scorer(dev.scorer.kind, dev.scorer.rows, "recall")
        allowed = _meeting(spec.min_recall, GridSearch(recall, off, on, marks), allowed, notes)
    options = GridSearch(dev.scorer, off, on, marks, allowed, shares)
    place = options.better_than(options.counts((0, 0))) if allowed[0, 0] else options.best()
    return bands[place[0]][place[1]] if place else (0, 0)


def _meeting(floor: float, recalls: GridSearch, allowed: Marks, notes: list[str]) -> Marks:
    """The bands whose recall is at least the floor by a Clopper-Pearson bound, or else the best."""
    from scipy.stats import beta

    kind, rows = recalls.scorer.kind, recalls.scorer.rows
    positives = sum(row.gold != kind.nothing for row in rows)
    found = np.round(recalls.scores() * positives)
    bounds = np.nan_to_num(beta.ppf(RISK, found, positives - found + 1))
    if (meets := allowed & (bounds >= floor)).any():
        notes.append(f"Recall is at least {floor:g} with 95% confidence, on rows like dev's.")
        return np.asarray(meets)
    needed = math.ceil(math.log(RISK) / math.log(floor))
    cause = "no band within `max_share` reaches it"
    if positives < needed:
        cause = f"dev has too few positives: {positives:,}, and it takes at least {needed:,}"
    best = bounds[allowed].max()
    notes.append(
        f"A recall of {floor:g} cannot be promised, as {cause}. This band has the highest bound, "
        f"{best:.3f}."
    )
    return np.asarray(allowed & (bounds == best))


def _best_weight(dev: _Dev, verdicts: Sequence[Prediction]) -> float:
    """Between two stages' labels, a blend's is the arbiter's from some weight on."""
    kind, pairs = dev.scorer.kind, list(zip(dev.firsts, verdicts, strict=True))
    turned = [
        [weight > 0 and blended(kind, *pair, weight).value != pair[0].value for pair in pairs]
        for weight in WEIGHTS
    ]
    marks = np.array(turned) | dev.foreign
    options = GridSearch(
        dev.scorer, dev.counts(dev.firsts), dev.counts(verdicts), marks, cost=WEIGHTS
    )
    place = options.better_than(options.counts((0,)))
    return round(float(WEIGHTS[place]), 2) if place else 0.0


async def _summary(job: TrainingContext, stage: Route, dev: _Dev, notes: list[str]) -> Summary:
    rows, scorer = dev.scorer.rows, dev.scorer
    sent = [stage.hands_on(*pair, job.context) for pair in zip(rows, dev.firsts, strict=True)]
    share = float((sent & ~dev.foreign).mean())
    alone = scorer.score(dev.counts(dev.firsts))
    routed = scorer.score(dev.counts(await stage.predict(rows, job.context)))
    if share:
        verdict = "" if routed > alone else " It does not help."
        notes.append(
            f"The arbiter gets {share:.1%} of dev, and takes {scorer.objective} from {alone:.3f} "
            f"to {routed:.3f}.{verdict}"
        )
        fitted = stage.spec.send == "band" and stage.spec.share is None
        if fitted and share / stage.spec.max_share > NEAR_CAP and stage.spec.max_share < 1:
            notes.append("That is near `max_share`. `ablate` shows what the LLM alone would score.")
    elif stage.spec.send == "band" and stage.fit and not stage.fit.curve[-1].share:
        notes.append("Its share leaves the arbiter no dev row, so no row is routed to it.")
    else:
        notes.append("The arbiter does not help on dev, so no row is routed to it.")
    notes.append("Rows in a language or script that train lacks always go to it, outside the cap.")
    return {"notes": notes, "llm_share": share, "first_alone": alone, "routed": routed}
