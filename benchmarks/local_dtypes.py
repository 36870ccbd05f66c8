"""CPU seconds a row for `local:` with each kind of linear layer, and how many answers change.

    OMP_NUM_THREADS=1 python -m benchmarks.local_dtypes

Each row of the `impacts` sample task gets five examples of its own, so little of it is cached.
"""

import argparse
import json
import time
from random import Random
from statistics import mean
from unittest.mock import patch

from promptopt.data.columns import infer_columns
from promptopt.data.read import read_rows
from promptopt.kinds.base import closed_object
from promptopt.models.engines.local import load
from promptopt.models.hf.weights import LocalSettings, find_weights
from promptopt.models.request import Message, Request

CORPUS = "tasks/impacts/train.jsonl"


def requests(count: int):
    rows, random = list(read_rows(CORPUS, infer_columns(CORPUS))), Random(0)
    types = sorted({span.type for row in rows for span in row.gold})
    schema = closed_object({t: {"type": "array", "items": {"type": "string"}} for t in types})
    system = f"Quote each mention of {', '.join(types)} in the text. Answer in JSON."
    for row in rows[:count]:
        turns = []
        for other in random.sample(rows[count:], 5):
            gold = {
                t: [other.text[s.start : s.end] for s in other.gold if s.type == t] for t in types
            }
            turns += [Message("user", other.text), Message("assistant", json.dumps(gold))]
        turns.append(Message("user", row.text))
        yield Request((Message("system", system),), tuple(turns), schema, max_tokens=48)


def measure(name: str, model: str, dtype: str, asked: list[Request], exact=None) -> list[str]:
    engine, answers = load.load_engine(find_weights(model), LocalSettings(dtype=dtype)), {}
    for ticket, request in enumerate(asked):
        engine.add(ticket, request)
    began = time.process_time()
    while len(answers) < len(asked):
        answers |= dict(engine.step())
    spent = (time.process_time() - began) / len(asked)
    texts = [answers[ticket].text for ticket in range(len(asked))]
    same = sum(a == b for a, b in zip(texts, exact or texts, strict=True))
    tokens = mean(answer.tokens.input - answer.tokens.cached for answer in answers.values())
    print(f"{name}: {spent:.2f} s a row of {tokens:.0f} new tokens, {same} answers unchanged")
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rows", type=int, default=24)
    options = parser.parse_args()
    asked = list(requests(options.rows))
    with patch.object(load, "prepack_linear_layers"):
        exact = measure("torch's own float32 layers", options.model, "float32", asked)
    for dtype in ("auto", "int8"):
        measure(dtype, options.model, dtype, asked, exact)


if __name__ == "__main__":
    main()
