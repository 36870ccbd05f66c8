"""Decides which rows the model reads at each step. Rows join as others finish."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch

from promptopt.errors import Stopped
from promptopt.models.adapter import Adapter
from promptopt.models.engines.local.adapters import Adapters
from promptopt.models.engines.local.decoder import Decoder, Job
from promptopt.models.engines.local.runner import Context, Feed, Read, Runner
from promptopt.models.engines.tokens import ChatTokenizer, Ids, common_length
from promptopt.models.request import Answer, Message, Request, Tokens

PREFIXES_KEPT = 8


class Limits(NamedTuple):
    context: int
    """The tokens of one prompt and its answer."""
    rows: int
    step_tokens: int
    """No more rows join a step that reads this many."""
    cache_tokens: int
    """Half for the rows in progress and half for prefixes. One of each is always allowed."""


@dataclass
class _Row:
    job: Job
    adapter: Adapter | None
    size: int
    """The most tokens that it can add to the cache."""
    feeds: list[Feed]


class LocalEngine:
    def __init__(
        self,
        runner: Runner,
        adapters: Adapters,
        chat: ChatTokenizer,
        decoder: Decoder,
        limits: Limits,
    ) -> None:
        self._adapters = adapters
        self._runner, self._chat, self._decoder, self._limits = runner, chat, decoder, limits
        # Grouped by prefix, so that requests which alternate between many do not evict each other.
        self._waiting: dict[tuple[Adapter | None, tuple[Message, ...]], dict[int, Request]] = {}
        self._rows: dict[int, _Row] = {}
        # Least recently used first. What one adapter has read is of no use to another.
        self._prefixes: dict[tuple[Adapter | None, Ids], Context] = {}
        self._unbilled = 0  # Prefix tokens read for the next row, which are not cached ones.
        self._prompt = lru_cache(maxsize=4)(chat.prompt)

    def add(self, ticket: int, request: Request) -> None:
        self._waiting.setdefault((request.adapter, request.prefix), {})[ticket] = request

    def drop(self, ticket: int) -> None:
        self._rows.pop(ticket, None)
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
        while self._waiting and self._has_room():
            ticket, request = next(iter(next(iter(self._waiting.values())).items()))
            prompt = self._prompt(request.messages)
            if len(prompt) >= self._limits.context:
                self.drop(ticket)
                yield ticket, Answer("", "too_long")
                continue
            # Comparing tokens finds the shared part whatever the template and tokenizer do.
            blank = self._prompt((*request.prefix, Message("user", "")))
            prefix = prompt[: common_length(prompt[:-1], blank)]
            start = self._read_prefix(request.adapter, prefix)
            if len(start.tokens) < len(prefix):
                return
            tokens = Tokens(input=len(prompt), cached=max(0, len(prefix) - self._unbilled))
            self._unbilled = 0
            self.drop(ticket)
            job = self._decoder.job(request, prompt, start, tokens)
            size = len(prompt) - len(prefix) + request.max_tokens
            self._rows[ticket] = _Row(job, request.adapter, size, [])
            yield from self._resume(ticket, None)

    def _has_room(self) -> bool:
        rows = self._rows.values()
        return (
            len(rows) < self._limits.rows
            and sum(row.size for row in rows) < self._limits.cache_tokens / 2
            and sum(len(f.tokens) for row in rows for f in row.feeds) < self._limits.step_tokens
        )

    def _read_prefix(self, adapter: Adapter | None, prefix: Ids) -> Context:
        """Get up to one step further with a prefix, starting from the kept one most like it."""
        context = self._prefixes.pop((adapter, prefix), None) or self._most_like(adapter, prefix)
        done = len(context.tokens)
        if chunk := prefix[done : done + self._limits.step_tokens]:
            self._adapters.activate(adapter)
            context = self._runner.run([Feed(context, chunk)])[0].context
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
            reads = iter(self._runner.run([feed for row in rows.values() for feed in row.feeds]))
            for ticket, row in rows.items():
                yield from self._resume(ticket, [next(reads) for _ in row.feeds])

    def _resume(self, ticket: int, reads: list[Read] | None) -> Iterator[tuple[int, Answer]]:
        row = self._rows[ticket]
        try:
            row.feeds = next(row.job) if reads is None else row.job.send(reads)
        except StopIteration as done:
            del self._rows[ticket]
            yield ticket, done.value
