"""One run's record under `runs/`: every proposal and verdict, saved after each step."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import Any, Literal

from pydantic import BaseModel, PrivateAttr, ValidationError

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.gate.evidence import Gain
from promptopt.history.version import Proposer, Version
from promptopt.kinds.base import Prediction
from promptopt.program.edits import Edit
from promptopt.program.items import Item
from promptopt.scoring.evaluation import Evaluation
from promptopt.task.snapshot import Snapshot
from promptopt.util.files import check_format, read_text, write_text

FORMAT = 2
"""Format 1 opens as it is. The fields that only it has are kept, and not read."""

Verdict = Literal["accepted", "rejected", "refused", "declined"]
"""`rejected` lost on its scores, `refused` failed a free check, and a reviewer `declined`."""

CORRECTION, REFIT = "correction", "refit"
_UNRACED = (CORRECTION, REFIT, "prune", "threshold")
"""Strategies that are judged on their own, outside the rounds. The last two are format 1's."""

_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Trial(BaseModel, extra="allow"):
    """A proposal, and what became of it."""

    proposer: Proposer
    strategy: str
    """What kind of change it is, in a few words."""
    reason: str
    edits: list[Edit]
    settings: dict[str, Any] = {}
    """Keys of the task file that it sets."""
    expected: float = 0.0
    """What this kind of change usually gains."""
    default: bool = False
    """This kind of change has helped across corpora, so any gain at all will do."""
    read: list[str] | None = None
    """The train rows that its proposer learnt from, by the hash of their text."""
    parent: int | None = None
    """The version that it changes."""
    round: int = 0
    verdict: Verdict | None = None
    why: str = ""
    version: int | None = None
    dev: float | None = None
    """The candidate's score, if it took the whole of dev."""
    gain: float = 0.0
    gain_interval: tuple[float, float] | None = None
    rows: int = 0
    """With `gain`, the dev and train rows that it was measured on."""
    cost_per_1000: float | None = None
    tokens_per_row: int | None = None
    calls: int = 0
    cost: float | None = None
    """With `calls`, the run's total at the time of the verdict."""

    @property
    def is_raced(self) -> bool:
        return self.strategy not in _UNRACED

    def measured(self, gain: Gain) -> None:
        self.gain, self.gain_interval, self.rows = gain.value, gain.interval, gain.rows


class Notebook(BaseModel):
    """What the analyst keeps between rounds and runs."""

    notes: str = ""
    read: list[str] = []
    """The train rows that it has read, by the hash of their text. They cannot judge its edits."""

    def note_reading(self, keys: Iterable[str]) -> None:
        self.read = sorted({*self.read, *keys})


class RunLimits(BaseModel, frozen=True):
    """The limits of a run, which a resumed run may raise."""

    rounds: int = 0
    patience: int = 0
    max_calls: int | None = None
    max_cost: float | None = None


class RunRecord(BaseModel, extra="allow"):
    """The contents of `run.json`."""

    format: int = FORMAT
    id: str
    basis: dict[str, Any]
    """The settings and data that decide the run's result. A change here starts a new run."""
    first: int
    first_hash: str
    limits: RunLimits = RunLimits()
    call_cost: float = 0.0
    """What a labelling call has cost on average."""
    steps: list[str] = []
    """The steps outside the rounds that have been taken."""
    notebook: Notebook = Notebook()
    rounds: int = 0
    trials: list[Trial] = []
    stopped: str | None = None
    closed: bool = False
    """The last version is settled, and test may have been seen."""
    _folder: Path = PrivateAttr()

    @classmethod
    def open(cls, runs: Path, task: str, basis: dict[str, Any], latest: Version) -> RunRecord:
        """The run that this command continues, or else a new one. Nothing is written yet."""
        paths = sorted(runs.glob(f"{task}-*/run.json"), reverse=True)
        earlier = [run for run in map(read_run, paths) if run.basis.get("task") == task]
        run = next((run for run in earlier if run.basis == basis and run._leads_to(latest)), None)
        if run is None:
            name = f"{task}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{token_hex(2)}"
            run = cls(id=name, basis=basis, first=latest.number, first_hash=latest.hash)
            notebooks = (old.notebook for old in earlier if old.basis["stage"] == basis["stage"])
            run.notebook = max(notebooks, key=lambda book: len(book.read), default=run.notebook)
        run._folder = runs / run.id
        return run

    def _leads_to(self, latest: Version) -> bool:
        made = [trial.version for trial in self.trials if trial.version]
        if latest.run != self.id:
            return not made and (self.first, self.first_hash) == (latest.number, latest.hash)
        if latest.trial is not None and (trial := self.trials[latest.trial]).verdict is None:
            # The run was killed after the commit, and before it saved the verdict.
            trial.verdict, trial.version = "accepted", latest.number
            return True
        return max(made, default=None) == latest.number

    def number(self, trial: Trial) -> int:
        return next(number for number, other in enumerate(self.trials) if other is trial)

    @property
    def waiting(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.is_raced and not trial.verdict]

    @property
    def tried(self) -> int:
        """How many candidates have had a chance to win a race by luck."""
        return sum(trial.is_raced and trial.verdict != "refused" for trial in self.trials)

    def reason_to_stop(self) -> str | None:
        gained = max((t.round for t in self.trials if t.version and t.is_raced), default=0)
        if self.waiting:
            return None
        if self.rounds >= self.limits.rounds:
            return "rounds"
        return "plateau" if self.rounds - gained >= self.limits.patience else None

    def earlier(self, trial: Trial) -> Trial | None:
        """The same proposal, if it has been made before."""
        same = (t for t in self.trials if (t.edits, t.settings) == (trial.edits, trial.settings))
        return next(same, None)

    def add(self, trial: Trial, parent: Version) -> Trial:
        if not (known := self.earlier(trial)):
            known = trial.model_copy(update={"round": self.rounds, "parent": parent.number})
            self.trials.append(known)
        return known

    def save(self) -> None:
        self.format = FORMAT
        self.keep("run.json", self.model_dump_json(indent=1, exclude_none=True))

    def keep(self, name: str, text: str) -> None:
        write_text(self._folder / name, text + "\n")

    def keep_candidate(self, trial: Trial, candidate: Snapshot, current: Snapshot) -> None:
        for path, text in candidate.files.items() - current.files.items():
            self.keep(f"{self.folder_of(trial)}/{path}", text.removesuffix("\n"))

    def folder_of(self, trial: Trial) -> str:
        return f"candidates/{self.number(trial):03}"

    def keep_evaluation(self, name: str, evaluation: Evaluation) -> None:
        self.keep_predictions(name, evaluation.rows, dict(enumerate(evaluation.predictions)))

    def keep_predictions(
        self, name: str, rows: Sequence[Row], predictions: Mapping[int, Prediction]
    ) -> None:
        lines = (
            {
                "row": rows[index].where,
                "gold": rows[index].gold,
                "predicted": p.value,
                "error": p.error or None,
                "probabilities": p.probabilities,
                "stage": p.stage,
            }
            for index, p in sorted(predictions.items())
        )
        self.keep(f"{name}.jsonl", "\n".join(map(_as_json, lines)))


def new_item(stem: str, **fields: Any) -> Item:
    """Named after its content, so that the same proposal has the same id in every run."""
    return Item(id=f"{stem}-{digest(json.dumps(fields, sort_keys=True))[:5]}", **fields)


def read_run(path: Path) -> RunRecord:
    try:
        run = RunRecord.model_validate_json(read_text(path))
    except ValidationError:
        raise InputError(
            f"{path} is damaged, or is from a newer promptopt. Move it away."
        ) from None
    check_format(run.format, FORMAT, path)
    return run
