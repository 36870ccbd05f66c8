"""All that an analyst can reach. It is built from train alone."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from promptopt.data.rows import Row
from promptopt.kinds.cue_phrases import CuePhrases
from promptopt.optimize.error_report import Case, ErrorReport
from promptopt.optimize.record import Trial
from promptopt.program.edits import Edit


@dataclass(frozen=True)
class ProposerContext:
    report: ErrorReport
    terms: CuePhrases
    mined: Sequence[Trial]
    """What the miner proposes this round."""
    earlier: Sequence[Trial]
    """The run's decided trials. Their `why` and `dev` are about dev, and are never shown."""
    draft: Callable[[Sequence[Edit], Sequence[Row]], Awaitable[list[Case]]]
    """Labels train rows with the edits applied, leaving out those that the draft shows as
    examples. Raises InputError if the edits do not apply."""
