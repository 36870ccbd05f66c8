"""Whether a trained adapter gives the same labels through `local:` and `vllm:`.

    python -m benchmarks.adapter_engines WORKSPACE

WORKSPACE is the one that judge_vote.py made, and this Python needs vLLM. Its best classifier
labels its test rows.
"""

import argparse
import asyncio
from pathlib import Path
from statistics import mean

from promptopt.data.read import read_rows
from promptopt.models import Models
from promptopt.models.settings import ModelSettings
from promptopt.stages.base import PredictContext
from promptopt.task.frozen import Frozen
from promptopt.task.workspace import Workspace

VLLM = {
    "max_model_len": 1024,
    "enforce_eager": True,
    "block_size": 32,
    "dtype": "bfloat16",
    "max_num_batched_tokens": 64,
    "max_num_seqs": 64,
}
"""For a CPU build, whose adapters are very slow in large steps."""


async def compare(workspace: Path) -> None:
    frozen = Frozen.load(workspace / "ade.json")
    [judge], columns = frozen.pipeline.root.inner, frozen.pipeline.spec.data.columns
    rows = list(read_rows(workspace / "data/test.csv", columns))
    async with Models(Workspace(workspace).cache, ModelSettings(engine={"vllm": VLLM})) as models:
        name = frozen.model.partition(":")[2]
        local = await judge.stage.predict(rows, PredictContext(models, f"local:{name}"))
        vllm = await judge.stage.predict(rows, PredictContext(models, f"vllm:{name}"))
    pairs = list(zip(local, vllm, strict=True))
    same = sum(a.value is not None and a.value == b.value for a, b in pairs)
    gaps = [abs(a.probabilities["1"] - b.probabilities["1"]) for a, b in pairs]
    surest = max((a.confidence for a, b in pairs if a.value != b.value), default=0)
    print(f"{same} of {len(pairs)} labels agree ({same / len(pairs):.1%}).")
    print(f"local: calls {sum(a.value == '1' for a in local)} rows positive.")
    print(f"Probabilities differ by {mean(gaps):.3f} on average and {max(gaps):.3f} at most.")
    print(f"Where the labels differ, local: is at most {surest:.2f} sure.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    asyncio.run(compare(parser.parse_args().workspace.resolve()))
