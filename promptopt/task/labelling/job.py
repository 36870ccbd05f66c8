"""One prompt, one model, one input and one output: the asking, and the account of it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from promptopt.data.text import digest
from promptopt.errors import Stopped
from promptopt.kinds.base import Prediction
from promptopt.models import Budget, Models, ModelSettings, Usage
from promptopt.stages.base import Asking
from promptopt.task.frozen import Frozen
from promptopt.task.labelling.asking import ask_chunks, rehearse
from promptopt.task.labelling.chunks import Chunk, waiting_chunks
from promptopt.task.labelling.journal import Breakdown, Journal
from promptopt.task.labelling.options import LabelOptions, Progress
from promptopt.task.labelling.output import Output
from promptopt.task.labelling.place import Place, differences
from promptopt.task.labelling.source import Source


@dataclass(frozen=True)
class Job:
    frozen: Frozen
    model: str
    source: Source
    output: Output
    place: Place
    options: LabelOptions

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "prompt_sha256": self.frozen.hash,
            "model": self.model,
            "input_sha256": self.source.digest,
        }

    def is_finished(self, record: Mapping[str, Any]) -> bool:
        """Whether the side file tells of just this output, with no row worth another try."""
        return (
            not differences(record, self.identity)
            and record.get("failed") == self.source.empty
            and record.get("written_as") == self.output.settings
            and self.place.is_intact(record)
        )

    async def estimate(self, journal: Journal) -> dict[str, Any]:
        pack = self.options.pack
        async with self._models() as models:
            chunks = waiting_chunks(self.source, journal, pack)
            await rehearse(self.frozen.pipeline, Asking(models, self.model, pack), chunks)
        return {
            "dry_run": True,
            "rows": self.source.rows,
            "labelled": journal.labelled,
            "model": self.model,
            "usage": Usage().as_dict(),
            "estimate": models.usage.as_dict(),
            "breakdown": _listed(models.breakdown),
        }

    async def ask(self, journal: Journal, progress: Progress) -> tuple[Breakdown, dict[str, Any]]:
        """What this run used, and the side file's account of the whole job."""
        pack, total, done = self.options.pack, self.source.rows, journal.labelled
        remote: Breakdown = defaultdict(Usage)

        def save(chunk: Chunk, predictions: list[Prediction]) -> None:
            nonlocal done
            journal.save(chunk.numbers, predictions, 1 if chunk.attempt else pack)
            done += chunk.copies
            progress(done, total)

        progress(done, total)
        chunks = waiting_chunks(self.source, journal, pack)
        try:
            async with self._models() as models:
                asking = Asking(models, self.model, pack)
                await ask_chunks(self.frozen.pipeline, asking, chunks, save)
        except Stopped as stop:
            raise type(stop)(f"{stop} {done:,} of {total:,} rows are saved.") from None
        return models.breakdown | remote, self._record(journal, models.spent, models.dropped)

    def result(self, record: Mapping[str, Any], used: Breakdown) -> dict[str, Any]:
        return {
            **{name: record[name] for name in ("rows", "failed", "empty", "errors", "model")},
            "output": str(self.place.output),
            "side_file": str(self.place.side),
            "usage": sum(used.values(), Usage()).as_dict(),
            "breakdown": _listed(used),
            "total_usage": record["usage"],
            "dropped_parameters": record["dropped_parameters"],
        }

    @property
    def _settings(self) -> ModelSettings:
        settings, concurrency = self.frozen.pipeline.spec.model_settings, self.options.concurrency
        return settings.model_copy(update={"concurrency": concurrency} if concurrency else {})

    def _models(self) -> Models:
        options = self.options
        run = "label " + digest(json.dumps([self.place.journal.name, self.identity]))
        budget = Budget(options.max_calls, options.max_cost, run)
        return Models(
            self.place.cache, self._settings, budget, batch=options.batch, dry_run=options.dry_run
        )

    def _record(
        self, journal: Journal, spent: Usage, dropped: Mapping[str, list[str]]
    ) -> dict[str, Any]:
        return {
            "task": self.frozen.pipeline.snapshot.task,
            "version": self.frozen.version,
            **self.identity,
            "frozen_model": self.frozen.model,
            "rows": self.source.rows,
            "failed": self.source.rows - journal.labelled,
            "empty": self.source.empty,
            "errors": journal.errors,
            "pack": journal.packs,
            "usage": spent.as_dict(),
            "dropped_parameters": dropped,
            "written_as": self.output.settings,
        }


def _listed(breakdown: Breakdown) -> list[dict[str, Any]]:
    return [
        {"model": model, "stage": stage, **usage.as_dict()}
        for (model, stage), usage in breakdown.items()
    ]
