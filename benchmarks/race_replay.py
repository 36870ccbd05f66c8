"""Compares ways to choose among prompts, by replaying a real model's recorded answers.

    python -m benchmarks.race_replay WORK --corpus FOLDER --model local:NAME

Each prompt answers every train and dev row once, a train row with itself left out of the examples.
The answers stay in WORK's cache. Then each replay deals those rows anew into dev, train and rows
that stand for unseen text, and every policy chooses among the prompts. The test split is not used.

The last table is a simulation with no model: every prompt answers by flipping a coin.
"""

import argparse
import asyncio
from collections.abc import Awaitable, Callable, Sequence
from random import Random
from statistics import fmean, stdev

from benchmarks.loop_gain import add_task_options, open_task
from promptopt.data.rows import Row
from promptopt.gate.evidence import Answers, Evidence
from promptopt.gate.race import Candidate, race
from promptopt.history.versions import History
from promptopt.kinds.base import Kind, Prediction
from promptopt.kinds.classify import Classify
from promptopt.optimize.proposers.miner import NEAREST
from promptopt.program.edits import Add, apply
from promptopt.program.items import Item
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer
from promptopt.session import Session, answers_of, evidence_of
from promptopt.stages.base import PredictContext

FIRST = "first version"
LARGE = {f"{count} nearest": count for count in NEAREST["small"]}
RULES = {
    "rule: careful": "Read the whole text before you answer.",
    "rule: whole": "When in doubt, prefer the answer that a clinician would give.",
    "rule: stated": "Leave out whatever the writer denies or only fears.",
}
"""Like most edits that an analyst makes, these are plausible and small."""
DEV_SHARE, TRAIN_SHARE = 0.25, 0.45

type Records = dict[str, dict[str, Prediction]]
"""By prompt, and by the place of the row."""
type Policy = Callable[[dict[str, Answers], Sequence[Sequence[str]]], Awaitable[str]]


async def record(options: argparse.Namespace) -> tuple[Kind, list[Row], Records]:
    task = open_task(options, seed=0)
    session = Session(History(task.workspace, task.name))
    first, additions = session.working, {FIRST: []}
    for count in options.nearest:
        name = f"{count} nearest"
        additions[name] = [Add(section="examples", group="x", item=Item(id="x", nearest=count))]
    for name, text in RULES.items():
        additions[name] = [Add(section="rules", group="decisions", item=Item(id="x", text=text))]
    evidence, records = evidence_of(session, session.pipeline(first)), {}
    async with session.models() as models:
        for name, edits in additions.items():
            pipeline = session.pipeline(first.with_program(apply(first.program(), *edits)))
            answers = answers_of(pipeline, evidence, PredictContext(models, options.model))
            found = await answers.ask(answers.order)
            print(f"{name}: {found.score:.3f} on {len(found.rows)} rows", flush=True)
            places = (row.where for row in found.rows)
            records[name] = dict(zip(places, found.predictions, strict=True))
    return evidence.kind, list(found.rows), records


async def raced(answers: dict[str, Answers], rounds: Sequence[Sequence[str]]) -> str:
    current, tried = FIRST, 0
    for names in rounds:
        entered = {
            Candidate(answers[name], NEAREST["small"].get(LARGE.get(name), 0), name in LARGE): name
            for name in names
        }
        tried += len(names)
        current = entered.get(await race(answers[current], [*entered], tried=tried), current)
    return current


async def best_on_dev(answers: dict[str, Answers], rounds: Sequence[Sequence[str]]) -> str:
    """Keeps whatever scores higher on dev, as most optimisers do."""
    names = [FIRST, *(name for names in rounds for name in names)]
    scores = {name: (await answers[name].ask(answers[name].evidence.dev)).score for name in names}
    return max(scores, key=scores.__getitem__)


async def replay(
    kind: Kind,
    rows: list[Row],
    records: Records,
    rounds: list[list[str]],
    policy: Policy,
    seed: int,
) -> tuple[bool, float, float, int]:
    """Whether a change was kept, its gain on dev and on unseen rows, and the calls."""
    rows = Random(seed).sample(rows, len(rows))
    dev, train = round(len(rows) * DEV_SHARE), round(len(rows) * (DEV_SHARE + TRAIN_SHARE))
    evidence = Evidence(kind, rows[:dev], rows[dev:train], None, seed)

    def recorded(name: str) -> Answers:
        async def predict(asked: Sequence[Row], on_train: bool) -> list[Prediction]:
            return [records[name][row.where] for row in asked]

        return Answers(evidence, predict)

    def gain(some: list[Row]) -> float:
        before, after = (
            Evaluation(Scorer(kind, some), [records[name][row.where] for row in some]).score
            for name in (FIRST, chosen)
        )
        return after - before

    answers = {name: recorded(name) for name in records}
    await answers[FIRST].ask(evidence.dev)
    chosen = await policy(answers, rounds)
    calls = sum(len(own.known) for own in answers.values())
    return chosen != FIRST, gain(rows[:dev]), gain(rows[train:]), calls


def coin_flips(names: Sequence[str], seed: int) -> tuple[Kind, list[Row], Records]:
    dice = Random(seed)
    rows = [Row(f"Text {n}", "1" if dice.random() < 0.3 else "0", where=str(n)) for n in range(600)]
    flips = {name: {row.where: Prediction(dice.choice("01")) for row in rows} for name in names}
    return Classify(("0", "1"), "1", {}), rows, flips


async def compare(
    title: str, source: Callable[[int], tuple[Kind, list[Row], Records]], rounds: list, replays: int
) -> None:
    print(f"\n{title}\n| Policy | Kept a change | Dev gain | Unseen gain | Calls |\n|{'---|' * 5}")
    for name, policy in (("The race", raced), ("The best on dev", best_on_dev)):
        runs = [await replay(*source(seed), rounds, policy, seed) for seed in range(replays)]
        kept, dev, unseen, calls = zip(*runs, strict=True)
        print(
            f"| {name} | {fmean(kept):.0%} | {fmean(dev):+.3f} | {fmean(unseen):+.3f} "
            f"(s.d. {stdev(unseen):.3f}) | {fmean(calls):,.0f} |"
        )


async def main(options: argparse.Namespace) -> None:
    recorded = await record(options)
    large = [name for name in LARGE if name in recorded[2]]
    await compare("Large changes", lambda _: recorded, [large], options.replays)
    await compare("Small rules", lambda _: recorded, [[name] for name in RULES], options.replays)
    rounds = [[*LARGE], ["a", "b", "c"], *([f"{n}a", f"{n}b"] for n in range(3))]
    names = [FIRST, *(name for names in rounds for name in names)]
    await compare("Coin flips", lambda seed: coin_flips(names, seed), rounds, options.replays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_task_options(parser)
    parser.add_argument("--nearest", nargs="+", type=int, choices=NEAREST["small"], default=[4, 8])
    parser.add_argument("--replays", type=int, default=200)
    asyncio.run(main(parser.parse_args()))
