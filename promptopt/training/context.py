"""What every trainer is given, and how it stores its result."""

import asyncio
import json
import logging
import shutil
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.kinds.base import Kind
from promptopt.scoring.scorer import Scorer
from promptopt.stages.base import PredictContext, StageSpec
from promptopt.stages.weights import Fit
from promptopt.task.dataset import Dataset
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot
from promptopt.task.workspace import Workspace
from promptopt.training.options import TrainOptions
from promptopt.util.files import read_text, write_text

log = logging.getLogger(__name__)


type Summary = dict[str, Any]
"""What a trainer tells the user: `notes`, a list of sentences, and any figures for `--json`."""


@dataclass(frozen=True)
class Trainee[Spec: StageSpec]:
    """A stage to train, with gold rows as it sees them. Test is out of reach."""

    spec: Spec
    kind: Kind
    train: Sequence[Row]
    dev: Sequence[Row]
    extra: Sequence[Row]
    """Model-made rows, to train on beside `train`."""

    def extra_for(self, rows: Sequence[Row]) -> list[Row]:
        """Those that may go with these train rows: a translation follows its original."""
        withheld = {row.where for row in self.train} - {row.where for row in rows}
        return [row for row in self.extra if row.where not in withheld]


@dataclass
class TrainingContext:
    """The task, rows and models of one `train` command."""

    snapshot: Snapshot
    """With the fits made so far."""
    dataset: Dataset
    context: PredictContext
    options: TrainOptions
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set on Ctrl-C. Blocking work should save what it has and return."""

    @property
    def pipeline(self) -> Pipeline:
        return Pipeline.over(self.snapshot, self.dataset)

    @property
    def folder(self) -> Path:
        """For checkpoints and listings, which may hold corpus text."""
        return Workspace(self.dataset.root).runs / "train" / self.snapshot.task

    def on_status(self, doing: str) -> None:
        """Sets the line of progress. Any thread may call it."""
        self.context.on_status(doing)

    def scorer(self, trainee: Trainee[StageSpec], rows: Sequence[Row]) -> Scorer:
        """By the task's objective, unless the stage asks a question of its own."""
        spec = self.snapshot.spec
        own = tuple(trainee.kind.labels) == tuple(spec.build().labels)
        return Scorer(trainee.kind, rows, spec.objective if own else None)

    def keep(self, name: str, fit: Fit) -> None:
        self.snapshot = self.snapshot.with_fits({**self.snapshot.spec.fitted, name: fit})

    async def once(self, name: str, basis: str, make: Callable[[Path], Awaitable[Fit]]) -> Fit:
        """Keeps the stage's fit on this basis, and calls `make` only if there is none yet.

        `make` gets a folder that survives an interruption, and is deleted when it returns.
        """
        work = self.folder / f"{name}-{digest(basis)}"
        record = work.with_suffix(".json")
        known = [self.snapshot.spec.fitted.get(name)]
        known += [Fit.model_validate_json(read_text(record))] if record.exists() else []
        has = self.pipeline.weights.has
        usable = (f for f in known if f and f.basis == basis and all(map(has, f.weights.values())))
        if fit := next(usable, None):
            log.info("%s is trained already, on the same rows and settings.", name)
        else:
            work.mkdir(parents=True, exist_ok=True)
            fit = (await make(work)).model_copy(update={"basis": basis})
            write_text(record, fit.model_dump_json())
            shutil.rmtree(work)
        self.keep(name, fit)
        return fit

    async def blocking[T](self, work: Callable[[], T]) -> T:
        """Runs on a thread, so that Ctrl-C is noticed and the work can save itself first."""
        running = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self.stopping.set()
            with suppress(Exception):
                await running
            raise


def basis_of(*parts: object) -> str:
    return digest(json.dumps(parts, sort_keys=True, default=repr))
