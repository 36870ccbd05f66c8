"""Asks a model for one piece of free text a row: a translation, or a rationale."""

from collections.abc import Iterable

from promptopt.kinds.answers import decode
from promptopt.kinds.base import Unusable, closed_object
from promptopt.models import Answer, Message, Model, Request
from promptopt.program.render import product_template, render_block


def wording(role: str, block: str, **values: object) -> str:
    template = product_template("promptopt.training.synthetic", f"{role}.jinja")
    return render_block(template, block, **values)


async def write(
    model: Model, role: str, system: str, key: str, questions: Iterable[tuple[str, int]]
) -> list[str]:
    """Each question comes with room for its answer, in tokens. An unusable answer is empty."""
    prefix, schema = (Message("system", system),), closed_object({key: {"type": "string"}})
    answers = await model.ask_all(
        Request(prefix, (Message("user", question),), schema, max_tokens=room, stage=role)
        for question, room in questions
    )
    return [_text(answer, key) for answer in answers]


def _text(answer: Answer, key: str) -> str:
    try:
        reply = decode(answer.text) if answer.finish == "stop" else None
    except Unusable:
        return ""
    text = reply.get(key) if isinstance(reply, dict) else None
    return text.strip() if isinstance(text, str) else ""
