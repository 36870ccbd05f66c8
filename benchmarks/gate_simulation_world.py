"""Simulated corpora, labellers and edits, for gate_simulation.py. No model is involved.

Each row poses up to three questions: whether a false alarm is avoided, and whether each gold
label or span is found. One is answered rightly if the labeller's skill on the row's topic, plus
a standard normal draw, is above zero, so the true score follows from the skills alone. Part of
that draw is the row's own difficulty, and part is the prompt's whim, which every edit stirs.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from promptopt.data.rows import Row, Span
from promptopt.kinds.base import Prediction
from promptopt.kinds.classify import Classify
from promptopt.kinds.spans.kind import Spans
from promptopt.scoring.scorer import Scorer

ROUNDS, EDITS_A_ROUND, TRAIN_SAMPLE = 8, 3, 96
TOPICS = 12
FIRST_RECALL, FIRST_PRECISION = 0.55, 0.5
WHIM = 0.4
"""The share of a draw's variance that depends on the prompt."""
NOISE = 0.2
"""The standard deviation that a noisy model adds on each call."""
NEAR_MISS = 0.4
"""A span missed by less than this is given with a wrong boundary."""
SECOND_SPAN = 0.4
MEMORISES = 0.3
"""How often a narrow edit also fixes one train row that it was written from, and no other."""
EDIT_MIX = {
    "weak": {"no-op": 0.65, "harmful": 0.22, "small": 0.10, "big": 0.03},
    "strong": {"no-op": 0.35, "harmful": 0.20, "small": 0.37, "big": 0.08},
}

TEXT = "a b c d e f"
GOLD, NEAR = (Span(0, 1, "x"), Span(4, 5, "x")), (Span(0, 3, "x"), Span(4, 7, "x"))
FALSE = Span(10, 11, "x")
MISSED, NEARLY, RIGHT = range(3)
NORMAL = NormalDist()
cdf = np.vectorize(NORMAL.cdf)


@dataclass(frozen=True)
class Setting:
    kind: str
    positives: float
    rows: int
    """In dev, and as many in test."""
    noisy: bool
    proposer: str


@dataclass(frozen=True)
class Labeller:
    skill: np.ndarray
    """By topic: at avoiding false alarms, and at finding gold."""
    whim: np.ndarray
    memorised: int | None = None


@dataclass(frozen=True)
class Edit:
    nature: str
    shift: np.ndarray
    stir: float
    whim: np.ndarray
    topics: np.ndarray
    """Empty for a general edit."""
    memorises: bool

    def apply(self, labeller: Labeller, memorised: int | None = None) -> Labeller:
        whim = np.sqrt(1 - self.stir) * labeller.whim + np.sqrt(self.stir) * self.whim
        return Labeller(labeller.skill + self.shift, whim, memorised)


class RememberingScorer(Scorer):
    """All rows have one text, so each pair of gold and answer need be counted only once."""

    def __init__(self, kind, rows, known):
        super().__init__(kind, rows)
        self._known = known

    def row_counts(self, index, value):
        key = self.rows[index].gold, value
        if key not in self._known:
            self._known[key] = super().row_counts(index, value)
        return self._known[key]


class World:
    """One seed's rows and edits, which every policy meets alike."""

    def __init__(self, setting: Setting, seed: list[int]) -> None:
        self.setting, self.spans = setting, setting.kind == "spans"
        random, size = np.random.default_rng(seed), setting.rows
        held_out = random.random(2 * size) < setting.positives
        positive = np.concatenate([held_out, np.arange(ROUNDS * TRAIN_SAMPLE) % 2 == 0])
        second = self.spans & (random.random(len(positive)) < SECOND_SPAN)
        self.golds = positive * (1 + second)
        self.topic = random.integers(TOPICS, size=len(positive))
        own, shared = random.normal(size=(len(positive), 3)), random.normal(size=(len(positive), 1))
        self._ease = (own + shared) / np.sqrt(2)
        rows = [Row(TEXT, self._gold(n), {"at": at}) for at, n in enumerate(self.golds.tolist())]
        kind = Spans(["x"], indexed=False) if self.spans else Classify(["no", "yes"], "yes", {})
        known: dict = {}
        cuts = [0, size, *range(2 * size, len(rows) + 1, TRAIN_SAMPLE)]
        self.dev, self.test, *self.train = (
            RememberingScorer(kind, rows[start:stop], known) for start, stop in pairwise(cuts)
        )
        self.weights = [setting.positives, 1 - setting.positives] * (TRAIN_SAMPLE // 2)
        self._gold_a_row = setting.positives * (1 + SECOND_SPAN * self.spans)
        self.first = Labeller(self._first_skill(random), random.normal(size=own.shape))
        self.rounds = [[self._edit(random) for _ in range(EDITS_A_ROUND)] for _ in range(ROUNDS)]

    def _gold(self, count: int):
        return GOLD[:count] if self.spans else ("no", "yes")[count]

    def _first_skill(self, random) -> np.ndarray:
        alarms = self._gold_a_row * FIRST_RECALL * (1 / FIRST_PRECISION - 1)
        level = [NORMAL.inv_cdf(1 - alarms), NORMAL.inv_cdf(FIRST_RECALL)]
        return level + random.normal(0, 0.3, size=(TOPICS, 2))

    def _edit(self, random) -> Edit:
        mix = EDIT_MIX[self.setting.proposer]
        nature = str(random.choice(list(mix), p=list(mix.values())))
        narrow = nature != "big" and random.random() < 0.7
        topics = random.choice(TOPICS, size=2 if narrow else 0, replace=False)
        where, side = topics if narrow else slice(None), random.integers(2)
        shift, strength = np.zeros((TOPICS, 2)), random.uniform(0.5, 1.5)
        if nature == "big":
            shift += 0.6 * strength * random.dirichlet([1, 1])
        elif nature != "no-op":
            # A rule helps one side and costs the other; a harmful one overreaches.
            helps, costs = (0.8, 0.1) if nature == "small" else (0.2, 0.8)
            size = strength if narrow else strength / 6
            shift[where, side], shift[where, 1 - side] = helps * size, -costs * size
        stir = random.uniform(0.3, 0.8) if nature == "big" else random.uniform(0.01, 0.15)
        whim = random.normal(size=self._ease.shape)
        return Edit(nature, shift, stir, whim, topics, narrow and random.random() < MEMORISES)

    def answers(self, labeller: Labeller, rows, random) -> list[Prediction]:
        at = np.array([row.columns["at"] for row in rows])
        lead = labeller.skill[self.topic[at]][:, [0, 1, 1]]
        lead = lead + np.sqrt(1 - WHIM) * self._ease[at] + np.sqrt(WHIM) * labeller.whim[at]
        if self.setting.noisy:
            lead += random.normal(0, NOISE, size=lead.shape)
        if labeller.memorised is not None:
            lead[at == labeller.memorised] = 1
        outcomes = (lead > 0).astype(int) + (lead > -NEAR_MISS)
        pairs = zip(self.golds[at].tolist(), outcomes.tolist(), strict=True)
        return [_prediction(self.spans, golds, *outcome) for golds, outcome in pairs]

    def true_score(self, labeller: Labeller) -> float:
        """F1 on endlessly many fresh rows."""
        spread = np.hypot(1, NOISE * self.setting.noisy)
        quiet, found = cdf(labeller.skill / spread).mean(axis=0)
        given, exposed = found, 1 - self.setting.positives
        if self.spans:
            given, exposed = cdf((labeller.skill[:, 1] + NEAR_MISS) / spread).mean(), 1
        gold = self._gold_a_row
        return float(2 * gold * found / (gold + gold * given + exposed * (1 - quiet)))


@cache
def _prediction(spans: bool, golds: int, alarm: int, *finds: int) -> Prediction:
    if not spans:
        return Prediction("yes" if (finds[0] == RIGHT if golds else alarm != RIGHT) else "no")
    found = [(GOLD if f == RIGHT else NEAR)[i] for i, f in enumerate(finds[:golds]) if f != MISSED]
    return Prediction((*found, *[FALSE] * (alarm != RIGHT)))
