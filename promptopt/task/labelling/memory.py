"""Labels rows that are in memory, and remembers every text for the calls that follow."""

import logging
from io import BytesIO
from pathlib import Path
from typing import Any

from promptopt.data.records import InMemory
from promptopt.data.tables import Labelled
from promptopt.data.writers.columns import with_prediction
from promptopt.kinds.base import Prediction
from promptopt.models.cache import Cache
from promptopt.task.chain import Chain
from promptopt.task.labelling.journal import Journal
from promptopt.task.labelling.options import LabelOptions
from promptopt.task.labelling.output import predicted
from promptopt.task.labelling.run import Run
from promptopt.task.labelling.source import Source, columns_for
from promptopt.task.labelling.work import Kept, Work

log = logging.getLogger(__name__)


class Memory:
    """Its predictions hold offsets, labels and hashes of texts, but no text."""

    def __init__(self, chain: Chain, cache: Path | Cache, kept: Kept) -> None:
        self._chain, self._cache, self._kept = chain, cache, kept
        self._journal = Journal(None)

    def close(self) -> None:
        self._journal.close()

    def label(self, rows: InMemory, options: LabelOptions) -> Labelled:
        work, journal, kind = self._work(rows, options), self._journal, self._chain.kind
        Run(work, journal).ask()
        errors = journal.errors
        for error, where in work.first_failed(journal).items():
            share = f"{errors[error]:,} of {work.source.rows:,}"
            log.warning("%s rows failed: %s. The first is %s.", share, error, where)
        entries = [entry for page in work.source.pages() for entry in page]
        return Labelled(
            [with_prediction(r, predicted(kind, journal.prediction(k))) for _, k, r in entries],
            [entry.row.where for entry in entries],
            [*predicted(kind, Prediction(None))],
        )

    def estimate(self, rows: InMemory, options: LabelOptions) -> dict[str, Any]:
        work = self._work(rows, options)
        run = Run(work, self._journal)
        run.ask()
        return work.estimate(self._journal, run.used, run.reaching)

    def _work(self, rows: InMemory, options: LabelOptions) -> Work:
        chain = self._chain
        source = Source(rows, BytesIO(), chain.context, chain.hints)
        if rows.records:
            source.read(columns_for(rows, chain.columns, options), None, lambda entry: None)
        self._journal.go_on(source.pages())
        return Work(chain, source, options, self._cache, self._kept)
