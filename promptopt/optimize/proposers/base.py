"""The `Proposer` protocol, and what a proposer is given, which holds no dev or test text."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from promptopt.gate.checks import Checks
from promptopt.gate.evidence import Gain
from promptopt.optimize.error_report import ErrorReport
from promptopt.optimize.record import Notebook, Trial
from promptopt.program.edits import Edit
from promptopt.stages.prompt.stage import PromptStage


@dataclass(frozen=True)
class ProposerContext:
    """The current prompt, what has been tried on it, and ways to try more."""

    stage: PromptStage
    checks: Checks
    earlier: Sequence[Trial]
    """The run's decided trials, less any whose wording matches held-out text."""
    notebook: Notebook
    errors: Callable[[], Awaitable[ErrorReport]]
    """Labels this round's sample of train."""
    try_draft: Callable[[Sequence[Edit]], Awaitable[Gain]]
    """Scores edits on train rows that no analyst has read. Raises InputError if it cannot."""
    fits: Callable[[Sequence[Edit]], Awaitable[bool]]
    """Whether the edited prompt is within the limits, the budget and the model's context."""


class Proposer(Protocol):
    """Suggests changes to the current prompt. Those of one call are raced against each other."""

    @property
    def name(self) -> str: ...

    async def propose(self, context: ProposerContext) -> list[Trial]:
        """Trials, the most promising first. For runs to resume, they must follow from `context`."""
