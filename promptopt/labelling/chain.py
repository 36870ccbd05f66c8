"""One or more frozen tasks as one stage: detect posts, extract their spans, code each span."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from promptopt.data.column_names import listed
from promptopt.data.columns import Columns
from promptopt.data.terminology.dictionary import load_dictionary, store_dictionary
from promptopt.data.terminology.read import read_dictionary
from promptopt.errors import InputError
from promptopt.kinds.base import LinkKind, SupportsWindows
from promptopt.models import Model, ModelSettings, check_name, record_consent
from promptopt.results import ChainInfo, FrozenInfo
from promptopt.stages.base import PredictContext, Stage
from promptopt.stages.compose.chain import Coding, Member
from promptopt.stages.compose.sequence import Filtered
from promptopt.task.frozen import Frozen

log = logging.getLogger(__name__)

type Choice = str | Mapping[str, str] | None
"""A model in place of the frozen ones: for every task, or by the task's name."""

_ORDER = (
    "A chain is tasks with one positive and one negative class, then a spans task, then a link "
    "task. Each part may be left out, but a link task needs the spans task."
)
_LIMITS = ("concurrency", "requests_per_minute", "tokens_per_minute")


class Chain:
    """Frozen tasks joined into one stage, with the model that each one uses."""

    def __init__(
        self, tasks: Sequence[Frozen], model: Choice = None, span_types: Sequence[str] = ()
    ) -> None:
        self.tasks, self.span_types = tasks, tuple(sorted(set(span_types)))
        self.names = _names(tasks)
        self._chosen = _chosen(model, self.names)
        self.members = [self._member(*pair) for pair in zip(tasks, self.names, strict=True)]
        self.dictionary = tasks[-1].pipeline.spec.dictionary
        self.codes_spans = len(tasks) > 1 and isinstance(self.members[-1].kind, LinkKind)
        self.root = self._joined()
        self.kind = self.root.kind
        self.context = sorted({name for task in tasks for name in task.pipeline.columns})
        self.optional_columns = sorted(
            {name for task in tasks for name in task.pipeline.optional_columns}
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.tasks, self._chosen, self.span_types)

    @classmethod
    def load(
        cls, paths: Sequence[Path], model: Choice, span_types: Sequence[str], terms: str | None
    ) -> Chain:
        if not paths:
            raise InputError("Name a frozen file. `promptopt freeze` writes one.")
        given = store_dictionary(read_dictionary(terms)) if terms else None
        chain = cls([Frozen.load(path) for path in paths], model, span_types)
        if given not in (None, chain.dictionary):
            raise InputError(
                f"{terms} is not the dictionary that {paths[-1]} was frozen with. To code to it, "
                "name it in the task file, run `promptopt train` and freeze again."
                if chain.dictionary
                else "--terms has no use here, since no task codes mentions."
            )
        if chain.dictionary:
            load_dictionary(chain.dictionary)  # Or fail now, before any input is read.
        chain._warn()
        return chain

    @property
    def hash(self) -> str:
        hashes = [task.hash for task in self.tasks]
        joined = hashlib.sha256(json.dumps([hashes, self.span_types]).encode()).hexdigest()
        return hashes[0] if len(hashes) == 1 else joined

    @property
    def model(self) -> str | None:
        """Each task's in turn, where they differ. None if no task has a prompt."""
        names = [member.model for member in self.members if member.prompts]
        return ", ".join(names) if len(set(names)) > 1 else next(iter(names), None)

    @property
    def columns(self) -> Columns:
        """Those that the input is likely to have."""
        own = [task.pipeline.spec.data.columns for task in self.tasks]
        if len(own) == 1:
            return own[0]
        if any(columns.more_text for columns in own):
            raise InputError("A task with several inputs cannot be chained. Run it on its own.")
        posts = reversed(own[: -1 if self.codes_spans else None])
        named = (c.model_dump(include={"text", "tokens", "id"}, exclude_none=True) for c in posts)
        return Columns(**{role: name for roles in named for role, name in roles.items()})

    @property
    def settings(self) -> ModelSettings:
        """The strictest of each limit, since every task sees the same text."""
        each = [task.pipeline.spec.model_settings for task in self.tasks]
        limits = {
            name: min(filter(None, (getattr(own, name) for own in each)), default=None)
            for name in _LIMITS
        }
        return ModelSettings(
            local_only=any(own.local_only for own in each),
            engine=next((own.engine for own in each if "vllm" in own.engine), {}),  # For Ray.
            timeout=max(own.timeout for own in each),
            **limits,
        )

    def consent(self) -> None:
        """Remembers the models that the user named."""
        for name in set(self._chosen.values()):
            record_consent(name)

    def models(self, context: PredictContext) -> list[Model]:
        """Refuses, before any task has spent, a model that a later task may not use."""
        return [p.model(member.own(context)) for member in self.members for p in member.prompts]

    def about(self) -> ChainInfo:
        """What an output records of how it was made."""
        tasks: list[FrozenInfo] = [
            {
                "task": name,
                "version": task.version,
                "prompt_sha256": task.hash,
                "model": member.model or None,
                "frozen_model": task.model,
            }
            for name, task, member in zip(self.names, self.tasks, self.members, strict=True)
        ]
        about = cast(ChainInfo, tasks[0]) if len(tasks) == 1 else ChainInfo(tasks=tasks)
        if self.span_types:
            about["span_types"] = list(self.span_types)
        if self.dictionary:
            about["dictionary"] = load_dictionary(self.dictionary).about()
        return about

    def _member(self, task: Frozen, name: str) -> Member:
        model = self._chosen.get(name, task.model) if task.model else ""
        shown = name if len(self.tasks) > 1 else ""
        return Member(task.pipeline.root, shown, model, task.pipeline.spec.model_settings)

    def _joined(self) -> Stage:
        last: Stage
        *filters, last = self.members
        if self.codes_spans:
            last = self._coding(filters.pop(), last)
        elif self.span_types:
            raise InputError("--span-types has no use here, since no spans are coded.")
        for member in filters:
            if member.kind.nothing not in member.kind.labels:
                raise InputError(f"{member.name} cannot turn posts down. {_ORDER}")
        if filters and last.kind.nothing is None:
            raise InputError(f"{last.name} has no label for a post that is turned down. {_ORDER}")
        return Filtered(filters, last) if filters else last

    def _coding(self, finder: Stage, linker: Stage) -> Coding:
        if not isinstance(finder.kind, SupportsWindows):
            raise InputError(f"{finder.name} finds no spans for {linker.name} to code. {_ORDER}")
        types = finder.kind.labels
        if unknown := set(self.span_types).difference(types):
            raise InputError(
                f"{finder.name} has no span type {unknown.pop()!r}. Its types are {listed(types)}."
            )
        assert isinstance(linker.kind, LinkKind)
        return Coding(linker.kind.events(), finder, linker, self.span_types or types)

    def _warn(self) -> None:
        for task, member in zip(self.tasks, self.members, strict=True):
            if task.model and member.model != task.model:
                log.warning(
                    "The frozen scores%s were measured with %s, so they no longer apply with %s.",
                    *(member.name and f" of {member.name}", task.model, member.model),
                )
        if self._chosen and self.model is None:
            log.warning("No stage asks a language model, so --model changes nothing.")
        types = self.members[-2].kind.labels if self.codes_spans else ()
        if len(types) > 1 and not self.span_types:
            log.info("Coding spans of every type: %s. --span-types names fewer.", listed(types))


def _names(tasks: Sequence[Frozen]) -> list[str]:
    """Tasks from two workspaces may share a name."""
    names = [task.pipeline.snapshot.task for task in tasks]
    return [f"{name}#{at + 1}" if names.count(name) > 1 else name for at, name in enumerate(names)]


def _chosen(model: Choice, names: Sequence[str]) -> dict[str, str]:
    chosen = dict.fromkeys(names, model) if isinstance(model, str) else dict(model or {})
    for task, name in chosen.items():
        if task not in names:
            raise InputError(f"No task {task!r} to give a model. The tasks are {listed(names)}.")
        check_name(name)
    return chosen
