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
from promptopt.history.version import Proposer, Version
from promptopt.kinds.base import Prediction
from promptopt.program.edits import Edit
from promptopt.program.items import Item
from promptopt.scoring.evaluation import Evaluation
from promptopt.task.snapshot import Snapshot
from promptopt.util.files import check_format, read_text, write_text

FORMAT = 1

Verdict = Literal["accepted", "rejected", "refused", "declined"]
"""`rejected` lost on its scores, `refused` failed a free check, and a reviewer `declined`."""

PRUNE, THRESHOLD, REFIT = "prune", "threshold", "refit"
"""The strategies that close a run, outside its rounds."""

# A strategy that is yet to be tried counts as having gained this much for this many rows.
_PRIOR_GAIN, _PRIOR_ROWS = 0.01, 100

_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Trial(BaseModel):
    """A proposal, and what became of it."""

    proposer: Proposer
    strategy: str
    reason: str
    edits: list[Edit]
    settings: dict[str, Any] = {}
    """Keys of the task file that it sets."""
    targets: list[str] = []
    """The train errors that it aims at, by the hash of their text."""
    round: int = 0
    screened: float | None = None
    """The gain that a few train rows suggest."""
    fixed: list[str] = []
    broken: list[str] = []
    """With `fixed`, those train rows, by the hash of their text."""
    verdict: Verdict | None = None
    why: str = ""
    version: int | None = None
    dev: float | None = None
    """The candidate's score, if it took the whole of dev."""
    gain: float = 0.0
    train_rows: int = 0
    dev_rows: int = 0
    calls: int = 0
    cost: float | None = None
    """With `calls`, the run's total when the verdict fell."""

    @property
    def closes(self) -> bool:
        return self.strategy in (PRUNE, THRESHOLD, REFIT)


class RunLimits(BaseModel, frozen=True):
    rounds: int = 0
    patience: int = 0
    max_calls: int | None = None
    max_cost: float | None = None


class RunRecord(BaseModel):
    format: int = FORMAT
    id: str
    basis: dict[str, Any]
    """All that decides the run's course, its limits aside. A change here makes a new run."""
    first: int
    first_hash: str
    limits: RunLimits = RunLimits()
    noise: float | None = None
    """The gain on dev that the model's own unsteadiness could give."""
    call_cost: float = 0.0
    """What a labelling call has cost on average."""
    to_prune: tuple[int, float] = (0, 0.0)
    """The calls and dollars that the present round leaves for pruning."""
    rounds: int = 0
    trials: list[Trial] = []
    stopped: str | None = None
    closed: bool = False
    """The last version is settled, and test may have been seen."""
    _folder: Path = PrivateAttr()

    @classmethod
    def open(cls, runs: Path, task: str, basis: dict[str, Any], latest: Version) -> RunRecord:
        """The run that this command continues, or else a new one. Nothing is written yet."""
        for path in sorted(runs.glob(f"{task}-*/run.json"), reverse=True):
            if (run := read_run(path)).basis == basis and run._leads_to(latest):
                break
        else:
            name = f"{task}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{token_hex(2)}"
            run = cls(id=name, basis=basis, first=latest.number, first_hash=latest.hash)
        run._folder = runs / run.id
        return run

    def _leads_to(self, latest: Version) -> bool:
        made = [trial.version for trial in self.trials if trial.version]
        if latest.run != self.id:
            return not made and (self.first, self.first_hash) == (latest.number, latest.hash)
        if latest.trial is not None and (trial := self.trials[latest.trial]).verdict is None:
            # Killed between the commit and the note of it.
            trial.verdict, trial.version = "accepted", latest.number
            return True
        return max(made, default=None) == latest.number

    def number(self, trial: Trial) -> int:
        return next(number for number, other in enumerate(self.trials) if other is trial)

    @property
    def waiting(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.verdict and not trial.closes]

    def most_promising(self) -> Trial | None:
        return max(self.waiting, key=lambda t: (t.screened or 0, self.payoff(t)), default=None)

    def payoff(self, trial: Trial) -> float:
        """What its strategy has gained in this run for each row that it was tried on."""
        like = [t for t in self.trials if t.strategy == trial.strategy and t.verdict]
        gain = sum(t.gain for t in like if t.version)
        return (_PRIOR_GAIN + gain) / (
            _PRIOR_ROWS + sum(max(t.train_rows + t.dev_rows, 10) for t in like)
        )

    def reason_to_stop(self) -> str | None:
        gained = max((t.round for t in self.trials if t.version and not t.closes), default=0)
        if self.waiting:
            return None
        if self.rounds >= self.limits.rounds:
            return "rounds"
        return "plateau" if self.rounds - gained >= self.limits.patience else None

    def earlier(self, trial: Trial) -> Trial | None:
        """The same proposal, if it has been made before."""
        same = (t for t in self.trials if (t.edits, t.settings) == (trial.edits, trial.settings))
        return next(same, None)

    def add(self, trial: Trial) -> Trial:
        if not (known := self.earlier(trial)):
            self.trials.append(known := trial.model_copy(update={"round": self.rounds}))
        return known

    def begin_round(self, proposals: Iterable[Trial]) -> None:
        self.rounds += 1
        for trial in proposals:
            self.add(trial)
        self.save()

    def save(self) -> None:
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
