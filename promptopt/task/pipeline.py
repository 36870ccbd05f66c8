"""A snapshot made ready to label rows. `eval`, `optimize` and `label` all run this."""

from collections.abc import Mapping, Sequence

from promptopt.data.columns import find_column
from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.kinds.base import Prediction
from promptopt.models import Models, Usage
from promptopt.program.references import look_up, phrase_references
from promptopt.stages.base import Asking, Parts
from promptopt.stages.lessons import Lessons
from promptopt.stages.prompt import PromptStage
from promptopt.task.dataset import Dataset
from promptopt.task.snapshot import Snapshot, task_path


class Pipeline:
    """Building one checks the whole snapshot: task file, templates, items and examples."""

    def __init__(
        self,
        snapshot: Snapshot,
        lessons: Mapping[str, Lessons] | None = None,
        phrases: Mapping[str, str] | None = None,
    ) -> None:
        self.snapshot, self.spec = snapshot, snapshot.spec
        self.kind = self.spec.build()
        self.phrases = phrases or {}
        names = [name for name, _, _ in self.spec.pipeline.lessons(self.kind, [])]
        if len(set(names)) < len(names):
            raise InputError(f"{task_path(snapshot.task)}: two prompt stages have the same name")
        lessons = {name: Lessons([]) for name in names} | dict(lessons or {})
        self._root = self.spec.pipeline.build(
            self.kind, Parts(snapshot.program, lessons, self.phrases, self.spec.thresholds)
        )
        self.prompts = {s.name: s for s in self._root.leaves() if isinstance(s, PromptStage)}
        if self._root.kind.labels != self.kind.labels:
            raise InputError(f"{task_path(snapshot.task)}: only a filter can ask its own question")
        self._check_context()

    @classmethod
    def over(cls, snapshot: Snapshot, dataset: Dataset) -> "Pipeline":
        references = {r for s in snapshot.stages for r in phrase_references(snapshot.program(s))}
        return cls(snapshot, dataset.lessons(snapshot.spec), look_up(references, dataset.train))

    async def predict(self, rows: Sequence[Row], asking: Asking) -> list[Prediction]:
        return await self._root.predict(rows, asking)

    def prompt(self, stage: str | None = None) -> PromptStage:
        """The prompt stage of this name, or else the last one."""
        if stage is None:
            return [*self.prompts.values()][-1]
        if stage not in self.prompts:
            raise InputError(
                f"No prompt stage {stage!r}. The stages are: {', '.join(self.prompts)}."
            )
        return self.prompts[stage]

    def model_names(self, default: str) -> list[str]:
        return list(dict.fromkeys(stage.spec.model or default for stage in self.prompts.values()))

    def unseen(self, rows: Sequence[Row]) -> list[Row]:
        """The train rows that no stage shows as a fixed example."""
        for stage in self.prompts.values():
            rows = stage.unseen(rows)
        return list(rows)

    def calls(self, rows: Sequence[Row]) -> int:
        """If every stage saw every row once."""
        return sum(len(seen) for _, _, seen in self.spec.pipeline.lessons(self.kind, rows))

    def estimate(
        self, rows: Sequence[Row], models: Models, model: str, *, cached: bool = True
    ) -> Usage:
        """What those calls would use; less those already answered, if `cached`."""
        usage = Usage()
        for name, _, seen in self.spec.pipeline.lessons(self.kind, rows):
            stage = self.prompts[name]
            asked = models.get(stage.spec.model or model)
            usage += asked.estimate(stage.requests(seen), cached=cached)
        return usage

    def _check_context(self) -> None:
        gold = [self.spec.data.columns.gold or "label", "label", "labels", "ner_tags", "spans"]
        for stage in self.prompts.values():
            for column in stage.spec.context:
                if find_column(gold, column):
                    raise InputError(
                        f"{task_path(self.snapshot.task)}: the column {column!r} holds gold "
                        "labels, so it cannot be a prompt's context"
                    )
