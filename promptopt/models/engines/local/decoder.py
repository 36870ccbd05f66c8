"""Answers one request, as a generator that yields what the model should read next."""

from collections.abc import Generator
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import llguidance
import llguidance.hf
import numpy as np
import torch

from promptopt.errors import InputError
from promptopt.models.engines.choices import choose, spell, weigh
from promptopt.models.engines.local.runner import Context, Feed, NextTokenScores, Read
from promptopt.models.engines.tokens import ChatTokenizer, Ids, out_of_room, sampling_seed, styled
from promptopt.models.request import Answer, Finish, Request, Tokens

type Decoding = Generator[list[Feed], list[Read], Answer]


class Decoder:
    """Picks among a request's choices, or writes its answer under the grammar of its schema."""

    def __init__(
        self, chat: ChatTokenizer, ends: list[int], vocabulary: int, limit: int, chunk: int
    ):
        """`ends` close an answer, `limit` is the context length, `chunk` the most read at once."""
        self._chat, self._ends, self._vocabulary = chat, ends, vocabulary
        self._limit, self._chunk = limit, chunk
        self._matcher = lru_cache(maxsize=32)(self._compile)

    def start(self, request: Request, prompt: Ids, start: Context, tokens: Tokens) -> Decoding:
        """`start` is the part of the prompt that has been read."""
        answer = self._choose if request.choices else self._write
        return answer(request, prompt, start, tokens)

    def _choose(self, request: Request, prompt: Ids, start: Context, tokens: Tokens) -> Decoding:
        spelled = spell(self._chat, request.choices)
        if len(prompt) + max(map(len, spelled.values())) > self._limit:
            return Answer("", "too_long")
        weighing, known = weigh(spelled), [start]
        try:
            forks = next(weighing)
            known = [(yield from self._catch_up(start, prompt))]
            while True:
                reads = yield [_continue(known, prompt + fork.path, fork.options) for fork in forks]
                known = [read.context for read in reads]
                forks = weighing.send([read.scores.of_options for read in reads])
        except StopIteration as done:
            return choose(done.value, replace(tokens, output=1))

    def _write(self, request: Request, prompt: Ids, start: Context, tokens: Tokens) -> Decoding:
        room = min(request.max_tokens, self._limit - len(prompt))
        matcher = self._matcher(styled(request.schema)).deep_copy() if request.schema else None
        random = torch.Generator().manual_seed(sampling_seed(request))
        reader = _AnswerReader((yield from self._catch_up(start, prompt)))
        written: Ids = ()
        finish: Finish = "stop"
        while True:
            if matcher:
                forced = matcher.compute_ff_tokens()
                matcher.consume_tokens(forced)
                written += tuple(forced)
            complete = matcher is not None and matcher.is_stopped()
            if len(written) + (not complete) > room:
                finish = out_of_room(request, room)
                break
            if complete:
                break
            scores = yield from reader.scores_after(prompt + written)
            token = _pick(scores, matcher, request.temperature, random)
            if token in self._ends:
                break
            written += (token,)
            if matcher:
                matcher.consume_token(token)
        if matcher and matcher.is_error():
            finish = "invalid"
        written = written[:room]
        text = self._chat.tokenizer.decode(written, clean_up_tokenization_spaces=False)
        return Answer(text, finish, tokens=replace(tokens, output=len(written)))

    def _catch_up(
        self, context: Context, prompt: Ids
    ) -> Generator[list[Feed], list[Read], Context]:
        """Read all but the last chunk of a long prompt, so that no step is long."""
        while len(prompt) - (done := len(context.tokens)) > self._chunk:
            (read,) = yield [Feed(context, prompt[done : done + self._chunk])]
            context = read.context
        return context

    @cached_property
    def _tokenizer(self) -> llguidance.LLTokenizer:
        size = max(self._vocabulary, len(self._chat.tokenizer))
        return llguidance.hf.from_tokenizer(self._chat.tokenizer, size, self._ends)

    def _compile(self, schema: str) -> llguidance.LLMatcher:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema)
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise InputError(f"The answer's schema cannot be enforced: {matcher.get_error()}")
        return matcher


class _AnswerReader:
    """Follows one growing answer. A right guess saves steps; a wrong one changes nothing."""

    def __init__(self, start: Context) -> None:
        self._start = start
        self._reads: list[Read] = []  # Longest first.

    def scores_after(self, tokens: Ids) -> Generator[list[Feed], list[Read], NextTokenScores]:
        for read in self._reads:
            if read.context.tokens == tokens:
                return read.scores
        feed = _continue([*(read.context for read in self._reads), self._start], tokens)
        (read,) = yield [feed._replace(guess=partial(_guess, tokens))]
        self._reads = [*reversed(read.ahead), read]
        return read.scores


def _guess(tokens: Ids) -> Ids:
    """Answers quote their prompt: expect what followed the last tokens when they last appeared."""
    ids = np.array(tokens)
    places = np.flatnonzero(ids[:-1] == ids[-1])
    if not len(places):
        return ()
    closer = places[ids[places - 1] == ids[-2]]
    start, length = (closer[-1] + 1, 10) if len(closer) else (places[-1] + 1, 4)
    return tokens[start : start + length]


def _continue(known: list[Context], tokens: Ids, options: Ids = ()) -> Feed:
    context = next(one for one in known if tokens[: len(one.tokens)] == one.tokens)
    return Feed(context, tokens[len(context.tokens) :], options)


def _pick(
    scores: NextTokenScores,
    matcher: llguidance.LLMatcher | None,
    temperature: float,
    random: torch.Generator,
) -> int:
    bits = matcher.compute_bitmask() if matcher else None
    if temperature == 0:
        for token in scores.likeliest:
            if bits is None or bits[token // 8] >> token % 8 & 1:
                return token
    logits = scores.logits.float().cpu().numpy()
    if bits is not None:
        allowed = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(logits), bitorder="little")
        logits = np.where(allowed, logits, -np.inf)
    if temperature == 0:
        return int(logits.argmax())
    weights = torch.from_numpy(logits / temperature).softmax(-1)
    return int(torch.multinomial(weights, 1, generator=random))
