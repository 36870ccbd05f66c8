"""Turns a request into token ids, a grammar and a seed, for both in-process back ends."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from jinja2 import TemplateError

from promptopt.data.text import replace_surrogates
from promptopt.errors import InputError, Stopped
from promptopt.models.request import Finish, Message, Request

type Ids = tuple[int, ...]


_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_TODAY = date(2026, 1, 1)
"""Some templates write the date. A fixed one keeps an answer the same as its cached copy."""


class ChatTokenizer:
    """A transformers tokenizer and its chat template."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise InputError(
                f"{tokenizer.name_or_path} has no chat template. Name its chat or instruct version."
            )
        self.tokenizer = tokenizer
        self._template = _CLOCK.sub(
            lambda call: repr(_TODAY.strftime(call[2])), tokenizer.get_chat_template()
        )
        special = [token for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._find_special = re.compile(_any_of([token.content for token in special])).search
        # Such a token does not depend on the text before it, so that text's ids can be cached.
        plain = [t.content for t in special if not (t.lstrip or t.normalized or t.single_word)]
        self._split_turns = re.compile(f"(?={_any_of(plain)})").split
        self._encode = lru_cache(maxsize=512)(
            partial(tokenizer.encode, add_special_tokens=False, verbose=False)
        )

    def prompt(self, messages: Sequence[Message]) -> Ids:
        """Only the template can write a special token: in a message, `<|im_end|>` is text."""
        chat = [{"role": role, "content": replace_surrogates(text)} for role, text in messages]
        if any(self._find_special(message["content"]) for message in chat):
            return tuple(self._apply(chat, sanitize_control_tokens=True, return_dict=False))
        pieces = self._split_turns(self._apply(chat, tokenize=False))
        return tuple(chain.from_iterable(map(self._encode, pieces)))

    def text(self, text: str) -> Ids:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return tuple(self.tokenizer.encode(text, **options))

    def _apply(self, chat: list[dict[str, str]], **options: bool) -> Any:
        try:
            return self.tokenizer.apply_chat_template(
                chat,
                chat_template=self._template,
                add_generation_prompt=True,
                enable_thinking=False,  # Always, since the grammar starts at the first token.
                **options,
            )
        except TemplateError as error:
            raise InputError(
                f"The chat template of {self.tokenizer.name_or_path} refuses these messages "
                f"({error}). Name a model that takes a system message and example turns."
            ) from error


def _any_of(texts: Collection[str]) -> str:
    """A pattern for any of the texts. Some models have 1,000, so it checks one character first."""
    if not texts:
        return "(?!)"
    firsts = re.escape("".join({text[0] for text in texts}))
    return f"(?=[{firsts}])(?:{'|'.join(map(re.escape, sorted(texts, key=len, reverse=True)))})"


def common_length(first: Ids, second: Ids) -> int:
    shared, most = 0, min(len(first), len(second))
    while shared < most:  # Bisects, since comparing slices is far quicker than a loop over tokens.
        middle = (shared + most + 1) // 2
        if first[shared:middle] == second[shared:middle]:
            shared = middle
        else:
            most = middle - 1
    return shared


def not_a_number() -> Stopped:
    """It stops the run, since rows that share a step spoil each other and none may be cached."""
    return Stopped(
        "The model's output is not a number (NaN or infinite), so it cannot answer. Its weights "
        "are damaged, or it overflows in 16 bits: set the engine setting dtype to float32."
    )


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
