"""Other ways to run a trained encoder on a CPU, all in batches sorted by length.

    python -m benchmarks.encoder_engines WEIGHTS TEXTS.csv

WEIGHTS is a folder under `weights/`. It needs `onnx` and `onnxruntime`, which promptopt does not.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random
from types import SimpleNamespace

import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic

from benchmarks import label_setup as setup
from benchmarks.encoder_speed import read
from promptopt.stages.encoder.engine import Classifier


class Onnx:
    def __init__(self, path: Path, like) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.config, self.device = like.config, like.device

    def __call__(self, **inputs):
        [logits] = self.session.run(None, {name: x.numpy() for name, x in inputs.items()})
        return SimpleNamespace(logits=torch.from_numpy(logits))


def engines(weights: Path, ours: Classifier, folder: Path) -> Iterator[tuple[str, object]]:
    [(_, sample)] = ours.batches(ours.encode(["a", "a b c"]), 64)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(weights).float()
    shipped = ours.model
    yield "torch, float32", model
    yield "as shipped", shipped
    linears = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    yield "torch, int8", torch.ao.quantization.quantize_dynamic(model, linears)
    plain, small = folder / "plain.onnx", folder / "small.onnx"
    axes = {name: {0: "rows", 1: "tokens"} for name in sample}
    torch.onnx.export(
        model, (*sample.values(),), plain, input_names=[*sample], dynamic_axes=axes, dynamo=False
    )
    yield "ONNX Runtime, float32", Onnx(plain, model)
    quantize_dynamic(plain, small, ["MatMul"], per_channel=True)
    yield "ONNX Runtime, int8", Onnx(small, model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--rows", type=int, default=400)
    options, exact = parser.parse_args(), None
    texts = [row["text"] for row in Random(0).sample(read(options.texts), options.rows)]
    classifier = Classifier.load(options.weights, 256, "cpu")
    print("| Engine | Rows a CPU-second | Mean shift in probability | Labels changed |")
    with setup.scratch() as folder:
        for name, model in engines(options.weights, classifier, folder):
            classifier.model = model
            classifier.probabilities(texts[:8])
            began = time.process_time()
            found = classifier.probabilities(texts)
            rate = len(texts) / (time.process_time() - began)
            exact = found if exact is None else exact
            shift, changed = abs(found - exact).mean(), (found.argmax(1) != exact.argmax(1)).sum()
            print(f"| {name} | {rate:.0f} | {shift:.3f} | {changed} |", flush=True)


if __name__ == "__main__":
    main()
