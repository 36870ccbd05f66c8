"""One prompt, one model, one input and one output, and the accounts given of them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from promptopt.data.dictionary import kept
from promptopt.data.text import digest
from promptopt.models import Budget, Models, ModelSettings, Usage
from promptopt.models.usage import itemised
from promptopt.task.frozen import Frozen
from promptopt.task.labelling.chunks import Chunk, waiting_chunks
from promptopt.task.labelling.journal import Breakdown, Journal
from promptopt.task.labelling.options import LabelOptions
from promptopt.task.labelling.output import Output
from promptopt.task.labelling.place import Place, differences
from promptopt.task.labelling.source import Source


@dataclass(frozen=True)
class Job:
    frozen: Frozen
    frozen_text: str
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

    @property
    def settings(self) -> ModelSettings:
        settings, concurrency = self.frozen.pipeline.spec.model_settings, self.options.concurrency
        return settings.model_copy(update={"concurrency": concurrency} if concurrency else {})

    def models(self) -> Models:
        options = self.options
        run = "label " + digest(json.dumps([self.place.journal.name, self.identity]))
        budget = Budget(options.max_calls, options.max_cost, run)
        return Models(
            self.place.cache, self.settings, budget, batch=options.batch, dry_run=options.dry_run
        )

    def chunks(self, journal: Journal) -> Iterator[Chunk]:
        return waiting_chunks(self.source, journal, self.options.pack)

    def is_finished(self, record: Mapping[str, Any]) -> bool:
        """Whether the side file tells of just this output, with no row worth another try."""
        return (
            not differences(record, self.identity)
            and record.get("failed") == self.source.empty
            and record.get("written_as") == self.output.settings
            and self.place.is_intact(record)
        )

    def record(self, journal: Journal, spent: Usage) -> dict[str, Any]:
        """For the side file: the whole job, over all its runs."""
        named = self.frozen.pipeline.spec.dictionary
        return {
            "task": self.frozen.pipeline.snapshot.task,
            "version": self.frozen.version,
            **self.identity,
            "frozen_model": self.frozen.model,
            **({"dictionary": kept(named).about()} if named else {}),
            "rows": self.source.rows,
            "failed": self.source.rows - journal.labelled,
            "empty": self.source.empty,
            "errors": journal.errors,
            "pack": journal.packs,
            "usage": (spent + journal.remote_usage).as_dict(),
            "dropped_parameters": journal.dropped,
            "written_as": self.output.settings,
        }

    def result(self, record: Mapping[str, Any], used: Breakdown) -> dict[str, Any]:
        copied = ("rows", "failed", "empty", "errors", "model", "dropped_parameters")
        return {
            **{name: record[name] for name in copied},
            "output": str(self.place.output),
            "side_file": str(self.place.side),
            "usage": sum(used.values(), Usage()).as_dict(),
            "breakdown": itemised(used),
            "total_usage": record["usage"],
        }

    def estimate(self, journal: Journal, likely: Breakdown) -> dict[str, Any]:
        return {
            "dry_run": True,
            "rows": self.source.rows,
            "labelled": journal.labelled,
            "model": self.model,
            "usage": Usage().as_dict(),
            "estimate": sum(likely.values(), Usage()).as_dict(),
            "breakdown": itemised(likely),
        }
