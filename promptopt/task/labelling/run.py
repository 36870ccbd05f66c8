"""Asks for the rows that a job still lacks, here or on a cluster, and saves each chunk."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager

from promptopt.errors import BudgetSpent, Stopped
from promptopt.kinds.base import Prediction
from promptopt.models import Usage, check_name
from promptopt.models.endpoints import ENGINES, Endpoint
from promptopt.stages.base import Asking
from promptopt.task.labelling.asking import ask_chunks, rehearse
from promptopt.task.labelling.chunks import Chunk
from promptopt.task.labelling.cluster import ask_cluster
from promptopt.task.labelling.job import Job
from promptopt.task.labelling.journal import Breakdown, Journal
from promptopt.task.labelling.options import Progress
from promptopt.task.labelling.replica import Orders
from promptopt.waiting import result_of

HOPELESS_ROWS = 2000
"""So many new rows failing on end show that the rest would be paid for only to fail too."""


class Run:
    def __init__(self, job: Job, journal: Journal, progress: Progress) -> None:
        self.used: Breakdown = defaultdict(Usage)
        """What reached a model in this run; in a dry run, what would."""
        self.spent = Usage()
        """What this machine has used for the job, over all its runs."""
        self._job, self._journal, self._progress = job, journal, progress
        self._done, self._failing = journal.labelled, 0

    def ask(self) -> None:
        total, options = self._job.source.rows, self._job.options
        self._progress(self._done, total)
        try:
            if options.ray is not None and not options.dry_run:
                self._on_cluster(options.ray)
            else:
                with _collecting_seldom():
                    result_of(self._here())
        except Stopped as stop:
            done = f"{self._done:,} of {total:,} rows are finished"
            if isinstance(stop, BudgetSpent):  # Rows finish a chunk at a time.
                done += ", and any answers for the others are kept"
            raise type(stop)(f"{stop} {done}.") from None

    async def _here(self) -> None:
        job, journal = self._job, self._journal
        async with job.models() as models:
            asking = Asking(models, job.model, job.options.pack, say=job.options.say)
            if job.options.dry_run:
                await rehearse(job.frozen.pipeline, asking, job.chunks(journal), self._count)
            else:
                try:
                    await ask_chunks(job.frozen.pipeline, asking, job.chunks(journal), self._save)
                finally:
                    journal.add_dropped(models.dropped)
        self.used, self.spent = models.breakdown, models.spent

    def _on_cluster(self, address: str) -> None:
        job, journal = self._job, self._journal
        orders = result_of(self._orders())
        waiting = job.source.rows - self._done
        replicas: dict[str, Breakdown] = {}
        with closing(ask_cluster(address, orders, job.chunks(journal), waiting)) as reports:
            for report in reports:
                replicas[report.replica] = report.usage
                journal.set_remote_usage(report.replica, report.usage)
                journal.add_dropped(report.dropped)
                for chunk, predictions in report.done:
                    self._save(chunk, predictions)
                if report.fault:
                    raise report.fault
        for usage in replicas.values():
            for names, used in usage.items():
                self.used[names] += used

    async def _orders(self) -> Orders:
        job = self._job
        names = job.frozen.pipeline.model_names(job.model)
        served = [name for name in names if check_name(name)[0] not in ENGINES]
        async with job.models() as models:
            for name in names:
                models.get(name)  # Refuses bad settings, and a model that this user has not chosen.
        self.spent = models.spent
        chosen = {name: Endpoint.of(name).url for name in served}
        pipeline = job.frozen.pipeline
        return Orders(
            job.frozen_text,
            job.model,
            job.options.pack,
            job.settings,
            chosen,
            in_process=names != served or any(stage.width for stage in pipeline.root.walk()),
            weights=pipeline.weights.folder.resolve(),
        )

    def _save(self, chunk: Chunk, predictions: list[Prediction]) -> None:
        self._journal.save(
            chunk.numbers, predictions, 1 if chunk.attempt else self._job.options.pack
        )
        self._count(chunk)
        if not chunk.attempt:
            useless = all(prediction.value is None for prediction in predictions)
            self._failing = self._failing + len(predictions) if useless else 0
        if self._failing >= HOPELESS_ROWS:
            raise Stopped(
                f"The last {self._failing:,} rows all failed ({predictions[-1].error}). Check the "
                "model with `promptopt eval` before you go on."
            )

    def _count(self, chunk: Chunk) -> None:
        self._done += chunk.copies
        self._progress(self._done, self._job.source.rows)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """At its usual pace, the collector spends a fifth of the time walking the open rows."""
    before = gc.get_threshold()
    gc.set_threshold(50_000, 2, 2)
    try:
        yield
    finally:
        gc.set_threshold(*before)
