"""Where a candidate is accepted or rejected.

Candidates are compared with the current version on more and more rows, and the worse half drops out
each time. A winner must gain more than the best of so many would by luck, and not lose on dev.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, log2, sqrt
from statistics import NormalDist, fmean

from promptopt.errors import BudgetSpent
from promptopt.gate.chance import beats_chance
from promptopt.gate.evidence import FIRST_LOOK, Answers, Comparison, Gain

FALSE_WIN_RATE = 0.1
"""The chance that the best of all the candidates tried passes by luck alone."""
EARLY_WIN_Z = 1.0
"""In standard errors: how much more a win needs while most rows are still unasked."""
FUTILITY_Z = 1.64
"""A candidate stays in while the unasked rows give it one chance in twenty of passing."""
BEHIND_LEADER_Z = 2.0
"""In standard errors: a candidate so far behind the leader drops out at once."""
PRIOR_SD = 0.04
"""How far a change's true gain lies from what that kind of change usually gains."""
GAIN_PER_DOUBLED_COST = 0.002
"""The gain that is worth twice the cost of labelling. It settles ties for the cheaper prompt."""
TOLERANCE = 1e-9
UNMEASURED = Gain(0, 0, 0)


@dataclass(eq=False)
class Candidate:
    """A prompt in a race, and how it has fared."""

    answers: Answers
    expected: float = 0.0
    """What this kind of change usually gains. It ranks candidates while few rows are in."""
    default: bool = False
    """It has helped across corpora, so any gain at all will do."""
    cost: float = 1.0
    """Of labelling a row, in any unit."""
    gain: Gain = UNMEASURED
    won: bool = False
    why: str = ""
    """The reason for its verdict. It holds scores only, never a row's text."""


def required_z(tried: int, confidence: float | None = None) -> float:
    """The standard errors that a gain must exceed, once this many candidates have been tried."""
    return NormalDist().inv_cdf(max(1 - FALSE_WIN_RATE / max(tried, 1), confidence or 0))


def dev_veto(dev: Comparison) -> str | None:
    before, after = dev.before.score, dev.after.score
    if after >= before - TOLERANCE:
        return None
    return f"dev {dev.after.scorer.objective} fell from {before:.3f} to {after:.3f}"


def planned_rows(candidates: int, dev: int) -> int:
    """The most rows that a race's losers are asked, if it is settled by the end of dev."""
    rows, size = 0, FIRST_LOOK
    while candidates > 2 and size < dev:
        rows += candidates // 2 * size
        candidates, size = ceil(candidates / 2), 2 * size
    return rows + (candidates - 1) * dev


async def race(
    current: Answers,
    candidates: Sequence[Candidate],
    *,
    tried: int,
    confidence: float | None = None,
    on_look: Callable[[int, int], None] = lambda candidates, rows: None,
) -> Candidate | None:
    """The winner, if any. `tried` counts these candidates and all before them.

    If the budget ends first, the rows in hand may still show a winner. Otherwise that is raised.
    """
    judge = _Judge(current, required_z(tried, confidence), confidence)
    running = list(candidates)
    for size in current.evidence.looks():
        on_look(len(running), size)
        try:
            running = [each for each in running if await judge.stays_in(each, size)]
        except BudgetSpent:
            dev = len(current.evidence.dev)
            judged = [each for each in running if not each.why and each.gain.rows >= dev]
            if winner := await judge.winner(judged, last=True):
                _drop([each for each in running if each is not winner])
                return winner
            raise
        running = _better_half(running, fewest=2 if size < len(current.evidence.dev) else 1)
        if not running:
            return None
        if winner := await judge.winner(running, last=False):
            return winner
    return await judge.winner(running, last=True)


@dataclass(frozen=True)
class _Judge:
    """Holds each candidate to the bar that it must pass against the current version."""

    current: Answers
    z: float
    confidence: float | None

    async def stays_in(self, candidate: Candidate, size: int) -> bool:
        answers, dev = candidate.answers, self.current.evidence.dev
        rows = answers.shared_with(self.current)
        candidate.gain = gain = (await answers.compare(self.current, rows[:size])).gain()
        if gain.rows >= len(dev) and (veto := dev_veto(await answers.compare(self.current, dev))):
            candidate.why = f"{veto}; it gained {gain}"
            return False
        asked = gain.rows / len(rows)
        # `beats_chance` often fails on few rows, so a default faces it only once all are in.
        z = 0 if candidate.default and asked < 1 else await self._z(candidate)
        best_case = gain.value + FUTILITY_Z * gain.error * sqrt(1 - asked)
        if best_case > z * gain.error * sqrt(asked) + TOLERANCE:
            return True
        verdict = "could be luck" if gain.value > TOLERANCE else "did not help"
        candidate.why = f"it {verdict}: {gain}"
        return False

    async def winner(self, running: Sequence[Candidate], *, last: bool) -> Candidate | None:
        """The leader, once it has had all of dev and its gain is clear."""
        if not running or (len(running) > 1 and not last):
            return None
        leader, *others = _ranked(running)
        gain, rows = leader.gain, len(leader.answers.shared_with(self.current))
        if gain.rows < len(self.current.evidence.dev):
            return None
        z = await self._z(leader) + (0 if last else EARLY_WIN_Z * sqrt(1 - gain.rows / rows))
        if gain.value <= z * gain.error + TOLERANCE:
            return None
        leader.won, leader.why = True, f"it gained {gain}"
        _drop(others)
        return leader

    async def _z(self, candidate: Candidate) -> float:
        answers = candidate.answers
        if not candidate.default or not beats_chance(await answers.ask([*answers.known])):
            return self.z
        return NormalDist().inv_cdf(self.confidence or 0.5)


def _ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """By the gain that was measured, drawn towards the expected one while it is unsure."""
    trust = PRIOR_SD**2 / (PRIOR_SD**2 + fmean(each.gain.error**2 for each in candidates))

    def worth(each: Candidate) -> float:
        return (
            trust * each.gain.value
            + (1 - trust) * each.expected
            - GAIN_PER_DOUBLED_COST * log2(each.cost)
        )

    return sorted(candidates, key=worth, reverse=True)


def _better_half(candidates: Sequence[Candidate], fewest: int) -> list[Candidate]:
    if not candidates:
        return []
    best = max(each.gain.value for each in candidates)
    near = [
        each for each in candidates if best - each.gain.value <= BEHIND_LEADER_Z * each.gain.error
    ]
    kept = _ranked(near)[: max(fewest, ceil(len(candidates) / 2))]
    _drop([each for each in candidates if each not in kept])
    return kept


def _drop(candidates: Sequence[Candidate]) -> None:
    for each in candidates:
        each.why = each.why or f"another was better or as good for less; it gained {each.gain}"
