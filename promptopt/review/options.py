"""What a user can set for `review`."""

from collections.abc import Sequence
from dataclasses import dataclass

from promptopt.errors import InputError

MOST_ROWS = 10_000


@dataclass(frozen=True)
class ReviewOptions:
    """As `Task.review` describes them."""

    rows: int
    random: bool
    against: Sequence[str]
    ask: int
    seed: int
    overwrite: bool

    def check(self, *, has_file: bool) -> None:
        if not 1 <= self.rows <= MOST_ROWS:
            raise InputError(f"A sheet holds from 1 to {MOST_ROWS:,} rows, not {self.rows:,}.")
        if not has_file and (self.random or self.against):
            option = "--random" if self.random else "--against"
            raise InputError(f"{option} needs the labelled file: review TASK LABELLED.")
        if has_file and self.ask:
            raise InputError("--ask is for doubts about train, so it takes no labelled file.")
        if self.random and self.against:
            raise InputError("A random sample takes no account of --against. Leave one out.")
