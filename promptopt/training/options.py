"""What a user can set for `train`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from promptopt.util.arguments import require_at_least


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The options of `train`."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """Changes to the task file's stages, by `STAGE.KEY`. They are committed with the fit."""
    translator: str | None = None
    translate_into: Sequence[str] = ()
    distil: Sequence[str] = ()
    """This and the translation options set the task file's `extra:` block, which is committed."""
    final: bool = False
    """Refit on train and dev together, keeping what dev chose."""
    seed: int = 0
    max_calls: int | None = None
    max_cost: float | None = None
    model: str | None = None
    progress: Callable[[str], None] = lambda doing: None

    def __post_init__(self) -> None:
        require_at_least(0, max_calls=self.max_calls, max_cost=self.max_cost, seed=self.seed)
