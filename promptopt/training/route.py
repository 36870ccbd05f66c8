"""Fits on dev which rows a route sends to its arbiter."""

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
    CurvePoint,
    Route,
    RouteFit,
    RouteSpec,
    blended,
    confidence_of,
    in_unknown_language,
)
from promptopt.stages.languages import language_column, language_of, script_of
from promptopt.stages.weights import Fit
from promptopt.training.context import Summary, Trainee, TrainingContext

STEPS = 12
"""Cutoffs tried for negative rows, and as many for positive ones."""
WIDE = 0.25
"""The least share of rows that the arbiter gets while its prompt is being improved."""
WEIGHTS = np.linspace(0, 1, 21)
RISK = 0.05
"""The accepted chance that recall is below `min_recall` after all."""
NEAR_CAP = 0.8


@dataclass(frozen=True)
class _DevPredictions:
    """The first stage's predictions for dev, as arrays to search for a band."""

    scorer: Scorer
    firsts: Sequence[Prediction]
    confidence: Counts
    """Infinite for a row that is never sent to the arbiter for its confidence."""
    positive: Marks
    unknown_language: Marks

    def cutoff(self, count: int, among: Marks | bool = True) -> float:
        """A confidence below which lie the `count` least confident rows, or fewer at a tie."""
        values = np.sort(self.confidence[np.isfinite(self.confidence) & among])
        if not count or not len(values):
            return 0.0
        if count >= len(values):
            return float(np.nextafter(values[-1], 2))
        return float(values[count - 1] + values[count]) / 2

    def sent(self, band: Band) -> Marks:
        return np.asarray(
            (self.confidence < np.where(self.positive, band[1], band[0])) | self.unknown_language
        )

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
    unknown_language = np.array([in_unknown_language(fit, r) for r in rows]) & [
        p.value is not None for p in firsts
    ]
    confidence = np.array([np.inf if p.value is None else confidence_of(p) for p in firsts])
    positive = np.array([p.value != trainee.kind.nothing for p in firsts])
    scorer = job.scorer(trainee, rows)
    dev = _DevPredictions(
        scorer, firsts, np.where(unknown_language, np.inf, confidence), positive, unknown_language
    )

    max_share = spec.max_share if spec.share is None else spec.share
    fit.wide = dev.cutoff(int(max(max_share, WIDE) * len(rows)))
    bands = _bands(dev, int(max_share * len(rows)))
    stage.fit = fit
    needed = np.array(
        [stage.sends_to_arbiter(*pair, job.context) for pair in zip(rows, firsts, strict=True)]
    )
    if spec.send == "blend":
        needed |= np.isfinite(dev.confidence)
    elif spec.send == "band":
        widest = (
            (dev.cutoff(int(max_share * len(rows))),) * 2
            if spec.share is not None
            else bands[-1][-1]
        )
        needed |= dev.sent((widest[0], widest[1]))
    job.on_status(f"asking the arbiter about {needed.sum():,} dev rows")
    said = iter(
        await stage.arbiter.predict(
            [rows[at] for at in np.flatnonzero(needed).tolist()], job.context
        )
    )
    verdicts = [next(said) if asked else first for asked, first in zip(needed, firsts, strict=True)]

    first_counts, arbiter_counts = dev.counts(firsts), dev.counts(verdicts)
    notes = []
    if spec.send == "blend":
        fit.weight = _best_weight(dev, verdicts)
        notes.append(f"The arbiter's weight in the blend is {fit.weight:g}.")
    elif spec.send == "band":
        fit.curve = _curve(dev, first_counts, arbiter_counts, max_share)
        if spec.share is None:
            fit.band = _best_band(spec, dev, bands, first_counts, arbiter_counts, notes)
        else:
            fit.band = (fit.curve[-1].below,) * 2
    elif scorer.score(arbiter_counts) < scorer.score(first_counts):
        fit.harmful = True
    job.keep(spec.name, Fit().holding(fit))
    return await _summary(job, stage, dev, notes)


def _bands(dev: _DevPredictions, most: int) -> list[list[Band]]:
    """A grid, with finer steps where few rows go to the arbiter."""
    counts = sorted({round(most * (step / STEPS) ** 1.5) for step in range(STEPS + 1)})
    lows, highs = (
        list(dict.fromkeys(dev.cutoff(count, side) for count in counts))
        for side in (~dev.positive, dev.positive)
    )
    return [[(low, high) for high in highs] for low in lows]


def _curve(
    dev: _DevPredictions, first_counts: Counts, arbiter_counts: Counts, max_share: float
) -> list[CurvePoint]:
    shares = {0, 0.02, 0.05, SHOWN_SHARE, 0.15, 0.2, 0.25, 0.5, 0.75, max_share}
    points = []
    for below in sorted(
        {dev.cutoff(int(share * len(first_counts))) for share in shares if share <= max_share}
    ):
        marks = dev.sent((below, below))
        score = dev.scorer.score(np.where(marks[:, None, None], arbiter_counts, first_counts))
        share = float((marks & ~dev.unknown_language).mean())
        points.append(CurvePoint(share=round(share, 4), below=below, score=round(score, 4)))
    return points


def _best_band(
    spec: RouteSpec,
    dev: _DevPredictions,
    bands: list[list[Band]],
    first_counts: Counts,
    arbiter_counts: Counts,
    notes: list[str],
) -> Band:
    marks = np.array([[dev.sent(band) for band in line] for line in bands])
    shares = (marks & ~dev.unknown_language).mean(axis=-1)
    allowed = shares <= spec.max_share
    if spec.min_recall:
        recall = Scorer(dev.scorer.kind, dev.scorer.rows, "recall")
        allowed = _meeting(
            spec.min_recall, GridSearch(recall, first_counts, arbiter_counts, marks), allowed, notes
        )
    options = GridSearch(dev.scorer, first_counts, arbiter_counts, marks, allowed, shares)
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


def _best_weight(dev: _DevPredictions, verdicts: Sequence[Prediction]) -> float:
    """The arbiter's weight that scores best on dev, or 0 if none beats the first stage."""
    kind, pairs = dev.scorer.kind, list(zip(dev.firsts, verdicts, strict=True))
    turned = [
        [weight > 0 and blended(kind, *pair, weight).value != pair[0].value for pair in pairs]
        for weight in WEIGHTS
    ]
    marks = np.array(turned) | dev.unknown_language
    options = GridSearch(
        dev.scorer, dev.counts(dev.firsts), dev.counts(verdicts), marks, cost=WEIGHTS
    )
    place = options.better_than(options.counts((0,)))
    return round(float(WEIGHTS[place]), 2) if place else 0.0


async def _summary(
    job: TrainingContext, stage: Route, dev: _DevPredictions, notes: list[str]
) -> Summary:
    rows, scorer = dev.scorer.rows, dev.scorer
    sent = [
        stage.sends_to_arbiter(*pair, job.context) for pair in zip(rows, dev.firsts, strict=True)
    ]
    share = float((sent & ~dev.unknown_language).mean())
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
