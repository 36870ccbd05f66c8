"""DSPy's part of label_speed.py, which may run it in another environment. Prints its Rate."""

import json
import os
import sys
import time
from typing import Literal

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # Or else DSPy downloads a price list.

import dspy


class SchemaLM(dspy.LM):
    """DSPy sends a schema to a model that it does not know only when told both of these."""

    supports_response_schema = True

    @property
    def supported_params(self) -> set[str]:
        return {*super().supported_params, "response_format"}


class Label(dspy.Signature):
    text: str = dspy.InputField()
    label: Literal["no", "yes"] = dspy.OutputField()


def main() -> None:
    job = json.load(sys.stdin)
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    lm = SchemaLM(
        f"openai/{job['model']}",
        api_base=job["url"],
        api_key="not-a-key",
        cache=False,
        model_type="chat",
    )
    dspy.configure(lm=lm, adapter=dspy.JSONAdapter(), disable_history=True, max_trace_size=0)
    program = dspy.Predict(Label.with_instructions(job["instruction"]))
    program.demos = [dspy.Example(text=text, label=label) for text, label in job["examples"]]
    rows = [dspy.Example(text=text).with_inputs("text") for text in job["texts"]]
    program(text="A first call, which is not timed.")
    began, cpu = time.perf_counter(), time.process_time()
    results = program.batch(rows, num_threads=job["threads"], disable_progress_bar=True)
    seconds = time.perf_counter() - began
    assert len([result.label for result in results]) == len(rows)
    print(len(rows) / seconds, (time.process_time() - cpu) / len(rows))


if __name__ == "__main__":
    main()
