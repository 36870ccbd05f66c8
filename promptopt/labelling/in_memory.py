"""Labels rows that are in memory, and remembers every text for the calls that follow."""

import logging
from io import BytesIO
from pathlib import Path

from promptopt.data.in_memory import LabelledRows
from promptopt.data.records import InMemory
from promptopt.data.writers.columns import with_prediction
from promptopt.kinds.base import Prediction
from promptopt.labelling.chain import Chain
from promptopt.labelling.dispatch import LabelRun
from promptopt.labelling.input import SpooledInput, columns_for
from promptopt.labelling.job import LabelJob, SharedResources
from promptopt.labelling.journal import Journal
from promptopt.labelling.options import LabelOptions
from promptopt.labelling.output import predicted
from promptopt.models.cache import Cache
from promptopt.results import LabelEstimate

log = logging.getLogger(__name__)


class InMemoryLabelling:
    """Its predictions hold offsets, labels and hashes of texts, but no text."""

    def __init__(self, chain: Chain, cache: Path | Cache, resources: SharedResources) -> None:
        self._chain, self._cache, self._resources = chain, cache, resources
        self._journal = Journal(None, chain.kind)

    def close(self) -> None:
        self._journal.close()

    def label(self, rows: InMemory, options: LabelOptions) -> LabelledRows:
        job, journal, kind = self._job(rows, options), self._journal, self._chain.kind
        LabelRun(job, journal).ask()
        errors = journal.errors
        for error, where in job.first_failed(journal).items():
            share = f"{errors[error]:,} of {job.source.rows:,}"
            log.warning("%s rows failed: %s. The first is %s.", share, error, where)
        if dropped := journal.dropped_items:
            log.warning("%s items were dropped from the model's answers.", f"{dropped:,}")
        entries = [entry for page in job.source.pages() for entry in page]
        return LabelledRows(
            [with_prediction(r, predicted(kind, journal.prediction(k))) for _, k, r in entries],
            [entry.row.where for entry in entries],
            [*predicted(kind, Prediction(None))],
        )

    def estimate(self, rows: InMemory, options: LabelOptions) -> LabelEstimate:
        job = self._job(rows, options)
        run = LabelRun(job, self._journal)
        run.ask()
        return job.estimate(self._journal, run.used, run.llm_rows)

    def _job(self, rows: InMemory, options: LabelOptions) -> LabelJob:
        chain = self._chain
        source = SpooledInput(rows, BytesIO(), chain.context, chain.optional_columns)
        if rows.records:
            source.read(columns_for(rows, chain.columns, options), lambda entry: None)
        self._journal.switch_rows(source.pages())
        return LabelJob(chain, source, options, self._cache, self._resources)
