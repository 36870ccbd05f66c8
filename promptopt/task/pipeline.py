"""A snapshot made ready to label rows. `eval`, `optimize` and `label` all run this."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from promptopt.data.columns import find_column
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.kinds.base import Prediction
from promptopt.models import Model, Request, Usage
from promptopt.program.references import look_up, phrase_references
from promptopt.stages.base import Asked, BuildContext, PredictContext, Stage
from promptopt.stages.prompt.stage import PromptStage
from promptopt.stages.retrieve.spec import RetrieveSpec
from promptopt.stages.train_pool import TrainPool
from promptopt.stages.weights import WeightStore
from promptopt.task.dataset import Dataset
from promptopt.task.snapshot import Snapshot, task_path
from promptopt.task.workspace import Workspace
from promptopt.util.sync import result_of


class Pipeline:
    """The stages of a snapshot. Building one checks its task file, templates and examples."""

    def __init__(
        self,
        snapshot: Snapshot,
        train_pools: Mapping[str, TrainPool] | None = None,
        phrases: Mapping[str, str] | None = None,
        weights: Path = Path(),
    ) -> None:
        self.snapshot, self.spec = snapshot, snapshot.spec
        spec, path = self.spec, task_path(snapshot.task)
        self.kind = spec.build()
        self.phrases, self.weights = phrases or {}, WeightStore(weights)
        names = Counter(node.spec.name for node in spec.pipeline.walk(self.kind, []))
        if twice := [name for name, count in names.items() if name and count > 1]:
            raise InputError(f"{path}: two stages have the same name, {twice[0]!r}")
        specs = (node.spec for node in spec.pipeline.walk(self.kind, []))
        if spec.dictionary and not any(isinstance(own, RetrieveSpec) for own in specs):
            raise InputError(
                f"{path}: only a retrieve stage can search the dictionary. Use the recipe link, "
                "link-llm or meddra-hybrid."
            )
        parts = BuildContext(
            snapshot.program,
            {name: TrainPool([]) for name in names} | dict(train_pools or {}),
            self.phrases,
            spec.thresholds,
            spec.corrections,
            spec.fitted,
            self.weights,
            spec.data.columns.group,
            inputs=spec.data.columns.inputs,
        )
        self.root = spec.pipeline.build(self.kind, parts)
        self.stages: dict[str, Stage] = {s.name: s for s in self.root.walk() if s.name}
        self.prompts = {n: s for n, s in self.stages.items() if isinstance(s, PromptStage)}
        self.columns = sorted({name for stage in self.root.walk() for name in stage.columns})
        self.optional_columns = sorted(
            {name for stage in self.root.walk() for name in stage.optional_columns}
        )
        if self.root.kind.labels != self.kind.labels:
            raise InputError(f"{path}: only a filter can ask its own question")
        self._check_columns()

    @classmethod
    def over(cls, snapshot: Snapshot, dataset: Dataset) -> Pipeline:
        references = {r for s in snapshot.stages for r in phrase_references(snapshot.program(s))}
        phrases = look_up(references, [*dataset.train, *dataset.near_copies])
        weights = Workspace(dataset.root).weights
        return cls(snapshot, dataset.train_pools(snapshot.spec), phrases, weights)

    async def predict(self, rows: Sequence[Row], context: PredictContext) -> list[Prediction]:
        return await self.root.predict(rows, context)

    def prompt(self, stage: str | None = None) -> PromptStage:
        """The prompt stage of this name, or else the last one."""
        if not self.prompts:
            raise InputError(
                f"{self.snapshot.task!r} has no prompt stage. `promptopt train` fits its stages."
            )
        if stage is None:
            return [*self.prompts.values()][-1]
        if stage not in self.prompts:
            raise InputError(
                f"No prompt stage {stage!r}. The stages are: {', '.join(self.prompts)}."
            )
        return self.prompts[stage]

    def model_names(self, default: str) -> list[str]:
        """A re-ranker puts one prompt to several models, so `prompts` would miss some."""
        prompts = (stage for stage in self.root.walk() if isinstance(stage, PromptStage))
        return list(dict.fromkeys(stage.spec.model or default for stage in prompts))

    def unseen(self, rows: Sequence[Row]) -> list[Row]:
        """The train rows that no stage has learnt from."""
        return self.root.unseen(rows)

    async def dry_run(self, rows: Sequence[Row], context: PredictContext) -> list[Asked]:
        """The rows that each prompt stage would get at most. No language model is asked."""
        asked: list[Asked] = []
        if self.prompts:
            await self.predict(rows, replace(context, dry_run=True, on_rows=asked.append))
        return asked

    def calls(self, rows: Sequence[Row], context: PredictContext) -> int:
        """The most model calls that these rows could take, at one a row for each prompt stage."""
        return sum(len(seen) for _, seen in result_of(self.dry_run(rows, context)))

    def estimate(
        self, rows: Sequence[Row], context: PredictContext, *, cached: bool = True
    ) -> Usage:
        """The tokens and cost of labelling these rows, less the cached answers if `cached`."""
        return estimated(result_of(self.dry_run(rows, context)), context, cached=cached)

    def _check_columns(self) -> None:
        gold = [*self.spec.data.columns.gold_names, "label", "labels", "ner_tags", "spans"]
        for column in (*self.columns, *self.optional_columns):
            if find_column(gold, column):
                raise InputError(
                    f"{task_path(self.snapshot.task)}: the column {column!r} holds gold "
                    "labels, so it cannot be a stage's context"
                )


def estimated(asked: Sequence[Asked], context: PredictContext, *, cached: bool) -> Usage:
    planned: dict[Model, list[Request]] = {}
    for stage, rows in asked:
        planned.setdefault(stage.model(context), []).extend(stage.planned(rows, context))
    return sum((model.estimate(some, cached=cached) for model, some in planned.items()), Usage())
