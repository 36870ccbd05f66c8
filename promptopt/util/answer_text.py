"""Checks on a model's raw text, shared by the model layer and the readers of answers."""

import json
import re

_TAGS = "think|thinking|thought|reasoning|seed:think|analysis|scratchpad|reflection"
_REASONING_START = re.compile(
    rf"\s*((?i:<({_TAGS})>)|\[THINK\]|◁think▷|<\|channel\|?>|<\|begin_of_thought\|>"
    r"|<\|START_THINKING\|>|<unused94>|analysis(?=[A-Z]))"
)
_REASONING_END = re.compile(
    rf"(?i:</({_TAGS})>)|\[/THINK\]|◁/think▷|<channel\|>|<\|end_of_thought\|>"
    r"|<\|END_THINKING\|>|<unused95>"  # Cohere's, and MedGemma's.
    # The final channel of gpt-oss, with its special tokens and without them.
    r"|<\|channel\|>final.{0,40}?<\|message\|>|assistantfinal"
)
_FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL | re.IGNORECASE)


def without_reasoning(text: str) -> str:
    """The text after a model's reasoning, or nothing if the reasoning never ends.

    Often only the closing tag shows, because the chat template wrote the opening one.
    """
    ends = [match.end() for match in _REASONING_END.finditer(text)]
    if ends and not is_json_object(text):  # An answer may quote such a tag from its row.
        rest, end = text[ends[-1] :].lstrip(), _first_object_end(text)
        comes_first = not rest and end and _REASONING_START.match(text.strip(), end)
        text = text.strip()[:end] if comes_first else rest
    return "" if _REASONING_START.match(text) else text


def object_in_reasoning(reasoning: str) -> str:
    """The answer, if a server took it for reasoning. One that is only mused on does not count."""
    text = without_reasoning(reasoning)
    text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    return text.strip() if is_json_object(text) else ""


def is_json_object(text: str) -> bool:
    """Whether the text is one complete JSON object, with only white space around it."""
    return _first_object_end(text) == len(text.strip())


def is_unfinished_json(text: str) -> bool:
    return text.lstrip().startswith("{") and _first_object_end(text) is None


def _first_object_end(text: str) -> int | None:
    try:
        value, end = json.JSONDecoder().raw_decode(text.strip())
    except ValueError, RecursionError:
        return None
    return end if isinstance(value, dict) else None
