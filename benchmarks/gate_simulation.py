"""A seeded simulation of whole runs through the real screen, dev gate and test interval.

python benchmarks/gate_simulation.py            # the defaults, setting by setting
python benchmarks/gate_simulation.py --choose   # rival policies, on other seeds
python benchmarks/gate_simulation.py --margin   # against a full pass with the same noise margin
"""

import argparse
import asyncio
from collections import Counter
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from gate_simulation_world import Edit, Labeller, Setting, World

from promptopt.gate import dev
from promptopt.gate.noise import noise_margin
from promptopt.gate.screen import screen
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer

SETTINGS = [
    Setting("classes", 0.02, 1000, False, "weak"),
    Setting("classes", 0.02, 500, True, "strong"),
    Setting("classes", 0.05, 300, False, "strong"),
    Setting("classes", 0.05, 1000, True, "weak"),
    Setting("classes", 0.10, 60, True, "strong"),
    Setting("classes", 0.10, 200, False, "weak"),
    Setting("classes", 0.20, 60, False, "weak"),
    Setting("spans", 0.02, 1000, False, "strong"),
    Setting("spans", 0.05, 200, True, "weak"),
    Setting("spans", 0.10, 500, True, "strong"),
    Setting("spans", 0.20, 60, False, "strong"),
    Setting("spans", 0.20, 200, False, "weak"),
]
CHOOSING_SEEDS, REPORTING_SEEDS = range(25), range(1000, 1080)


@dataclass(frozen=True)
class Policy:
    screen: bool = True
    hasty: bool = True
    margin: bool = True
    confidence: float | None = None
    hope: float = dev.HOPE


DEFAULT = Policy()
EXACT = Policy(screen=False, hasty=False, margin=False)
"""Decides as a full pass does, so it also gives the full-pass gate's true gain."""
REPORTED = {
    "Exact stop": EXACT,
    "No screen": replace(DEFAULT, screen=False),
    "No noise margin": replace(DEFAULT, margin=False),
    "Default": DEFAULT,
}
RIVALS = {
    **REPORTED,
    "Not hasty": replace(DEFAULT, hasty=False),
    "Hastier": replace(DEFAULT, hope=dev.HOPE / 2),
    "Confidence 0.8": replace(DEFAULT, confidence=0.8),
}


class Run:
    def __init__(self, world: World, policy: Policy, seed: int) -> None:
        self.world, self.policy, self.seed = world, policy, seed
        self.random, self.tally = np.random.default_rng(seed), Counter()
        self.labeller, self.margin = world.first, 0.0
        self.dev = self.evaluate(world.dev)

    def evaluate(self, scorer: Scorer) -> Evaluation:
        """Passes that every policy needs are not counted."""
        return Evaluation(scorer, self.world.answers(self.labeller, scorer.rows, self.random))

    def context(self, labeller: Labeller, split: str) -> dev.Predict:
        async def predict(rows):
            self.tally[split] += len(rows)
            return self.world.answers(labeller, rows, self.random)

        return predict

    async def play(self) -> dict[str, float]:
        world = self.world
        if self.policy.margin:
            self.margin = await noise_margin(self.dev, self.context(self.labeller, "dev"))
        for scorer, edits in zip(world.train, world.rounds, strict=True):
            for edit in await self.screened(scorer, edits) if self.policy.screen else edits:
                await self.attempt(edit)
        truth, edits = world.true_score(self.labeller), [e for r in world.rounds for e in r]
        low, high = world.test.interval(self.evaluate(world.test).counts)
        return {
            "gain": truth - world.true_score(world.first),
            "dev": self.tally["dev"] / (len(edits) * len(world.dev.rows)),
            "train": self.tally["train"] / (len(edits) * len(world.dev.rows)),
            "covered": low <= truth <= high,
            "optimism": self.dev.score - truth,
            "big offered": sum(edit.nature == "big" for edit in edits),
            "big": self.tally["big"],
            "junk": self.tally["no-op"] + self.tally["harmful"],
        }

    async def screened(self, scorer: Scorer, edits: list[Edit]) -> list[Edit]:
        train, passed = self.evaluate(scorer), []
        at = [row.columns["at"] for row in scorer.rows]
        for edit in edits:
            near = set(np.flatnonzero(np.isin(self.world.topic[at], edit.topics)).tolist())
            targets = sorted(near.intersection(train.wrong))
            memorised = at[targets[0]] if edit.memorises and targets else None
            result = await screen(
                train,
                self.world.weights,
                self.context(edit.apply(self.labeller, memorised), "train"),
                targets=targets,
                at_risk=near.difference(targets),
                skip=(),
                seed=self.seed,
            )
            if result.passed:
                passed.append((result.gain, edit))
        return [edit for _, edit in sorted(passed, key=lambda pair: -pair[0])]

    async def attempt(self, edit: Edit) -> None:
        candidate, policy = edit.apply(self.labeller), self.policy
        result = await dev.challenge(
            self.dev,
            self.context(candidate, "dev"),
            confidence=policy.confidence,
            margin=self.margin,
            hasty=policy.hasty,
        )
        if result.won:
            self.labeller, self.dev = candidate, result.evaluation
            self.tally[edit.nature] += 1


async def simulate(
    policies: dict[str, Policy], seeds: range, settings: list[Setting] = SETTINGS
) -> dict[str, dict[str, np.ndarray]]:
    """For each policy and measure, an array by setting and seed."""
    runs = {name: [] for name in policies}
    for setting in settings:
        for seed in seeds:
            world = World(setting, [SETTINGS.index(setting), seed])
            for name, policy in policies.items():
                with patch.object(dev, "HOPE", policy.hope):
                    runs[name].append(await Run(world, policy, seed).play())
    return {
        name: {key: np.reshape([r[key] for r in rs], (len(settings), -1)) for key in rs[0]}
        for name, rs in runs.items()
    }


def by_policy(results) -> list[dict[str, str]]:
    return [
        {
            "Policy": name,
            "True gain": f"{100 * r['gain'].mean():.1f}",
            "Against full pass": difference(r["gain"] - results["Exact stop"]["gain"]),
            "Dev calls": f"{r['dev'].mean():.0%}",
            "With train calls": f"{(r['dev'] + r['train']).mean():.0%}",
            "Big wins kept": f"{r['big'].sum() / r['big offered'].sum():.0%}",
            "Junk accepted a run": f"{r['junk'].mean():.1f}",
            "Dev optimism": f"{100 * r['optimism'].mean():.1f}",
        }
        for name, r in results.items()
    ]


def by_setting(results) -> list[dict[str, str]]:
    exact, unscreened, default = (results[name] for name in ("Exact stop", "No screen", "Default"))
    return [
        {
            "Kind, positives, dev rows, proposer": name,
            "Full-pass gain": f"{100 * exact['gain'][at].mean():.1f}",
            "Default against it": difference(default["gain"][at] - exact["gain"][at]),
            "Dev calls": f"{default['dev'][at].mean():.0%}",
            "Train calls": f"{default['train'][at].mean():.0%}",
            "Dev calls, no screen": f"{unscreened['dev'][at].mean():.0%}",
            "Covered": f"{default['covered'][at].mean():.0%}",
        }
        for at, name in lines(SETTINGS)
    ]


def by_noisy_setting() -> list[dict[str, str]]:
    """Elsewhere the margin is zero."""
    noisy = [setting for setting in SETTINGS if setting.noisy]
    policies = {"full": replace(EXACT, margin=True), "default": DEFAULT}
    results = asyncio.run(simulate(policies, REPORTING_SEEDS, noisy))
    full, default = (results[name]["gain"] for name in policies)
    return [
        {
            "Kind, positives, dev rows, proposer": name,
            "Full-pass gain, with the margin": f"{100 * full[at].mean():.1f}",
            "Default against it": difference(default[at] - full[at]),
        }
        for at, name in lines(noisy)
    ]


def lines(settings: list[Setting]) -> list[tuple[int | slice, str]]:
    names = (
        f"{s.kind}, {s.positives:.0%}, {s.rows:,}, {s.proposer}{', noisy' * s.noisy}"
        for s in settings
    )
    return [*enumerate(names), (slice(None), "All")]


def difference(paired: np.ndarray) -> str:
    """In points, with its standard error."""
    return f"{100 * paired.mean():+.1f} ± {100 * paired.std(ddof=1) / np.sqrt(paired.size):.1f}"


def show(table: list[dict[str, str]]) -> None:
    for line in [table[0], ["---"] * len(table[0]), *(row.values() for row in table)]:
        print(f"| {' | '.join(line)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--choose", action="store_true", help="compare rival policies")
    parser.add_argument("--margin", action="store_true", help="give the full pass the margin too")
    options = parser.parse_args()
    if options.margin:
        show(by_noisy_setting())
        return
    policies, seeds = (RIVALS, CHOOSING_SEEDS) if options.choose else (REPORTED, REPORTING_SEEDS)
    results = asyncio.run(simulate(policies, seeds))
    show(by_policy(results))
    show(by_setting(results))


if __name__ == "__main__":
    main()
