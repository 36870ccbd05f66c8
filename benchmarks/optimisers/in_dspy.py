"""One run in DSPy 3.5.1. A script for DSPy's environment, so it imports nothing of this project."""

import json
import sys
from functools import cached_property
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any, Literal
from urllib.request import urlopen

import dspy
from dspy.utils.exceptions import AdapterParseError, LMInvalidRequestError

SHOTS, NEIGHBOURS = 16, 6
LEAST_F1 = 0.2
"""At an F1 of zero the metric would charge nothing for a false positive."""
DEMO_TRIES = 15
"""Most right answers are empty and teach little, so MIPROv2 first looks this long for a demo that
finds something. With no limit, a weak model would spend whole passes over train on that."""


class SchemaLM(dspy.LM):
    """DSPy sends a schema to a model that it does not know only when told both of these."""

    supports_response_schema = True

    @property
    def supported_params(self) -> set[str]:
        return {*super().supported_params, "response_format"}


class Forgiving(dspy.JSONAdapter):
    """An unreadable answer or overlong prompt costs one row or proposal, and not the run.

    DSPy takes vLLM's word of an overlong prompt for any invalid request. peers.py tells them apart.
    """

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Any, demos: Any, inputs: Any) -> Any:
        try:
            return super().__call__(lm, lm_kwargs, signature, demos, inputs)
        except (AdapterParseError, LMInvalidRequestError) as error:
            print(f"Forgiven: {type(error).__name__} for {list(signature.output_fields)}")
            stand_in = None if "text" in inputs else inputs.get("basic_instruction", "")
            return [dict.fromkeys(signature.output_fields, stand_in)]


class Peer:
    def __init__(self, order: dict[str, Any]) -> None:
        self.order = order
        self.places: dict[str, tuple[str, int]] = {}
        self.train, self.dev = self._examples("train"), self._examples("dev")
        fields = {"text": (str, dspy.InputField())} | {
            name: (Literal[tuple(choices)] if choices else list[str], dspy.OutputField())
            for name, choices in order["fields"].items()
        }
        self.start = dspy.Predict(dspy.Signature(fields, order["instruction"]))
        self.start.demos = [dspy.Example(**row) for row in order["examples"]]
        self.best: list[tuple[Any, Any]] = []
        """Each program that led the search, with what had been spent by then."""
        self.notes: dict[str, Any] = {"dspy": dspy.__version__}

    def _examples(self, split: str) -> list[Any]:
        """Where a row lies is kept out of its fields, which proposers see."""
        self.places |= {_identity(row): (split, i) for i, row in enumerate(self.order[split])}
        return [dspy.Example(**row).with_inputs("text") for row in self.order[split]]

    def lm(self, phase: str, *, proposes: bool = False) -> Any:
        """With no cache of DSPy's: the proxy counts a repeated request once."""
        return SchemaLM(
            f"openai/{self.order['model']}",
            api_base=f"{self.order['proxy']}/{phase}/v1",
            api_key="not-a-key",
            model_type="chat",
            temperature=1.0 if proposes else 0.0,
            max_tokens=self.order["proposal_tokens" if proposes else "answer_tokens"],
            timeout=self.order["timeout"],
            cache=False,
        )

    def call(self, path: str, body: Any = None) -> Any:
        data = json.dumps(body).encode() if body else None
        with urlopen(f"{self.order['proxy']}/{path}", data) as reply:
            return json.load(reply)

    def label(self, program: Any, texts: list[str], phase: str) -> list[Any]:
        rows = [dspy.Example(text=text).with_inputs("text") for text in texts]
        together = dspy.Parallel(self.order["threads"], max_errors=1, timeout=0)
        with dspy.context(lm=self.lm(phase)):
            return [self.answer(made) for made in together([(program, row) for row in rows])]

    def answer(self, prediction: Any) -> dict[str, Any]:
        return {name: prediction[name] for name in self.order["fields"]}

    def judge(self, example: Any, answer: dict[str, Any]) -> Any:
        split, index = self.places[_identity(example.toDict())]
        return self.call("judge", {"split": split, "index": index, "answer": answer})

    @cached_property
    def f1(self) -> float:
        """The start's score on dev. The metric needs it, so the search is not charged for it."""
        answers = self.label(self.start, [row.text for row in self.dev], "metric")
        rows = [self.judge(*pair) for pair in zip(self.dev, answers, strict=True)]
        tp, fp, fn = (sum(row[name] for row in rows) for name in ("tp", "fp", "fn"))
        return float(max(2 * tp / max(2 * tp + fp + fn, 1), LEAST_F1))

    def score(self, row: Any) -> float:
        """The row's share of corpus F1, 2 TP - F (2 TP + FP + FN), shifted so that 1 is perfect.

        The shift is the same for every prompt, and lets GEPA skip rows that are already right.
        F stays the start's, since both optimisers compare new scores with stored ones.
        """
        return float(1 - (self.f1 * row["fp"] + (2 - self.f1) * row["fn"]) / 2)

    def note(self, program: Any) -> None:
        if not self.best or _prompt(program) != _prompt(self.best[-1][1]):
            self.best.append((self.call("search/tally"), program))


def gepa(peer: Peer) -> Any:
    def metric(gold: Any, pred: Any, trace: Any = None, *_: Any) -> Any:
        row = peer.judge(gold, peer.answer(pred))
        return dspy.Prediction(score=peer.score(row), feedback=row["feedback"])

    def evaluated(event: Any) -> None:
        peer.notes["candidates_on_dev"] = event["candidate_idx"]
        if event["is_best_program"]:
            [instruction], program = event["candidate"].values(), peer.start.deepcopy()
            program.signature = program.signature.with_instructions(instruction)
            peer.note(program)

    calls = peer.order["gepa_calls"]
    return dspy.GEPA(
        metric,
        **({"max_metric_calls": calls} if calls else {"auto": "light"}),
        reflection_lm=peer.lm("search", proposes=True),
        num_threads=peer.order["threads"],
        seed=peer.order["seed"],
        gepa_kwargs={"callbacks": [SimpleNamespace(on_valset_evaluated=evaluated)]},
    ).compile(peer.start, trainset=peer.train, valset=peer.dev)


def miprov2(peer: Peer) -> Any:
    tries = 0

    def metric(gold: Any, pred: Any, trace: Any = None) -> float:
        """With a trace, it says whether the row makes a demo."""
        nonlocal tries
        row = peer.judge(gold, peer.answer(pred))
        if trace is None:
            return peer.score(row)
        taken = not row["fp"] and not row["fn"] and (row["tp"] > 0 or tries >= DEMO_TRIES)
        tries = 0 if taken else tries + 1
        return taken

    class Watched(dspy.MIPROv2):
        def _perform_full_evaluation(self, *arguments: Any) -> Any:
            score, program, calls = super()._perform_full_evaluation(*arguments)
            peer.note(program)
            return score, program, calls

    trials = peer.order["mipro_trials"]
    optimiser = Watched(
        metric,
        **({"auto": None, "num_candidates": 3} if trials else {"auto": "light"}),
        prompt_model=peer.lm("search", proposes=True),
        max_labeled_demos=max(4, len(peer.start.demos)),
        num_threads=peer.order["threads"],
        seed=peer.order["seed"],
    )
    short = {"num_trials": trials, "minibatch_size": len(peer.dev) // 2} if trials else {}
    program = optimiser.compile(peer.start, trainset=peer.train, valset=peer.dev, **short)
    peer.notes["candidates_on_dev"] = len(program.candidate_programs) - 1
    return program


def random_shots(peer: Peer) -> Any:
    return dspy.LabeledFewShot(SHOTS).compile(peer.start, trainset=peer.train, sample=False)


def knn(peer: Peer) -> Any:
    """By character TF-IDF, as promptopt retrieves; and with gold demos, at one call a row."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    tfidf.fit([row.text for row in peer.train])

    def embed(texts: list[str]) -> Any:
        return tfidf.transform([text.removeprefix("text: ") for text in texts]).toarray()

    embedder = dspy.Embedder(embed, caching=False)
    optimiser = dspy.KNNFewShot(NEIGHBOURS, peer.train, embedder, max_bootstrapped_demos=0)
    return optimiser.compile(peer.start)


METHODS = {"gepa": gepa, "miprov2": miprov2, "random-16": random_shots, "knn": knn}


def _identity(row: dict[str, Any]) -> str:
    return json.dumps(row, sort_keys=True)


def _prompt(program: Any) -> dict[str, Any]:
    demos = [dict(demo) for demo in program.demos]
    return {"instruction": program.signature.instructions, "demos": demos}


def main(order_file: str, done_file: str) -> None:
    order = json.loads(Path(order_file).read_text(encoding="utf-8"))
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    peer = Peer(order)
    dspy.configure(lm=peer.lm("search"), adapter=Forgiving(), disable_history=True)
    Random(order["seed"]).shuffle(peer.train)  # DSPy takes some of its demos from the top.
    method = METHODS[order["method"]]
    if method in (gepa, miprov2):
        peer.notes["f1_in_metric"] = peer.f1
        peer.note(peer.start)
    peer.note(method(peer))
    points = [
        (spent, peer.label(program, order["test"], f"test-{number}"))
        for number, (spent, program) in enumerate(peer.best)
    ]
    prompts = [_prompt(program) for _, program in peer.best]
    Path(done_file).write_text(
        json.dumps({"prompts": prompts, "notes": peer.notes, "points": points})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
