"""Rows to label with a chain, wherever they come from and go to."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from promptopt.labelling.chain import Chain
from promptopt.labelling.chunks import Chunk, waiting_chunks
from promptopt.labelling.input import SpooledInput
from promptopt.labelling.journal import Breakdown, Journal
from promptopt.labelling.options import LabelOptions
from promptopt.models import Budget, Models, ModelSettings, Usage
from promptopt.models.cache import Cache
from promptopt.models.registry import Engines
from promptopt.models.usage import itemised
from promptopt.results import LabelEstimate


@dataclass
class SharedResources:
    """The loaded engines and the usage total, which one `Labeller` keeps across its jobs."""

    engines: Engines = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    """What has reached a model, also in jobs that were stopped."""


@dataclass(frozen=True)
class LabelJob:
    """Some rows, the frozen tasks to label them with, and the options for doing so."""

    chain: Chain
    source: SpooledInput
    options: LabelOptions
    cache: Path | Cache
    resources: SharedResources

    @property
    def name(self) -> str | None:
        """Caps cover all the runs that have this name."""
        return None

    @property
    def settings(self) -> ModelSettings:
        concurrency = self.options.concurrency
        return self.chain.settings.model_copy(
            update={"concurrency": concurrency} if concurrency else {}
        )

    def models(self) -> Models:
        options = self.options
        return Models(
            self.cache,
            self.settings,
            Budget(options.max_calls, options.max_cost, self.name),
            batch=options.batch,
            dry_run=options.dry_run,
            engines=self.resources.engines,
        )

    def chunks(self, journal: Journal) -> Iterator[Chunk]:
        return waiting_chunks(self.source, journal, self.options.pack)

    def first_failed(self, journal: Journal) -> dict[str, str]:
        """For each of the commonest causes of failure, where its first row stands."""
        numbers = journal.first_failed
        places = self.source.places(set(numbers.values()))
        return {error: places[number] for error, number in numbers.items()}

    def estimate(self, journal: Journal, estimated: Breakdown, llm_rows: int) -> LabelEstimate:
        return {
            "dry_run": True,
            "rows": self.source.rows,
            "labelled": journal.labelled,
            "llm_rows": llm_rows,
            "model": self.chain.model,
            "usage": Usage().as_dict(),
            "estimate": sum(estimated.values(), Usage()).as_dict(),
            "breakdown": itemised(estimated),
        }
