"""The formats that repeat a prompt's requests without promptopt: JSON messages, and a script."""

import json
import logging
import os
import re
from keyword import iskeyword
from pprint import pformat
from string import Template

from promptopt.data.rows import Row
from promptopt.data.text import replace_surrogates
from promptopt.errors import InputError
from promptopt.models.endpoints import ENGINES, PRESETS, Endpoint, check_name
from promptopt.models.http.anthropic import AnthropicMessages
from promptopt.models.http.negotiation import HttpCall, ServerCapabilities
from promptopt.models.http.openai_chat import ChatCompletions
from promptopt.program.render import product_template
from promptopt.stages.compose.each import Each
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.pipeline import Pipeline

log = logging.getLogger(__name__)

_AWKWARD = ' Two  wörds,\nand <b>"$more"</b>. ' * 200
"""A value that shows whether a template trims, cuts, escapes or otherwise changes what it gets."""


def obstacle(pipeline: Pipeline, model: str) -> str | None:
    """What the pipeline does, beyond filling in one fixed request for each row."""
    root, stage = pipeline.root, pipeline.prompt()
    if (root.stage if isinstance(root, Each) else root) is not stage:
        return "several stages"
    if stage.tuning:
        return "a fine-tuned adapter"
    if stage.prompt.program.nearest:
        return "examples that are retrieved from train for each text"
    if stage.prompt.program.phrases:
        return "a note on each text's phrases, looked up in train"
    fits = {"a correction of its answers": stage.correction, "a threshold": stage.threshold}
    for name, fit in fits.items():
        if fit and fit.model == (stage.spec.model or model):
            return name
    slots = _slots(stage)
    for value in (_AWKWARD, "x"):
        values = dict.fromkeys(slots, value.strip()) | {"text": value}  # Columns are trimmed.
        if Template(question(stage)).safe_substitute(values) != _asked(stage, values):
            return "code to lay out each text"
    return None


def question(stage: PromptStage) -> str:
    """The last message, as a `string.Template`."""
    marks = {slot: f"\0{slot}\0" for slot in _slots(stage)}
    asked = _asked(stage, marks).replace("$", "$$")
    for slot, mark in marks.items():
        asked = asked.replace(mark, f"${{{slot}}}")
    return asked


def messages(pipeline: Pipeline, title: str, model: str) -> str:
    stage = pipeline.prompt()
    [request] = stage.requests([_row(stage, dict.fromkeys(_slots(stage), ""))])
    document = {
        "format": 1,
        "prompt": title,
        "model": model,
        "messages": [message._asdict() for message in request.prefix],
        "user_template": question(stage),
        "schema": request.schema,
        "temperature": request.temperature,
        "max_characters": _window(pipeline),
    }
    return replace_surrogates(json.dumps(document, ensure_ascii=False, indent=2)) + "\n"


def script(pipeline: Pipeline, title: str, model: str) -> str:
    """Its request is built by the code that builds `label`'s, so the two cannot drift apart."""
    provider, name = check_name(model)
    if provider in ENGINES:
        raise InputError(
            f"{model} runs inside promptopt, so no SDK can call it. Name a served model with "
            "--model, or use --format messages."
        )
    # Only variables' names go into the script: an address or an extra field may hold a secret.
    endpoint = Endpoint(provider, name, "")
    endpoint = Endpoint(provider, name, os.environ.get(endpoint.variable("BASE_URL"), ""))
    if endpoint.extra_body():
        log.warning("The script leaves out the fields in %s.", endpoint.variable("EXTRA_BODY"))
    stage, effort = pipeline.prompt(), pipeline.spec.model_settings.effort
    dialect = (
        AnthropicMessages(name, effort)
        if provider == "anthropic"
        else ChatCompletions(name, effort, at_openai=provider == "openai" or endpoint.is_azure)
    )
    # Every kind's room for an answer is a constant, plus a whole number for each two bytes up to
    # a limit.
    blank = dict.fromkeys(_slots(stage), "")
    sizes = 0, 2, 100_000
    empty, short, long = stage.requests([_row(stage, blank | {"text": "a" * n}) for n in sizes])
    growth = short.max_tokens - empty.max_tokens
    limit = 2 * (long.max_tokens - empty.max_tokens) // max(growth, 1)
    dialect.write(call := HttpCall(empty, ServerCapabilities(model), {}))
    call.fields = {key: value for key, value in call.fields.items() if value is not None}
    body = json.loads(call.body())
    cap = "max_tokens" if "max_tokens" in body else "max_completion_tokens"
    room, turns = body.pop(cap), body.pop("messages")[:-1]
    return (
        product_template("promptopt.commands.export", "script.jinja").render(
            title=title,
            anthropic=provider == "anthropic",
            url_variable=endpoint.variable("BASE_URL"),
            key_variable=endpoint.variable("API_KEY"),
            url=PRESETS.get(provider),
            settings=pformat(body, width=100, sort_dicts=False),
            messages=pformat(turns, width=100, sort_dicts=False),
            question=repr(question(stage)),
            slots=list(blank),
            cap=cap,
            room=room,
            growth=growth,
            size="len(text.encode())"
            if limit == sizes[-1]
            else f"min(len(text.encode()), {limit})",
            window=_window(pipeline),
        )
        + "\n"
    )


def _window(pipeline: Pipeline) -> int | None:
    return pipeline.root.window if isinstance(pipeline.root, Each) else None


def _slots(stage: PromptStage) -> dict[str, str]:
    """The column behind each slot: inputs, then context. The script's function takes them all."""
    slots = {"text": ""}
    for column in (*stage.prompt.inputs[1:], *stage.spec.context):
        slot = "_".join(re.findall(r"[a-z0-9]+", column.lower()))
        plain = slot.isidentifier() and not iskeyword(slot) and slot not in slots
        slots[slot if plain else f"input_{len(slots)}"] = column
    return slots


def _row(stage: PromptStage, values: dict[str, str]) -> Row:
    given, inputs = [values[slot] for slot in _slots(stage)], len(stage.prompt.inputs) or 1
    context = dict(zip(stage.spec.context, given[inputs:], strict=True))
    return stage.prompt.row_of(given[:inputs], context)


def _asked(stage: PromptStage, values: dict[str, str]) -> str:
    return stage.prompt.ask(_row(stage, values))
