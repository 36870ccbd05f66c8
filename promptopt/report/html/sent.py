"""Each version's prompts as they are sent, with a placeholder for the text."""

from typing import Any

from promptopt.data.rows import Row
from promptopt.errors import PromptoptError
from promptopt.program.render import as_json
from promptopt.report.html.pool import Pool
from promptopt.report.html.record import TaskRecords
from promptopt.stages.prompt.stage import PromptStage


class SentPrompts:
    """Versions share most of their lines, so a message is a list of places in `lines`."""

    def __init__(self, record: TaskRecords) -> None:
        self._record, self.lines = record, Pool()

    def of(self, at: int) -> list[dict[str, Any]] | None:
        """For each prompt stage. None if the page may not hold them, or they cannot be rendered."""
        if not (self._record.text and (snapshot := self._record.snapshots[at])):
            return None
        try:
            stages = self._record.session.pipeline_without_data(snapshot).prompts.values()
            return [*map(self._stage, stages)]
        except PromptoptError:  # It refers to train rows that are not here.
            return None

    def _stage(self, stage: PromptStage) -> dict[str, Any]:
        row = Row("<text>", columns={name: f"<{name}>" for name in stage.columns})
        [request] = stage.requests([row], retrieve=False)
        return {
            "stage": stage.name,
            "messages": [(m.role, self._pooled(m.content)) for m in request.messages],
            "retrieved": stage.prompt.program.nearest,
            "schema": self._pooled(as_json(request.schema)),
        }

    def _pooled(self, text: str) -> list[int]:
        return [self.lines.place(line, str, line) for line in text.split("\n")]
