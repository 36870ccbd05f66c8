"""Asks for the rows that a job still lacks, here or on a cluster, and saves each chunk."""

import gc
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from promptopt.errors import BudgetSpent, Stopped
from promptopt.kinds.base import Prediction
from promptopt.labelling.chunks import Chunk
from promptopt.labelling.job import LabelJob
from promptopt.labelling.journal import Breakdown, Journal
from promptopt.labelling.ray.cluster import ask_cluster
from promptopt.labelling.ray.replica import ReplicaConfig
from promptopt.labelling.scheduler import ask_chunks, dry_run_chunks
from promptopt.models import Usage
from promptopt.models.endpoints import Endpoint
from promptopt.stages.base import PredictContext
from promptopt.util.sync import result_of

MAX_FAILURES_IN_A_ROW = 2000
"""After this many consecutive failed rows the job stops, since the rest would likely fail too."""


class LabelRun:
    """One pass over a job: it labels the rows that the journal lacks, or estimates their cost."""

    def __init__(self, job: LabelJob, journal: Journal) -> None:
        self.used: Breakdown = {}
        """What reached a model in this run; in a dry run, what would."""
        self.spent = Usage()
        """What this machine has used for the job, over all its runs."""
        self.llm_rows = 0
        """In a dry run, the rows that would reach a language model."""
        self._job, self._journal, self._progress = job, journal, job.options.progress
        self._done, self._failing = journal.labelled, 0

    def ask(self) -> None:
        total, options = self._job.source.rows, self._job.options
        self._progress(self._done, total)
        try:
            if options.ray is not None and not options.dry_run:
                self._on_cluster(options.ray)
            else:
                with _infrequent_gc():
                    result_of(self._in_this_process())
        except Stopped as stop:
            done = f"{self._done:,} of {total:,} rows are finished"
            if isinstance(stop, BudgetSpent):  # Rows finish a chunk at a time.
                done += ", and any answers for the others are kept"
            raise type(stop)(f"{stop} {done}.") from None
        finally:
            if not options.dry_run:
                self._job.resources.usage += sum(self.used.values(), Usage())

    async def _in_this_process(self) -> None:
        job, journal = self._job, self._journal
        models, chunks = job.models(), job.chunks(journal)
        context = PredictContext(models, "", job.options.pack, on_status=job.options.on_status)
        try:
            async with models:
                if job.options.dry_run:
                    self.llm_rows = await dry_run_chunks(job.chain, context, chunks, self._count)
                else:
                    await ask_chunks(job.chain, context, chunks, self._save)
        finally:  # Closing the models collects the calls that were in flight.
            self.used, self.spent = models.breakdown, models.spent
            journal.add_dropped(models.dropped)

    def _on_cluster(self, address: str) -> None:
        job, journal = self._job, self._journal
        config = result_of(self._config())
        waiting = job.source.rows - self._done
        replicas: dict[str, Breakdown] = {}
        with closing(ask_cluster(address, config, job.chunks(journal), waiting)) as reports:
            for report in reports:
                replicas[report.replica] = report.usage
                self.used = _summed(replicas.values())
                journal.set_remote_usage(report.replica, report.usage)
                journal.add_dropped(report.dropped)
                for chunk, predictions in report.done:
                    self._save(chunk, predictions)
                if report.fault:
                    raise report.fault

    async def _config(self) -> ReplicaConfig:
        job, chain = self._job, self._job.chain
        async with job.models() as models:
            # This refuses bad settings, and a model that this user has not chosen.
            asked = chain.models(PredictContext(models, ""))
        self.spent = models.spent
        chosen = {m.name: Endpoint.of(m.name).url for m in asked if not m.in_process}
        in_process = any(m.in_process for m in asked) or any(s.width for s in chain.root.walk())
        return ReplicaConfig(
            pickle.dumps(chain), job.options.pack, job.settings, chosen, in_process
        )

    def _save(self, chunk: Chunk, predictions: list[Prediction]) -> None:
        self._journal.save(
            chunk.numbers, predictions, 1 if chunk.attempt else self._job.options.pack
        )
        self._count(chunk)
        if not chunk.attempt:
            useless = all(prediction.value is None for prediction in predictions)
            self._failing = self._failing + len(predictions) if useless else 0
        if self._failing >= MAX_FAILURES_IN_A_ROW:
            raise Stopped(
                f"The last {self._failing:,} rows all failed ({predictions[-1].error}). Check the "
                "model with `promptopt eval` before you go on."
            )

    def _count(self, chunk: Chunk) -> None:
        self._done += sum(chunk.copies)
        self._progress(self._done, self._job.source.rows)


def _summed(parts: Iterable[Breakdown]) -> Breakdown:
    whole: Breakdown = defaultdict(Usage)
    for part in parts:
        for names, used in part.items():
            whole[names] += used
    return whole


@contextmanager
def _infrequent_gc() -> Iterator[None]:
    """By default, garbage collection of the pending rows takes a fifth of the time."""
    before = gc.get_threshold()
    gc.set_threshold(50_000, 2, 2)
    try:
        yield
    finally:
        gc.set_threshold(*before)
