"""What a user can choose about one labelling job."""

from collections.abc import Callable
from dataclasses import dataclass

from promptopt.errors import InputError

MAX_PACK = 100
MAX_CONCURRENCY = 100_000

type Progress = Callable[[int, int], None]
"""Called with the rows done and the rows in all."""


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """The options of `label` that apply to any rows, in a file or in memory."""

    concurrency: int | None = None
    pack: int = 1
    max_calls: int | None = None
    max_cost: float | None = None
    text_column: str | None = None
    tokens_column: str | None = None
    mention_column: str | None = None
    progress: Progress = lambda done, total: None
    on_status: Callable[[str], None] = lambda doing: None
    """Called with a description of slow work that finishes no rows, such as building an index."""

    def __post_init__(self) -> None:
        if not 1 <= self.pack <= MAX_PACK:
            raise InputError(f"--pack must be from 1 to {MAX_PACK}, not {self.pack}.")
        if self.concurrency is not None and not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise InputError(
                f"--concurrency must be from 1 to {MAX_CONCURRENCY:,}, not {self.concurrency}."
            )


@dataclass(frozen=True, kw_only=True)
class LabelOptions(RowOptions):
    """All the options of `label`."""

    batch: bool = False
    dry_run: bool = False
    ray: str | None = None
    """The address of a Ray cluster."""
    input_format: str | None = None
    encoding: str | None = None
    id_column: str | None = None
    format: str | None = None
    on_failure: str | None = None
    """A label, or `nothing`, for failed rows in a format with no status column."""
    escape: bool = True
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ray is not None and (self.max_calls is not None or self.max_cost is not None):
            raise InputError(
                "A cap cannot be kept across Ray workers. Leave out --max-calls and --max-cost "
                "(--dry-run gives an estimate), or leave out --ray."
            )
        if self.ray is not None and self.batch:
            raise InputError("With --batch the provider does the work, so leave out --ray.")
