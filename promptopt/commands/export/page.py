"""A version as a Markdown page, for a paper's appendix."""

import json
import re
from collections.abc import Iterator
from string import Template

from promptopt.commands.export.requests import question
from promptopt.data.rows import Row
from promptopt.data.text import replace_surrogates
from promptopt.history.version import Version
from promptopt.program import yaml_files
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.pipeline import Pipeline


def page(pipeline: Pipeline, version: Version, model: str) -> str:
    parts = [
        f"# The prompt {_code(pipeline.snapshot.task)}, {version.name}",
        f"Its content hash is {_code(version.hash)}, and its model is {_code(model)}.",
    ]
    for score in (score for score in version.scores if score.model == model):
        interval = " (95%: {:.3f} to {:.3f})".format(*score.interval) if score.interval else ""
        caveat = " The version was chosen on dev, so this is optimistic."
        parts.append(
            f"On {score.rows:,} {score.split} rows, {_code(score.objective)} is {score.score:.3f}"
            f"{interval}.{caveat * (score.split == 'dev' and version.number > 1)}"
        )
    if pipeline.root is not pipeline.prompt():
        stages = pipeline.spec.pipeline.model_dump(mode="json", exclude_defaults=True)
        parts += "## Stages", _block(yaml_files.dump(stages).rstrip(), "yaml")
    for stage in pipeline.prompts.values():
        parts += _stage(stage, stage.spec.model or model)
    return replace_surrogates("\n\n".join(parts)) + "\n"


def _stage(stage: PromptStage, model: str) -> Iterator[str]:
    blank = Row("", columns=dict.fromkeys(stage.spec.context, ""))
    [request] = stage.requests([blank], retrieve=False)
    yield f"## The stage {_code(stage.name)}"
    yield f"It asks {_code(model)} at temperature {request.temperature:g}."
    for _, _, item in stage.prompt.program.section("examples"):
        if item.nearest or item.phrases:
            yield f"Each request also shows {item.drawn}."
    if stage.tuning:
        yield "The model answers through a LoRA adapter that was fitted on train."
    system, *examples = request.prefix
    yield from ("### System message", _block(system.content))
    for number, at in enumerate(range(0, len(examples), 2), start=1):
        yield from (f"### Example {number}", "User:", _block(examples[at].content))
        yield from ("Assistant:", _block(examples[at + 1].content, "json"))
    yield from ("### Last message", _block(Template(question(stage)).safe_substitute()))
    yield from ("### Answer schema", _json(request.schema))
    if stage.correction and stage.correction.model == model:
        yield "### Correction"
        yield "A logistic regression weighs each answer against what train's gold suggests."
        yield _json(stage.correction.model_dump())
    elif stage.threshold and stage.threshold.model == model:
        yield f"A row is positive from a probability of {stage.threshold.at:g}."


def _json(value: object) -> str:
    return _block(json.dumps(value, ensure_ascii=False, indent=2), "json")


def _block(text: str, language: str = "text") -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _code(text: str) -> str:
    ticks, space = "`" * (_longest_ticks(text) + 1), " " * ("`" in text)
    return f"{ticks}{space}{text}{space}{ticks}"


def _longest_ticks(text: str) -> int:
    """A fence must be longer than this, or the text could close it."""
    return max(map(len, re.findall("`+", text)), default=0)
