"""What a user can set for a run, and what they can watch while it goes."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from promptopt.errors import InputError
from promptopt.util.arguments import Objective, require_at_least


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The options of `optimize`."""

    model: str | None = None
    analyst: str | None = None
    """The labeller's model, unless this or the task file names another."""
    analyst_mode: Literal["auto", "agent", "single"] = "auto"
    rounds: int = 10
    """The most rounds that the analyst gets."""
    patience: int = 3
    """Rounds in a row with no gain that end the run."""
    max_calls: int | None = None
    max_cost: float | None = None
    max_cost_per_1000: float | None = None
    """The most dollars that labelling 1,000 rows with the new prompt may cost."""
    seed: int = 0
    stage: str | None = None
    """The prompt stage to improve; by default the last."""
    train_rows: int = 96
    """The size of each round's sample of train."""
    only: Literal["analyst", "miner"] | None = None
    confidence: float | None = None
    """Keep only changes whose gain is at least this sure, such as 0.99."""
    review: Callable[[dict[str, Any]], bool] | None = None
    """Is shown each edit that has won, and says whether to commit it."""
    force: bool = False
    """Start from hand edits even though `submit` rejected them."""
    objective: Objective = None
    exclude: Mapping[str, Sequence[str]] | None = None
    dry_run: bool = False
    status: Status | None = None

    def __post_init__(self) -> None:
        require_at_least(1, rounds=self.rounds, patience=self.patience, train_rows=self.train_rows)
        require_at_least(0, max_calls=self.max_calls, max_cost=self.max_cost, seed=self.seed)
        require_at_least(0, max_cost_per_1000=self.max_cost_per_1000)
        if self.confidence is not None and not 0.5 <= self.confidence < 1:
            raise InputError(f"`confidence` must be from 0.5 to under 1, not {self.confidence}.")
        if self.only not in (None, "analyst", "miner"):
            raise InputError(f"`only` must be 'analyst' or 'miner', not {self.only!r}.")
        if self.analyst_mode not in ("auto", "agent", "single"):
            raise InputError("`analyst_mode` must be 'auto', 'agent' or 'single'.")


@dataclass
class Status:
    """Kept current by the loop, for a display to read from another thread."""

    doing: str = "starting"
    round: int = 0
    rounds: int = 0
    first: float | None = None
    best: float | None = None
    calls: Callable[[], int] = lambda: 0
    max_calls: int | None = None
    _starts: list[tuple[float, int]] = field(default_factory=list, repr=False)
    """The time and the calls at which each round began."""

    def begin_round(self, round: int) -> None:
        self.round = round
        self._starts.append((time.monotonic(), self.calls()))

    def seconds_left(self) -> float | None:
        """At the pace of the whole rounds so far, until the nearer limit.

        Scoring test counts as one more round. A plateau ends the run sooner.
        """
        if len(starts := self._starts[:]) < 2:
            return None
        (first, calls_at_first), (last, calls_at_last) = starts[0], starts[-1]
        a_round = (last - first) / (len(starts) - 1)
        left = a_round * (self.rounds - self.round + 2) - (time.monotonic() - last)
        if self.max_calls and calls_at_last > calls_at_first:
            a_call = (last - first) / (calls_at_last - calls_at_first)
            left = min(left, a_call * (self.max_calls - self.calls()))
        return left if left > 0 else None

    def line(self) -> str:
        return f"[{self}] {self.doing}"

    def __str__(self) -> str:
        parts = [f"round {self.round}/{self.rounds}"] if self.round else []
        if self.first is not None and self.best is not None:
            parts.append(f"dev {self.first:.3f} -> {self.best:.3f}")
        parts.append(f"{self.calls():,}{f'/{self.max_calls:,}' if self.max_calls else ''} calls")
        if (seconds := self.seconds_left()) is not None:
            parts.append(
                f"about {seconds / 60:.0f} min left"
                if seconds > 90
                else f"about {seconds:.0f} s left"
            )
        return ", ".join(parts)
