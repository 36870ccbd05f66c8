"""Drives vLLM step by step. Its own batch call would let one bad prompt abort all the others."""

import logging
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from multiprocessing import active_children
from typing import Any

from vllm import LLM, RequestOutput, SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.inputs import tokens_input
from vllm.lora.request import LoRARequest
from vllm.sampling_params import MAX_LOGPROB_TOKEN_IDS, RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.exceptions import EngineDeadError

from promptopt.errors import InputError, Stopped
from promptopt.models.adapter import Adapter
from promptopt.models.engines.choices import Fork, choose, spell, weigh
from promptopt.models.engines.tokens import ChatTokenizer, Ids, out_of_room, sampling_seed, styled
from promptopt.models.engines.vllm.watchdog import Watchdog
from promptopt.models.hf.weights import VllmSettings, Weights
from promptopt.models.request import Answer, Message, Request, Tokens

log = logging.getLogger(__name__)

type _Call = tuple[Ids, SamplingParams]
_Decoding = Generator[list[_Call], list[RequestOutput], Answer]

_LORA_RANKS = (32, 64, 128, 256, 320, 512)
"""vLLM fixes the highest rank when it starts. The first covers the adapters of every recipe."""
_JOINING = 256
"""Requests tokenised in one step, so that the first answers do not wait for the last prompts."""


@dataclass
class _VllmRow:
    """A request that is being answered."""

    decoding: _Decoding
    lora: LoRARequest | None
    outputs: dict[str, RequestOutput | None] = field(default_factory=dict)
    """By vLLM's request id, in the order asked."""


class VllmEngine:
    """Runs requests on vLLM, which starts once it is known whether any has an adapter."""

    def __init__(self, weights: Weights, settings: VllmSettings) -> None:
        self._weights, self._settings = weights, settings
        self._watchdog: Watchdog | None = None
        self._rank = 0
        self._loras: dict[Adapter, LoRARequest] = {}
        self._waiting: dict[int, Request] = {}
        self._rows: dict[int, _VllmRow] = {}

    def add(self, ticket: int, request: Request) -> None:
        self._waiting[ticket] = request

    def drop(self, ticket: int) -> None:
        self._waiting.pop(ticket, None)
        if row := self._rows.pop(ticket, None):
            self._engine.abort_request(list(row.outputs))

    def step(self) -> list[tuple[int, Answer]]:
        try:
            return [*self._admit(), *self._collect()]
        except VLLMValidationError as error:
            raise InputError(f"vLLM refuses the request: {error}") from error
        except EngineDeadError as error:
            raise Stopped(
                "vLLM has stopped; its log above says why. Run the same command to resume."
            ) from error

    def close(self) -> None:
        if self._watchdog:
            self._engine.engine_core.shutdown()
            self._watchdog.dismiss()
            self._watchdog = None

    def _restart(self, rank: int) -> None:
        self.close()
        options = self._settings.model_dump(exclude={"adapter", "revision"}, exclude_none=True)
        if rank:
            options |= {"enable_lora": True, "max_lora_rank": rank}
        others = set(active_children())
        llm = _start(self._weights, options)
        self._watchdog = Watchdog(
            child.pid for child in set(active_children()) - others if child.pid
        )
        self._llm, self._engine, self._rank = llm, llm.llm_engine, rank
        self._limit: int = self._engine.model_config.max_model_len
        self._chat = ChatTokenizer(llm.get_tokenizer())

    def _admit(self) -> Iterator[tuple[int, Answer]]:
        joining = dict(islice(self._waiting.items(), _JOINING))
        rank = max((_room_for(r.adapter) for r in joining.values() if r.adapter), default=0)
        restart = not self._watchdog or rank > self._rank
        new = {r.adapter for r in joining.values() if r.adapter and r.adapter not in self._loras}
        if self._rows and (restart or new):  # Both need vLLM to be idle.
            return
        if restart:
            self._restart(rank)
        for adapter in new:
            self._register(adapter)
        for ticket, request in joining.items():
            del self._waiting[ticket]
            answer = self._choose if request.choices else self._write
            decoding = answer(request, self._chat.prompt(request.messages))
            self._rows[ticket] = _VllmRow(
                decoding, request.adapter and self._loras[request.adapter]
            )
            yield from self._resume(ticket)

    def _register(self, adapter: Adapter) -> None:
        """Checks that it has an effect: vLLM silently skips layers whose names it does not know."""
        # vLLM knows an adapter by its number, and its cached prefixes by its name.
        lora = LoRARequest(adapter.identity, len(self._loras) + 1, str(adapter.folder))
        if self._probe(lora) == self._probe(None):
            raise InputError(
                f"vLLM ignores the adapter in {adapter.folder}: the output of "
                f"{self._weights.source} is the same without it. Name the model as local: instead."
            )
        if adapter.on_4bit:
            log.warning(
                "%s was trained on 4-bit weights, which only local: can load. vLLM runs it on the "
                "full weights, so its answers may differ.",
                adapter.folder,
            )
        self._loras[adapter] = lora

    def _probe(self, lora: LoRARequest | None) -> dict[int, float]:
        """Scores from a batch of one and no cached prefix, so that nothing else can change them."""
        prompt = tokens_input(list(self._chat.prompt([Message("user", "Hello")])))
        params = SamplingParams(
            max_tokens=1, temperature=0, logprobs=20, skip_reading_prefix_cache=True
        )
        (output,) = self._llm.generate(prompt, params, use_tqdm=False, lora_request=lora)
        return {token: one.logprob for token, one in output.outputs[0].logprobs[0].items()}

    def _collect(self) -> Iterator[tuple[int, Answer]]:
        # With nothing to do, vLLM's step would wait for ever.
        for output in self._engine.step() if self._rows else ():
            if output.outputs[0].finish_reason in ("abort", "error"):
                raise Stopped("vLLM gave up on a request. Run the same command to resume.")
            ticket = int(output.request_id.partition(".")[0])
            outputs = self._rows[ticket].outputs
            outputs[output.request_id] = output
            if all(outputs.values()):
                yield from self._resume(ticket)

    def _resume(self, ticket: int) -> Iterator[tuple[int, Answer]]:
        row = self._rows[ticket]
        try:
            calls = (
                row.decoding.send(list(row.outputs.values())) if row.outputs else next(row.decoding)
            )
        except StopIteration as done:
            del self._rows[ticket]
            yield ticket, done.value
            return
        row.outputs = {f"{ticket}.{index}": None for index in range(len(calls))}
        for name, (ids, params) in zip(row.outputs, calls, strict=True):
            self._engine.add_request(name, tokens_input(list(ids)), params, lora_request=row.lora)

    def _write(self, request: Request, prompt: Ids) -> _Decoding:
        if (room := min(request.max_tokens, self._limit - len(prompt))) < 1:
            return Answer("", "too_long")
        grammar = StructuredOutputsParams(json=styled(request.schema)) if request.schema else None
        params = SamplingParams(
            max_tokens=room,
            temperature=request.temperature,
            seed=sampling_seed(request) if request.temperature else None,
            structured_outputs=grammar,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        (output,) = yield [(prompt, params)]
        (written,) = output.outputs
        finish = "stop" if written.finish_reason == "stop" else out_of_room(request, room)
        tokens = replace(_input(prompt, output), output=len(written.token_ids))
        return Answer(written.text, finish, tokens=tokens)

    def _choose(self, request: Request, prompt: Ids) -> _Decoding:
        spelled = spell(self._chat, request.choices)
        if len(prompt) + max(map(len, spelled.values())) > self._limit:
            return Answer("", "too_long")
        weighing, tokens = weigh(spelled), None
        try:
            forks = next(weighing)
            while True:
                asked = [(fork, part) for fork in forks for part in _parts(fork)]
                outputs = yield [(prompt + fork.path, _scoring(part)) for fork, part in asked]
                tokens = tokens or _input(prompt, outputs[0])
                scores: dict[Fork, list[float]] = {fork: [] for fork in forks}
                for (fork, part), output in zip(asked, outputs, strict=True):
                    scores[fork] += [output.outputs[0].logprobs[0][id_].logprob for id_ in part]
                forks = weighing.send(list(scores.values()))
        except StopIteration as done:
            return choose(done.value, replace(tokens or Tokens(), output=1))


def _start(weights: Weights, options: dict[str, Any]) -> LLM:
    log.info("Starting vLLM with %s", weights.source)
    try:
        return LLM(
            weights.source,
            revision=weights.commit,
            tokenizer_revision=weights.commit,
            trust_remote_code=False,
            load_format="safetensors",
            config_format="hf",  # Not Mistral's own formats, which have no chat template.
            tokenizer_mode="hf",
            generation_config="vllm",  # Not the sampling defaults that came with the model.
            structured_outputs_config={"backend": "guidance"},
            max_logprobs=MAX_LOGPROB_TOKEN_IDS,
            use_tqdm_on_load=False,
            **options,
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"vLLM cannot start {weights.source}: {error}\nIf memory is short, lower the engine "
            "setting max_model_len, or raise gpu_memory_utilization or tensor_parallel_size."
        ) from error


def _room_for(adapter: Adapter) -> int:
    if adapter.rank > _LORA_RANKS[-1]:
        raise InputError(f"{adapter.folder}: vLLM takes ranks of at most {_LORA_RANKS[-1]}.")
    return min(size for size in _LORA_RANKS if size >= adapter.rank)


def _parts(fork: Fork) -> list[Ids]:
    size = MAX_LOGPROB_TOKEN_IDS
    return [fork.options[start : start + size] for start in range(0, len(fork.options), size)]


def _scoring(options: Ids) -> SamplingParams:
    return SamplingParams(
        max_tokens=1,
        temperature=0,
        logprobs=len(options),
        logprob_token_ids=list(options),
        detokenize=False,
        output_kind=RequestOutputKind.FINAL_ONLY,
    )


def _input(prompt: Ids, output: RequestOutput) -> Tokens:
    return Tokens(input=len(prompt), cached=min(len(prompt), output.num_cached_tokens or 0))
