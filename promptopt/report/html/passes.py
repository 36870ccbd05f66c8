"""Each version's predictions on a split: as a run kept them, or replayed from the answer cache."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from math import isclose
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from promptopt.data.rows import Value
from promptopt.errors import InputError, PromptoptError
from promptopt.history.version import Score, Version
from promptopt.kinds.base import Mistake, Prediction
from promptopt.optimize.error_report import case_of
from promptopt.report.html.record import TaskRecords
from promptopt.scoring.evaluation import Evaluation, fingerprint
from promptopt.scoring.scorer import Scorer
from promptopt.session import score_record
from promptopt.stages.base import PredictContext
from promptopt.task.dataset import Dataset
from promptopt.task.snapshot import Snapshot
from promptopt.util.files import read_text
from promptopt.util.sync import result_of


class Said(NamedTuple):
    """As much of a prediction as a run keeps. Most are the same from version to version."""

    value: Value | None
    error: str
    stage: str

    @property
    def prediction(self) -> Prediction:
        return Prediction(self.value, self.error, stage=self.stage)


class Pass(NamedTuple):
    """One version's predictions for a split, and the score on record for them."""

    score: Score
    said: Sequence[Said]


class _Line(BaseModel):
    """One line of a predictions file that a run kept."""

    predicted: Value | None
    error: str | None
    stage: str


class Split:
    """Today's rows of dev or test. Predictions count only if they give the score on record."""

    def __init__(self, record: TaskRecords, dataset: Dataset, name: str) -> None:
        self._record, self._session, self.name = record, record.session, name
        self.kind, self.rows = dataset.spec.build(), dataset.scored(name, dataset.spec)
        self.data = fingerprint(self.rows)
        self.mistakes = cache(self._mistakes)
        self._read = cache(_read)

    def outdates(self, version: Version) -> bool:
        """Whether the version's score on record is of other rows."""
        score = version.score(self.name)
        return score is not None and score.data != self.data

    def kept(self, version: Version) -> Pass | None:
        if (score := version.score(self.name)) and score.data == self.data:
            for path in self._paths(version, score.model):
                with suppress(InputError, ValueError, KeyError):  # Damaged, or of other labels.
                    lines = read_text(path).rstrip("\n").split("\n")
                    if self._agree(score, said := [self._read(line) for line in lines]):
                        return Pass(score, said)
        return None

    def replayed(self, version: Version, snapshot: Snapshot) -> Pass | None:
        """Only of a pass that was made before: a report is no new look at a split."""
        session, score = self._session, version.score(self.name)
        if self.outdates(version):
            if self.name == "test":  # Nothing shows that today's rows have been looked at.
                return None
            score = None
        try:
            model = score.model if score else session.model(snapshot, version)
            if not (score or session.scoring_note(self.name, snapshot, model).exists()):
                return None
            said = result_of(self._replay(snapshot, model))
        except PromptoptError as cause:
            self._record.lacks(f"The predictions of {version.name} cannot be replayed.", cause)
            return None
        if not said or (score and not self._agree(score, said)):
            return None
        if not score:
            score = score_record(self.evaluation(said, session.spec.objective), self.name, model)
        return Pass(score, said)

    def evaluation(self, said: Sequence[Said], objective: str | None) -> Evaluation:
        scorer = Scorer(self.kind, self.rows, objective)
        return Evaluation(scorer, [answer.prediction for answer in said])

    def wrong(self, said: Sequence[Said]) -> list[int]:
        return [index for index, answer in enumerate(said) if self.mistakes(index, answer)]

    async def _replay(self, snapshot: Snapshot, model: str) -> list[Said] | None:
        """In a dry run, a model answers from the cache and counts what it would have to ask."""
        session = self._session
        pipeline = session.pipeline(snapshot)
        if pipeline.kind.labels != self.kind.labels:
            return None
        if pipeline.prompts and not session.workspace.cache.exists():
            return None
        async with session.models(dry_run=True) as models:
            found = await pipeline.predict(self.rows, PredictContext(models, model))
        return None if models.usage.calls else [Said(p.value, p.error, p.stage) for p in found]

    def _agree(self, score: Score, said: Sequence[Said]) -> bool:
        if len(said) != len(self.rows):
            return False
        if self.name == "dev":  # Far quicker than scoring each of many versions.
            return [int(number) - 1 for number in score.wrong.split()] == self.wrong(said)
        return isclose(self.evaluation(said, score.objective).score, score.score)

    def _paths(self, version: Version, model: str) -> list[Path]:
        """A restored version has the predictions of the one that it brought back."""
        twins = [other for other in self._record.versions if other.hash == version.hash]
        return [
            folder / f"{twin.name}-{self.name}.jsonl"
            for folder, run in reversed(self._record.runs.items())
            for twin in twins
            if run.basis.get("model") == model and (twin.run == run.id or twin.number == run.first)
        ]

    def _mistakes(self, index: int, said: Said) -> list[Mistake]:
        return case_of(self.kind, self.rows[index], said.prediction).mistakes


def _read(text: str) -> Said:
    line = _Line.model_validate_json(text)
    return Said(line.predicted, line.error or "", line.stage)
