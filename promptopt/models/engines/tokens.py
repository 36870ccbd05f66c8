"""Turns a request into token ids, a grammar and a seed, for both in-process back ends."""

import hashlib
import json
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import TemplateError

from promptopt.data.text import replace_surrogates
from promptopt.errors import InputError
from promptopt.models.request import Finish, Message, Request

type Ids = tuple[int, ...]


class ChatTokenizer:
    """A transformers tokenizer and its chat template."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise InputError(
                f"{tokenizer.name_or_path} has no chat template. Name its chat or instruct version."
            )
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        self._special = {token.content: id_ for id_, token in added.items() if token.special}
        either = "|".join(map(re.escape, sorted(self._special, key=len, reverse=True))) or "(?!)"
        self._marker = re.compile(f"({either})")
        self._marker_start = re.compile(f"(?={either}).", re.DOTALL)
        self._wedge = uuid.uuid4().hex

    def prompt(self, messages: Sequence[Message]) -> Ids:
        """Only the template can write a special token: in a message, `<|im_end|>` is text."""
        text = self._render(messages)
        if self._wedge not in text:
            return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
        ids: list[int] = []
        for index, part in enumerate(self._marker.split(text)):
            ids += [self._special[part]] if index % 2 else self.text(part.replace(self._wedge, ""))
        return tuple(ids)

    def text(self, text: str) -> Ids:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return tuple(self.tokenizer.encode(text, **options))

    def _render(self, messages: Sequence[Message]) -> str:
        wedged = [
            {"role": role, "content": self._marker_start.sub(rf"\g<0>{self._wedge}", content)}
            for role, content in messages
        ]
        try:
            text: str = self.tokenizer.apply_chat_template(
                wedged, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except TemplateError as error:
            raise InputError(
                f"The chat template of {self.tokenizer.name_or_path} refuses these messages "
                f"({error}). Name a model that takes a system message and example turns."
            ) from error
        return replace_surrogates(text)


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def sampling_seed(request: Request) -> int:
    """The same for a replay, and different for another attempt or another prompt."""
    digest = hashlib.sha256(ascii((request.messages, request.attempt)).encode()).digest()
    return int.from_bytes(digest[:4])


def styled(schema: Mapping[str, Any]) -> str:
    """The schema, asking llguidance for the spacing of `json.dumps`, which examples have too."""
    style = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    return json.dumps({**schema, "x-guidance": style})


def out_of_room(request: Request, room: int) -> Finish:
    """When the context ends the answer, a second try with a higher cap could not help."""
    return "cut_off" if room == request.max_tokens else "too_long"
