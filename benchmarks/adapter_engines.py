"""Whether trained adapters give the same labels through `local:` and `vllm:`.

    python -m benchmarks.adapter_engines WORKSPACE

WORKSPACE is the one that judge_vote.py made, and this Python needs vLLM. The best classifier and
the best judge label its dev and test rows. The judge gets the same provisional labels both times.
"""

import argparse
import asyncio
from pathlib import Path
from statistics import mean

from promptopt.data.read import read_rows
from promptopt.models import Models
from promptopt.models.settings import ModelSettings
from promptopt.stages.base import Asking
from promptopt.task.frozen import Frozen
from promptopt.task.workspace import Workspace

VLLM = {"max_model_len": 1024, "enforce_eager": True, "block_size": 32, "dtype": "bfloat16"}
"""What a CPU build needs."""


async def compare(workspace: Path) -> None:
    frozen = Frozen.load(workspace / "ade.json")
    [judge], columns = frozen.pipeline.root.inner, frozen.pipeline.spec.data.columns
    rows = [row for s in ("dev", "test") for row in read_rows(workspace / f"data/{s}.csv", columns)]
    async with Models(Workspace(workspace).cache, ModelSettings(engine={"vllm": VLLM})) as models:
        name = frozen.model.partition(":")[2]
        local, vllm = (Asking(models, f"{engine}:{name}") for engine in ("local", "vllm"))
        for stage, shown in ((judge.stage, rows), (judge.prompt, await judge.cases(rows, local))):
            ours, theirs = await stage.predict(shown, local), await stage.predict(shown, vllm)
            pairs = list(zip(ours, theirs, strict=True))
            same = sum(a.value is not None and a.value == b.value for a, b in pairs)
            gaps = [abs(a.probabilities["1"] - b.probabilities["1"]) for a, b in pairs]
            surest = max((a.confidence for a, b in pairs if a.value != b.value), default=0)
            print(
                f"{stage.name}: {same} of {len(pairs)} labels agree ({same / len(pairs):.1%}). "
                f"local: calls {sum(a.value == '1' for a in ours)} rows positive. "
                f"Probabilities differ by {mean(gaps):.3f} on average and {max(gaps):.3f} at most. "
                f"Where the labels differ, local: is at most {surest:.2f} sure.",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    asyncio.run(compare(parser.parse_args().workspace.resolve()))
