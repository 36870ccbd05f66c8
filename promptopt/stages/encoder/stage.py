"""The stage that labels with a fine-tuned encoder."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise

import numpy as np

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.kinds.base import Kind, Prediction, SupportsThreshold
from promptopt.kinds.counts import Counts
from promptopt.stages.base import BuildContext, Findings, PredictContext, Stage, Variant
from promptopt.stages.encoder.pool import POOLED, SharedClassifier, shared_classifier
from promptopt.stages.encoder.spec import EncoderFit, EncoderSpec
from promptopt.stages.encoder.windows import post_windows
from promptopt.stages.held_out import is_held_out
from promptopt.stages.languages import language_of

WEIGHTS = "model"
_BINS = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)


class Encoder(Stage):
    """Labels each row from an encoder's probabilities for its windows."""

    width = 2 * POOLED

    def __init__(
        self, spec: EncoderSpec, kind: Kind, parts: BuildContext, category_prompts: list[Stage]
    ) -> None:
        if not isinstance(kind, SupportsThreshold):
            raise InputError(f"An encoder picks a class, so it cannot do a {kind.name} task.")
        if kind.nothing is None and (spec.categories or spec.sampling == "downsample"):
            key = "categories" if spec.categories else "sampling: downsample"
            raise InputError(f"`{key}` needs a task with one positive and one negative class.")
        self.spec, self.kind, self.name, self.inner = spec, kind, spec.name, category_prompts
        self.can_abstain = spec.categories is not None
        self._parts, self._record = parts, parts.fitted.get(spec.name)
        fit = self._record.read(EncoderFit, spec.name) if self._record else None
        current = fit and fit.settings == spec.fitting and {*fit.labels} == {*kind.labels}
        self.fit = fit if current else None
        self.optional_columns = [fit.language] if fit and fit.language and fit.by_language else []

    def unseen(self, rows: Sequence[Row]) -> list[Row]:
        share = 0 if self._record and self._record.final else self.spec.hold_out
        return [row for row in rows if is_held_out(row, share, self._parts.group)]

    def require_trained(self, model: str) -> None:
        if not self.fit:
            raise self.untrained()

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        if not self.fit:
            raise self.untrained()
        posts = [windows_of(self.spec, row) for row in rows]
        texts = [text for post in posts for text in post]
        found = await self._classifier.probabilities(texts) if texts else np.zeros((0, 0))
        return decide(self.spec, self.kind, self.fit, rows, posts, found)

    def variants(self) -> Iterator[Variant]:
        if self.spec.categories:
            for side in ("positive", "negative"):
                yield Variant(f"{self.name} only, ambiguous as {side}", self._with(ambiguous=side))
            yield Variant(f"{self.name} only, ambiguous left out", self, lambda p: not p.doubtful)
        other = "without" if self.spec.windows else "with"
        yield Variant(f"{self.name} {other} windows", self._with(windows=not self.spec.windows))

    def findings(self, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
        return spread(self.kind, rows, predictions)

    @cached_property
    def _classifier(self) -> SharedClassifier:
        assert self._record
        folder = self._parts.weights.path(self._record.weights.get(WEIGHTS, WEIGHTS))
        return shared_classifier(folder.resolve(), self.spec.max_tokens)

    def _with(self, **settings: object) -> Encoder:
        changed = copy(self)
        changed.spec = self.spec.model_copy(update=settings)
        return changed


def windows_of(spec: EncoderSpec, row: Row) -> list[str]:
    if not row.text.strip():
        return []
    return post_windows(row.text) if spec.windows else [row.text]


def decide(
    spec: EncoderSpec,
    kind: Kind,
    fit: EncoderFit,
    rows: Sequence[Row],
    posts: Sequence[Sequence[str]],
    found: Counts,
) -> list[Prediction]:
    """`found` has a line of probabilities for each window of each post."""
    ends = np.cumsum([0, *map(len, posts)])
    predictions = []
    for row, (start, end) in zip(rows, pairwise(ends), strict=True):
        if start == end:
            predictions.append(Prediction(None, "the text is empty", stage=spec.name))
        elif not np.isfinite(windows := found[start:end]).all():
            predictions.append(Prediction(None, "the encoder gave no number", stage=spec.name))
        elif kind.nothing is None:
            predictions.append(_most_confident(spec, fit, windows))
        else:
            threshold = fit.by_language.get(language_of(row, fit.language), fit.threshold)
            predictions.append(_thresholded(spec, fit, windows, threshold))
    return predictions


def _most_confident(spec: EncoderSpec, fit: EncoderFit, windows: Counts) -> Prediction:
    chances = dict(zip(fit.labels, windows[windows.max(axis=1).argmax()].tolist(), strict=True))
    label = max(chances, key=chances.__getitem__)
    return Prediction(label, confidence=chances[label], probabilities=chances, stage=spec.name)


def _thresholded(
    spec: EncoderSpec, fit: EncoderFit, windows: Counts, threshold: float
) -> Prediction:
    """The outputs are negative, positive and perhaps ambiguous.

    The odds are scaled to put the threshold at one half, so that probabilities from different
    languages and encoders can be set against one band.
    """
    positive_outputs = windows[:, 1:] if spec.ambiguous == "positive" else windows[:, 1:2]
    raw = min(float(positive_outputs.sum(axis=1).max()), 1.0)
    chance = raw * (1 - threshold) / (raw * (1 - threshold) + (1 - raw) * threshold)
    best_outputs, (negative, positive) = windows.argmax(axis=1), fit.labels
    return Prediction(
        positive if chance >= 0.5 else negative,
        confidence=max(chance, 1 - chance),
        probabilities={negative: 1 - chance, positive: chance},
        doubtful=2 in best_outputs and 1 not in best_outputs,
        stage=spec.name,
    )


def spread(kind: Kind, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
    """Rows and errors by probability. If few are in the middle, routing them gains little."""
    assert isinstance(kind, SupportsThreshold)
    measure = "confidence" if kind.nothing is None else "probability"
    chances = [p.confidence if kind.nothing is None else kind.chance(p) for p in predictions]
    lines = []
    for low, high in pairwise(_BINS):
        inside = [
            row.gold != prediction.value
            for row, prediction, chance in zip(rows, predictions, chances, strict=True)
            if chance is not None and (low <= chance < high or chance == high == 1)
        ]
        lines.append({measure: f"{low:g} to {high:g}", "rows": len(inside), "wrong": sum(inside)})
    return {"spread": lines}
