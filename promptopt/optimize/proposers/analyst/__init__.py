"""Has a language model read train and the labeller's errors, and revise the prompt."""

import logging
from dataclasses import dataclass
from typing import Literal

from promptopt.data.text import digest
from promptopt.models import Model, Usage
from promptopt.optimize.error_report import ErrorReport
from promptopt.optimize.proposers.analyst import agent, single
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Analyst:
    """The proposer that asks a model: as an agent with tools, or else in a single request."""

    model: Model
    mode: Literal["auto", "agent", "single"]
    name = "analyst"

    async def propose(self, context: ProposerContext) -> list[Trial]:
        report, notebook = await context.errors(), context.notebook
        if not report.cases:
            return []
        # The whole sample is marked as read. If only its errors were, the rows left to judge an
        # edit would be those that the current prompt gets right, which no edit can gain on.
        notebook.note_reading(digest(row.text) for row in report.evaluation.rows)
        trials = await self._ask(report, context)
        if trials is None:
            log.warning("The analyst gave no usable answer, so this round has no candidate.")
        return [trial.model_copy(update={"read": notebook.read}) for trial in trials or ()]

    def estimate(self, report: ErrorReport) -> Usage:
        """Its own calls in a typical round."""
        way = single if self.mode == "single" else agent
        return self.model.estimate(way.typical(report), cached=False)

    async def _ask(self, report: ErrorReport, context: ProposerContext) -> list[Trial] | None:
        if self.mode != "single":
            trials = await agent.propose(self.model, report, context)
            if trials is not None or self.mode == "agent":
                return trials
            log.warning("%s could not use the tools, so it is asked once.", self.model.name)
        return await single.propose(self.model, report, context)
