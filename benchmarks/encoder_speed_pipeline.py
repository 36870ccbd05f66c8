"""The peer in encoder_speed.py: a transformers pipeline with its defaults. Texts come on stdin."""

import json
import sys
import time

import transformers


def main() -> None:
    weights, max_tokens, *batch_sizes = sys.argv[1:]
    texts, runs = json.load(sys.stdin), []
    classify = transformers.pipeline(
        "text-classification", weights, top_k=None, truncation=True, max_length=int(max_tokens)
    )
    classify(texts[:2])  # Or the first batch size would pay for the warm-up.
    for size in batch_sizes:
        began = time.perf_counter()
        found = classify(texts, batch_size=int(size))
        chances = [one["score"] for row in found for one in row if one["label"] == "LABEL_1"]
        runs.append((time.perf_counter() - began, chances))
    json.dump(runs, sys.stdout)


if __name__ == "__main__":
    main()
