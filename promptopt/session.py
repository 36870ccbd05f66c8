"""A task opened for work: its working copy, rows, history and checks."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import CheckFailed, InputError
from promptopt.gate.checks import Checks
from promptopt.gate.evidence import Answers, Evidence
from promptopt.history.version import Gate, Origin, Score, Version
from promptopt.history.versions import History
from promptopt.kinds.base import Prediction
from promptopt.models import Budget, Models
from promptopt.program.render import MissingRows
from promptopt.scoring.evaluation import Evaluation
from promptopt.scoring.scorer import Scorer, is_excluded, metrics
from promptopt.stages.base import PredictContext
from promptopt.stages.compose.vote import Vote
from promptopt.stages.prompt.stage import PromptStage
from promptopt.task.dataset import CROSS_VALIDATED, Dataset
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot, splits_path
from promptopt.task.spec import DataSpec, TaskSpec
from promptopt.util.files import read_text, write_text

log = logging.getLogger(__name__)


class Session:
    """One task, opened for a command.

    Data, objective and model settings always come from the working copy's task file.
    `settings` are keys of that file given anew for this command, such as `model`.
    """

    def __init__(self, history: History, settings: Mapping[str, Any] | None = None) -> None:
        self.history, self.workspace, self.task = history, history.workspace, history.task
        self.working = self.workspace.working_copy(self.task)
        self.settings = {key: value for key, value in (settings or {}).items() if value}
        self.spec: TaskSpec = self.working.with_settings(self.settings).spec

    @cached_property
    def dataset(self) -> Dataset:
        path, repository = splits_path(self.task), self.history.repository
        recorded = repository.read("HEAD", path).get(path) if repository else None
        if recorded not in (None, self.working.files.get(path)):
            raise InputError(
                f"{path} was changed or deleted, which would move held-out rows into train. "
                f"Put it back with `git restore {path}`."
            )
        return Dataset.load(self.workspace.root, self.working)

    @cached_property
    def checks(self) -> Checks:
        return Checks(self.dataset)

    @property
    def unedited(self) -> Version | None:
        """The latest version, if the working copy is exactly that."""
        latest = self.history.latest
        return latest if latest and latest.hash == self.working.hash else None

    @property
    def committed(self) -> Snapshot | None:
        """The files of the latest version, if Git still holds them."""
        with suppress(InputError):
            return self.history.snapshot(self.history.find(None))
        return None

    def model(self, snapshot: Snapshot, version: Version | None) -> str:
        """The one named now, or else the one last scored with, or else the task file's.

        Edits go on with the model of the version that they began from, unless they name another.
        """
        if version is None and (latest := self.history.latest) and latest.scores:
            with suppress(InputError):  # Git may no longer hold it.
                if self.history.snapshot(latest).spec.model == snapshot.spec.model:
                    version = latest
        scored = version.scores[-1].model if version and version.scores else None
        return str(self.settings.get("model") or scored or snapshot.spec.model)

    def models(self, budget: Budget | None = None, *, dry_run: bool = False) -> Models:
        settings = self.spec.model_settings
        return Models(self.workspace.cache, settings, budget or Budget(), dry_run=dry_run)

    def pipeline(self, snapshot: Snapshot) -> Pipeline:
        if snapshot.spec.labels == self.spec.labels:
            return Pipeline.over(snapshot, self.dataset)
        return Pipeline.over(snapshot, self._relabelled(snapshot))

    def pipeline_without_data(self, snapshot: Snapshot) -> Pipeline:
        """For rendering alone, which needs the data only if the programs refer to it."""
        try:
            return Pipeline(snapshot, weights=self.workspace.weights)
        except MissingRows as missing:
            try:
                self.dataset  # noqa: B018 (loads it)
            except InputError as cause:
                raise InputError(f"{cause}\n{missing}") from None
        return self.pipeline(snapshot)

    def rows(self, split: str, pipeline: Pipeline) -> list[Row]:
        if split == CROSS_VALIDATED:
            return [*self.rows("dev", pipeline), *pipeline.unseen(self.rows("train", pipeline))]
        if split == "dev" and any(fit.final for fit in pipeline.spec.fitted.values()):
            raise InputError(
                "`train --final` taught this version from dev too, so dev cannot judge it. Score "
                "it with `eval --split test`, or restore the version before it to go on improving."
            )
        same = pipeline.spec.labels == self.spec.labels
        dataset = self.dataset if same else self._relabelled(pipeline.snapshot)
        return dataset.scored(split, self.spec)

    def error_pool(self, stage: PromptStage) -> Sequence[Row]:
        """The train rows to look for errors in: all but those that the score excludes."""
        if not (exclude := self.spec.exclude):
            return stage.train_pool.rows
        if not (rows := [row for row in stage.train_pool.rows if not is_excluded(row, exclude)]):
            raise InputError("Every train row is excluded, so none is left to find errors in.")
        return rows

    def record_scoring(self, split: str, snapshot: Snapshot, model: str) -> None:
        """Notes that a split has scored this prompt. Scoring it again counts once."""
        note = self.scoring_note(split, snapshot, model)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()

    def scoring_note(self, split: str, snapshot: Snapshot, model: str) -> Path:
        """The file that exists once the split has scored this prompt."""
        return self.workspace.runs / "looks" / self.task / split / digest(snapshot.hash + model)

    def times_scored(self, split: str) -> int:
        """How many prompts the split has scored in this workspace."""
        return len(list(self.workspace.runs.glob(f"looks/{self.task}/{split}/*")))

    def record_reading(self, rows: Iterable[Row]) -> None:
        """Notes train rows whose errors a person was shown. They cannot judge hand edits."""
        keys = {digest(row.text) for row in rows}.union(self.rows_read())
        write_text(self._reading_note, "\n".join(sorted(keys)))

    def rows_read(self) -> list[str]:
        return read_text(self._reading_note).split() if self._reading_note.exists() else []

    @property
    def _reading_note(self) -> Path:
        return self.workspace.runs / "looks" / self.task / "train-rows"

    async def evaluate(
        self, pipeline: Pipeline, rows: Sequence[Row], context: PredictContext
    ) -> Evaluation:
        scorer = Scorer(pipeline.kind, rows, self.spec.objective)
        evaluation = Evaluation(scorer, await pipeline.predict(rows, context))
        if causes := evaluation.failures:
            commonest = "; ".join(f"{cause} ({count:,})" for cause, count in causes.most_common(3))
            log.warning("%s", f"{causes.total():,} of {len(rows):,} rows failed: {commonest}.")
        return evaluation

    async def reported_evaluation(
        self, pipeline: Pipeline, found: Evaluation, context: PredictContext
    ) -> Evaluation:
        """An evaluation made while optimising, as `eval` would give it. It needs no new answer."""
        if not limits_llm_rows(pipeline):
            return found
        return await self.evaluate(pipeline, found.rows, replace(context, optimizing=False))

    def _relabelled(self, snapshot: Snapshot) -> Dataset:
        """Today's data under an earlier version's labels."""
        kind = snapshot.spec.kind_spec.model_dump(mode="json")
        return Dataset.load(self.workspace.root, self.working.with_settings(kind))


def holds_train(split: str) -> bool:
    """Whether a split's rows must each be hidden from what the pipeline draws from train."""
    return split in ("train", CROSS_VALIDATED)


def limits_llm_rows(pipeline: Pipeline) -> bool:
    return any(stage.limits_llm_rows for stage in pipeline.root.walk())


def evidence_of(session: Session, pipeline: Pipeline, seed: int = 0) -> Evidence:
    """The rows that can judge a change: dev and train, less those that the score excludes."""
    train = [row for row in session.dataset.train if not is_excluded(row, session.spec.exclude)]
    dev = session.rows("dev", pipeline)
    return Evidence(pipeline.kind, dev, train, session.spec.objective, seed)


def answers_of(
    pipeline: Pipeline, evidence: Evidence, context: PredictContext, read: Collection[str] = ()
) -> Answers:
    """`read` holds the hashes of train texts that the prompt's author learnt from."""

    def unseen(rows: Sequence[Row]) -> list[Row]:
        rows = pipeline.unseen(rows)
        for pool in (stage.train_pool for stage in pipeline.prompts.values()):
            known = (pool.by_hash[key] for key in read if key in pool.by_hash)
            if keys := {key for row in known for key in pool.leakage_keys(row)}:
                rows = [row for row in rows if keys.isdisjoint(pool.leakage_keys(row))]
        return rows

    async def predict(rows: Sequence[Row], on_train: bool) -> list[Prediction]:
        return await pipeline.predict(rows, replace(context, on_train=on_train))

    return Answers(evidence, predict, unseen)


def improvable(pipeline: Pipeline, name: str | None) -> PromptStage:
    """The prompt stage of this name, or else the last one that edits can improve."""
    free = [s for s in pipeline.prompts.values() if s.train_pool.rows and not s.spec.lora]
    stage = free[-1] if name is None and free else pipeline.prompt(name)
    if stage.spec.lora:
        raise InputError(
            f"The stage {stage.name!r} is fine-tuned on its prompt, so any edit makes its adapter "
            "stale. Edit it by hand and run `promptopt train`."
        )
    if not stage.train_pool.rows:
        raise InputError(f"Train has no gold answers for the stage {stage.name!r} to learn from.")
    for outer in pipeline.root.walk():
        if isinstance(outer, Vote):
            outer.require_voting(stage.name)
    return stage


def score_record(evaluation: Evaluation, split: str, model: str) -> Score:
    scorer, counts = evaluation.scorer, evaluation.counts
    values = [prediction.value for prediction in evaluation.predictions]
    return Score(
        split=split,
        model=model,
        data=evaluation.fingerprint,
        wrong=" ".join(str(index + 1) for index in evaluation.wrong) if split == "dev" else "",
        objective=scorer.objective,
        score=evaluation.score,
        interval=scorer.interval(counts),
        metrics=metrics(scorer.kind, evaluation.official_counts()),
        rows=len(values),
        failed=values.count(None),
    )


def ignore_data(history: History, data: DataSpec) -> None:
    """Keeps the corpus out of `git add -A` until the next version puts it in `.gitignore`."""
    for name in data.paths:
        path = history.workspace.root / name
        if path.exists() and history.repository and history.repository.ignore(path):
            log.info("Git now ignores %s in this clone, as it holds your data.", name)


def adopt(session: Session, *, force: bool) -> Version:
    """The version that a run starts from. Hand edits become one, without a race."""
    session.pipeline(session.working)
    ignore_data(session.history, session.spec.data)
    if version := session.unedited:
        session.checks.require_uncontaminated(session.working)
        return version
    session.checks.require_clean(session.working, since=session.committed)
    rejected = rejection_note(session).exists()
    if rejected and not force:
        raise CheckFailed(
            f"`submit` rejected these edits. Undo them with `promptopt restore {session.task}`, "
            "or keep them with --force."
        )
    gate: Gate = "forced" if rejected else "ungated" if session.history.latest else "initial"
    reason = "Start from the working copy" if gate == "initial" else "Hand edits"
    version = commit_working_copy(session, gate, reason)
    log.info("Committed the working copy as %s (%s).", version.name, gate)
    return version


def commit_working_copy(session: Session, gate: Gate, reason: str) -> Version:
    origin = Origin(proposer="person", gate=gate, reason=reason)
    return session.history.add(session.working, origin, seen=session.working)


def times_rejected(session: Session) -> int:
    """How many hand edits `submit` has rejected since the latest version was made."""
    latest = session.history.latest
    since = datetime.fromisoformat(latest.created).timestamp() if latest else 0
    notes = rejection_note(session).parent.glob(f"{session.task}-{'?' * len(session.working.hash)}")
    others = (note for note in notes if note != rejection_note(session))
    return sum(note.stat().st_mtime >= since for note in others)


def rejection_note(session: Session) -> Path:
    return session.workspace.runs / "rejected" / f"{session.task}-{session.working.hash}"
