"""The true share of each label, from a labeller's counts and the errors seen in checked rows.

Every array has the labels on its last axis. Intervals are 95%. They join the Jeffreys intervals of
the rates that an estimate rests on by Zou and Donner's MOVER method, since a normal approximation
is too narrow where a rare label has only a handful of misses.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from promptopt.kinds.counts import Counts, ratio

YES, NO, FAILED = range(3)
"""The strata: the rows to which the labeller gave a label, did not give it, or gave no answer."""

_Z = 1.959964


class Shares(NamedTuple):
    """Each label's estimated share, with the ends of its 95% interval."""

    share: Counts
    low: Counts
    high: Counts


class Checked(NamedTuple):
    """Rows whose truth is known, by stratum."""

    rows: Counts
    true: Counts
    """Those that truly have the label."""


def from_sample(counts: Counts, sample: Checked) -> Shares:
    """Prediction-powered inference, from `counts` by stratum and a random sample of those rows.

    With predictions of yes or no, the power-tuned estimator (PPI++) is the true rate in each
    stratum, weighted by the stratum's size. In that form, failed rows are simply a third stratum.
    """
    total = counts.sum(axis=0)
    weights, rates = ratio(counts, total), _rate(sample.true, sample.rows)
    # Where a stratum has no checked row, its interval is all of 0 to 1, and this is its middle.
    guess = np.where(sample.rows > 0, rates.share, [[1.0], [0.0], [0.0]])
    answered = ratio((counts * guess)[:FAILED].sum(axis=0), counts[:FAILED].sum(axis=0))
    guess[FAILED] = np.where(sample.rows[FAILED] > 0, guess[FAILED], answered)
    share = (weights * guess).sum(axis=0)
    of_weights = _Z**2 * ratio((weights * (guess - share) ** 2).sum(axis=0), total)
    below, above = (
        np.sqrt(((weights * (end - guess)) ** 2).sum(axis=0) + of_weights) for end in rates[1:]
    )
    return Shares(share, (share - below).clip(0, 1), (share + above).clip(0, 1))


def from_error_rates(counts: Counts, checked: Checked) -> Shares:
    """Rogan and Gladen's correction, for `checked` rows that are no sample of those counted.

    It assumes that both have the same sensitivity and specificity. Where those rates cannot
    explain the count, or are no better than chance, the share is NaN.
    """
    seen = _rate(counts[YES], counts[:FAILED].sum(axis=0))
    hit, false_alarm = _error_rates(checked)

    def margin(share: Counts, side: int) -> Counts:
        """How far the count lies beyond what this share could give: above it, or below at -1."""
        own, other = (1, 2)[::side]
        spread = np.sqrt(
            (seen[own] - seen.share) ** 2
            + (share * (hit[other] - hit.share)) ** 2
            + ((1 - share) * (false_alarm[other] - false_alarm.share)) ** 2
        )
        expected = share * hit.share + (1 - share) * false_alarm.share
        return side * (seen.share - expected) - spread

    none, every = np.zeros_like(seen.share), np.ones_like(seen.share)
    low = _first(lambda share: margin(share, 1) <= 0, none, every)
    high = _first(lambda share: margin(share, -1) <= 0, every, none)
    skill = hit.share - false_alarm.share
    share = ratio(seen.share - false_alarm.share, skill).clip(0, 1)
    unknown = (skill <= 0) | (high <= low) | (counts[:FAILED].sum(axis=0) == 0)
    answered = Shares(
        np.where(unknown, np.nan, share), np.where(unknown, 0, low), np.where(unknown, 1, high)
    )
    return allowing_for(answered, ratio(counts[FAILED], counts.sum(axis=0)))


def allowing_for(shares: Shares, unknown: Counts | float) -> Shares:
    """Widened for a share of rows of which nothing is known: none or all may have the label."""
    return Shares(shares.share, shares.low * (1 - unknown), shares.high * (1 - unknown) + unknown)


def reweighted(sample: Checked, counts: Counts) -> Checked:
    """With each stratum at its share of the counted rows, as `from_sample` weights them.

    Groups that borrow the error rates of this sample then agree with the estimate for the whole.
    """
    scale = ratio(ratio(counts, counts.sum(axis=0)) * sample.rows.sum(axis=0), sample.rows)
    return Checked(sample.rows * scale, sample.true * scale)


def expected_sample(counts: Counts, checked: Checked, share: Counts) -> Checked:
    """What a sample of the counted rows would show, given these error rates and true shares."""
    weights, share = ratio(counts, counts.sum(axis=0)), np.nan_to_num(share, nan=0.5)
    hit = _error_rates(checked)[0].share
    true = np.stack([hit, 1 - hit, hit * 0]) * share * (1 - weights[FAILED])
    true[FAILED] = share * weights[FAILED]
    return Checked(weights, np.minimum(true, weights))


def rows_to_halve(counts: Counts, like: Checked, now: Shares) -> Counts:
    """The size of a sample like this one that would halve each interval. NaN if none would."""
    total = counts.sum(axis=0)
    weights = ratio(counts, total)
    rates = np.where(like.rows > 0, ratio(like.true, like.rows), 0.5)

    def halves(size: Counts) -> NDArray[np.bool]:
        _, low, high = from_sample(counts, Checked(size * weights, size * weights * rates))
        return np.asarray(high - low <= (now.high - now.low) / 2)

    size = np.exp(_first(lambda log: halves(np.exp(log)), np.zeros_like(total), np.log(total)))
    return np.where(halves(total), np.ceil(size), np.nan)


def _rate(part: Counts, whole: Counts) -> Shares:
    a, b = part + 0.5, whole - part + 0.5
    low = np.where(part > 0, betaincinv(a, b, 0.025), 0)
    return Shares(ratio(part, whole), low, np.where(part < whole, betaincinv(a, b, 0.975), 1))


def _error_rates(checked: Checked) -> tuple[Shares, Shares]:
    """Of answered rows, the share given the label: where it is true, and where it is not."""
    true, false = checked.true[:FAILED], (checked.rows - checked.true)[:FAILED]
    return _rate(true[YES], true.sum(axis=0)), _rate(false[YES], false.sum(axis=0))


def _first(holds: Callable[[Counts], NDArray[np.bool]], start: Counts, end: Counts) -> Counts:
    """By bisection, the point nearest `start` from which a condition holds up to `end`."""
    end = np.where(holds(start), start, end)
    for _ in range(24):
        met = holds(middle := (start + end) / 2)
        start, end = np.where(met, start, middle), np.where(met, middle, end)
    return end
