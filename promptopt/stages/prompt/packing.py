"""Several rows in one request, and their answers taken apart again."""

from collections.abc import Sequence
from dataclasses import replace

from promptopt.kinds.answers import decode
from promptopt.kinds.base import Unusable, closed_object
from promptopt.models.request import Answer, Message, Request
from promptopt.program.render import as_json, product_template


def pack(requests: Sequence[Request]) -> Request:
    """One request with the same prefix, each row's own examples, and the rows under numbers."""
    texts = {str(n): request.turns[-1].content for n, request in enumerate(requests, start=1)}
    examples = dict.fromkeys(
        request.turns[at : at + 2]
        for request in requests
        for at in range(0, len(request.turns) - 1, 2)
    )
    question = product_template("promptopt.stages.prompt", "packing.jinja").render(texts=texts)
    return replace(
        requests[0],
        turns=(*(turn for pair in examples for turn in pair), Message("user", question)),
        schema=closed_object(dict.fromkeys(texts, requests[0].schema)),
        choices=(),
        rows=len(requests),
        max_tokens=sum(request.max_tokens + 8 for request in requests),
    )


def unpack(answer: Answer, count: int) -> list[Answer]:
    """An answer for each row, or none at all unless the numbers are exactly those asked."""
    try:
        parts = decode(answer.text) if answer.finish == "stop" else None
    except Unusable:
        return []
    numbers = [str(n) for n in range(1, count + 1)]
    if not isinstance(parts, dict) or parts.keys() != set(numbers):
        return []
    return [Answer(as_json(parts[number])) for number in numbers]
