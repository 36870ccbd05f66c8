"""Decides which rows the model reads at each step. Rows join as others finish."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

import torch

from promptopt.errors import Stopped
from promptopt.models.adapter import Adapter
from promptopt.models.engines.local.adapters import Adapters
from promptopt.models.engines.local.decoder import Decoder, Decoding
from promptopt.models.engines.local.runner import Context, Feed, Read, Runner
from promptopt.models.engines.tokens import ChatTokenizer, Ids, common_length
from promptopt.models.request import Answer, Message, Request, Tokens

PREFIXES_KEPT = 8


class EngineLimits(NamedTuple):
    """How much the engine takes on at once."""

    context: int
    """The tokens of one prompt and its answer."""
    rows: int
    step_tokens: int
    """No more rows join a step that reads this many."""
    cache_tokens: int
    """Half for the rows in progress and half for prefixes. One of each is always allowed."""


@dataclass
class _ActiveRow:
    """A request that is being answered."""

    decoding: Decoding
    adapter: Adapter | None
    size: int
    """The most tokens that it can add to the cache."""
    feeds: list[Feed]


class LocalEngine:
    """Batches requests for a runner, and keeps the prefixes that they share."""

    def __init__(
        self,
        runner: Runner,
        adapters: Adapters,
        chat: ChatTokenizer,
        decoder: Decoder,
        limits: EngineLimits,
    ) -> None:
        self._adapters = adapters
        self._runner, self._chat, self._decoder, self._limits = runner, chat, decoder, limits
        # Grouped by prefix, so that requests which alternate between many do not evict each other.
        self._waiting: dict[tuple[Adapter | None, tuple[Message, ...]], dict[int, Request]] = {}
        self._rows: dict[int, _ActiveRow] = {}
        # Least recently used first. What one adapter has read is of no use to another.
        self._prefixes: dict[tuple[Adapter | None, Ids], Context] = {}
        self._unbilled = 0  # Prefix tokens read for the next row, which are not cached ones.
        self._prompts: dict[int, Ids] = {}  # Of the requests that are next in line.
        self._blank_prompt = lru_cache(maxsize=PREFIXES_KEPT)(chat.prompt)

    def add(self, ticket: int, request: Request) -> None:
        self._waiting.setdefault((request.adapter, request.prefix), {})[ticket] = request

    def drop(self, ticket: int) -> None:
        self._rows.pop(ticket, None)
        self._prompts.pop(ticket, None)
        for prefix, group in list(self._waiting.items()):
            if group.pop(ticket, None) and not group:
                del self._waiting[prefix]

    def step(self) -> list[tuple[int, Answer]]:
        try:
            with torch.inference_mode():
                return [*self._admit(), *self._advance()]
        except torch.OutOfMemoryError as error:
            raise Stopped(
                "The GPU ran out of memory. Lower the engine setting cache_gb or batch_size, "
                "then run the same command to resume."
            ) from error

    def close(self) -> None:
        vars(self).clear()  # A traceback may outlive the engine, and must not hold the weights.
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.empty_cache()

    def _admit(self) -> Iterator[tuple[int, Answer]]:
        reserved = sum(row.size for row in self._rows.values())
        reading = sum(len(feed.tokens) for row in self._rows.values() for feed in row.feeds)
        while self._waiting and self._has_room(reserved, reading):
            ticket, request = next(iter(next(iter(self._waiting.values())).items()))
            prompt = self._prompt(ticket, request)
            if len(prompt) >= self._limits.context:
                self.drop(ticket)
                yield ticket, Answer("", "too_long")
                continue
            # Comparing tokens finds the shared part whatever the template and tokenizer do.
            blank = self._blank_prompt((*request.prefix, Message("user", "")))
            prefix = prompt[: common_length(prompt[:-1], blank)]
            start = self._read_prefix(request.adapter, prefix)
            if len(start.tokens) < len(prefix):
                return
            tokens = Tokens(input=len(prompt), cached=max(0, len(prefix) - self._unbilled))
            self._unbilled = 0
            self.drop(ticket)
            decoding = self._decoder.start(request, prompt, start, tokens)
            size = len(prompt) - len(prefix) + request.max_tokens
            self._rows[ticket] = _ActiveRow(decoding, request.adapter, size, [])
            yield from self._resume(ticket, None)
            if row := self._rows.get(ticket):
                reserved += row.size
                reading += sum(len(feed.tokens) for feed in row.feeds)

    def _has_room(self, reserved: int, reading: int) -> bool:
        return (
            len(self._rows) < self._limits.rows
            and reserved < self._limits.cache_tokens / 2
            and reading < self._limits.step_tokens
        )

    def _prompt(self, ticket: int, request: Request) -> Ids:
        if ticket not in self._prompts:
            self._prompts[ticket] = self._chat.prompt(request.messages)
        return self._prompts[ticket]

    def _tokenise_ahead(self) -> None:
        """Work for the CPU to do while a GPU runs the step."""
        waiting = chain.from_iterable(group.items() for group in self._waiting.values())
        for ticket, request in islice(waiting, self._limits.rows):
            self._prompt(ticket, request)

    def _read_prefix(self, adapter: Adapter | None, prefix: Ids) -> Context:
        """Get up to one step further with a prefix, starting from the kept one most like it."""
        context = self._prefixes.pop((adapter, prefix), None) or self._most_like(adapter, prefix)
        done = len(context.tokens)
        if chunk := prefix[done : done + self._limits.step_tokens]:
            self._adapters.activate(adapter)
            context = next(self._runner.run([Feed(context, chunk)])).context
            self._unbilled += len(chunk)
        kept = self._prefixes
        while kept and (
            len(kept) >= PREFIXES_KEPT
            or sum(len(ids) for _, ids in kept) + len(prefix) > self._limits.cache_tokens / 2
        ):
            del kept[next(iter(kept))]
        kept[adapter, prefix] = context
        return context

    def _most_like(self, adapter: Adapter | None, prefix: Ids) -> Context:
        own = (kept for (reader, _), kept in self._prefixes.items() if reader == adapter)
        lengths = ((kept, common_length(kept.tokens, prefix)) for kept in own)
        usable = (self._runner.cut(kept, length) for kept, length in lengths if length)
        return max(usable, key=lambda context: len(context.tokens), default=Context())

    def _advance(self) -> Iterator[tuple[int, Answer]]:
        for adapter in dict.fromkeys([row.adapter for row in self._rows.values()]):
            rows = {ticket: row for ticket, row in self._rows.items() if row.adapter == adapter}
            self._adapters.activate(adapter)
            reads = self._runner.run([feed for row in rows.values() for feed in row.feeds])
            self._tokenise_ahead()
            for ticket, row in rows.items():
                yield from self._resume(ticket, [next(reads) for _ in row.feeds])

    def _resume(self, ticket: int, reads: list[Read] | None) -> Iterator[tuple[int, Answer]]:
        row = self._rows[ticket]
        try:
            row.feeds = next(row.decoding) if reads is None else row.decoding.send(reads)
        except StopIteration as done:
            del self._rows[ticket]
            yield ticket, done.value
