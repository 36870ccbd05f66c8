"""How often the intervals of `prevalence` hold the true share, and the checked rows that they save.

A labeller labels a corpus's test split. Each draw resamples those rows into a pool with a chosen
share of positives, a checked sample of that pool, and a test split that keeps train's share. The
draws go to the estimators all at once, and one also goes through `Task.prevalence`.
"""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import promptopt
from benchmarks.checking.corpora import Corpus, Labeller, adverse_events, banking, gold
from promptopt.scoring.prevalence import Checked, Shares, from_error_rates, from_sample

DRAWS, POOL, CHECKED, TEST = 1000, 20_000, 300, 300
WANTED_F1 = 0.85
TRUE, SAID = np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0])
"""The four kinds of row, of which a draw counts each."""


def strata(cells: np.ndarray) -> Checked:
    hit, missed, false, rest = cells.T.astype(float)
    return Checked(
        np.stack([hit + false, missed + rest, 0 * hit]), np.stack([hit, missed, 0 * hit])
    )


def coverage(found: Shares, share: float) -> str:
    return f"{np.mean((found.low <= share) & (share <= found.high)):.1%}"


def by_hand(share: float, width: float, dice: np.random.Generator) -> int:
    """The sample whose own interval is as narrow, on average."""
    for rows in range(CHECKED // 2, 20 * CHECKED, 5):
        true = dice.binomial(rows, share, DRAWS)
        sample = strata(np.stack([0 * true, true, 0 * true, rows - true], axis=1))
        _, low, high = from_sample(sample.rows * POOL / rows, sample)
        if np.mean(high - low) <= width:
            break
    return rows


def through_the_api(corpus: Corpus, pool: np.ndarray, sample: np.ndarray) -> list[float]:
    rows = [[{"text": f"{at} {n}"} for n in range(size)] for at, size in enumerate(pool)]
    labelled = [row | {"predicted_label": SAID[at]} for at in range(4) for row in rows[at]]
    checked = [row | {"label": TRUE[at]} for at in range(4) for row in rows[at][: sample[at]]]
    with TemporaryDirectory() as folder:
        task = promptopt.init("t", workspace=folder, train=corpus["dev"])
        found = task.prevalence(labelled, checked=checked)["estimates"][1]
    return [found["share"], *found["interval"]]


def ppi_python(pools: np.ndarray, samples: np.ndarray) -> Shares | None:
    try:
        from ppi_py import ppi_mean_ci
    except ImportError:
        return None
    ends = [
        ppi_mean_ci(*(np.repeat(1.0 * x, n) for x, n in parts), alpha=0.05)
        for pool, sample in zip(pools, samples, strict=True)
        for parts in [((TRUE, sample), (SAID, sample), (SAID, pool - sample))]
    ]
    low, high = np.array(ends)[..., 0].T
    return Shares((low + high) / 2, low, high)


def measure(name: str, corpus: Corpus) -> None:
    labeller, dice = Labeller(corpus), np.random.default_rng(0)
    for size in range(100, len(corpus["train"]) + 100, 100):  # Or else all of train.
        labeller.fit(range(min(size, len(corpus["train"]))))
        if labeller.f1("dev") >= WANTED_F1:
            break
    true, said = gold(corpus["test"]), labeller.chances("test") > 0.5
    hit, false_alarm = said[true == 1].mean(), said[true == 0].mean()

    def kinds(share: float) -> list[float]:
        rest = 1 - share
        return [share * hit, share * (1 - hit), rest * false_alarm, rest * (1 - false_alarm)]

    usual = gold(corpus["train"]).mean()
    for share in (usual / 2, usual, usual * 2):
        samples = dice.multinomial(CHECKED, kinds(share), DRAWS)
        pools = samples + dice.multinomial(POOL - CHECKED, kinds(share), DRAWS)
        counts = strata(pools).rows
        found = from_sample(counts, strata(samples))
        unchecked = from_error_rates(counts, strata(dice.multinomial(TEST, kinds(usual), DRAWS)))
        if share == usual:
            assert np.allclose(through_the_api(corpus, pools[0], samples[0]), np.array(found)[:, 0])
        raw, width = counts[0].mean() / POOL, np.mean(found.high - found.low)
        peer = ppi_python(pools, samples)
        beside = peer and f"{coverage(peer, share)}, {np.abs(peer.share - found.share).mean():.2%}"
        print(
            f"| {name} | {2 * share * hit / (share + raw):.2f} | {share:.1%} | {raw:.1%} | "
            f"{coverage(found, share)} | {coverage(unchecked, share)} | ±{width / 2:.1%} | "
            f"{CHECKED / by_hand(share, width, dice):.2f} | {beside or 'not installed'} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    logging.disable(logging.WARNING)
    print(
        "| corpus | F1 | true share | raw count | covered, checked | covered, test rates | width | "
        "rows, against by hand | ppi-python: covered, mean gap |"
    )
    measure("Banking77, transfers", banking(data, "transfer"))
    measure("PsyTAR", adverse_events(data, "en"))
    measure("RuDReC", adverse_events(data, "ru"))


if __name__ == "__main__":
    main()
