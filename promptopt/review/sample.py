"""Whether the answered rows of a random sheet are still a random sample."""

from collections.abc import Sequence, Set
from itertools import accumulate
from typing import NamedTuple

from promptopt.data.text import duplicate_key
from promptopt.errors import InputError
from promptopt.review.answers import SheetAnswer
from promptopt.review.files import Draw

MOST_PASSED_OVER = 0.1
"""As a share of the answered rows."""


class Sample(NamedTuple):
    """What is known of how a sheet's answered rows were chosen."""

    passed_over: int
    """The rows among them, in the order of the draw, that were left blank or deleted."""
    file_rows: int
    """Of the file that they were drawn from."""


def checked_sample(
    sheet: object, given: Sequence[SheetAnswer], elsewhere: Set[str], draws: Sequence[Draw]
) -> Sample | None:
    """None if no draw is on record. Texts with the keys `elsewhere` were answered on other sheets.

    Any unbroken run of a draw is random. Rows that a person picked, or reached first after sorting
    the sheet, lie scattered over it.
    """
    keys = {duplicate_key(answer.row.text) for answer in given if answer.id}
    overlaps = [len(keys.intersection(draw.keys)) for draw in draws]
    if not (size := max(overlaps, default=0)) or 2 * size < len(keys):
        return None
    found = [
        Sample(_gaps(draw.keys, keys | elsewhere, size), draw.file_rows)
        for draw, overlap in zip(draws, overlaps, strict=True)
        if overlap == size
    ]
    sample = min(found, key=lambda each: (each.passed_over, -each.file_rows))
    if sample.passed_over > MOST_PASSED_OVER * size:
        raise InputError(
            f"{sheet}: the {len(keys):,} rows that are filled in are no random sample, since rows "
            "between them were left blank or deleted, or the sheet was sorted before it was "
            "finished. Fill in the rest, negatives too."
        )
    return sample


def _gaps(drawn: Sequence[str], answered: Set[str], size: int) -> int:
    """The fewest unanswered texts in any run of this size."""
    blanks = [*accumulate((key not in answered for key in dict.fromkeys(drawn)), initial=0)]
    return min(end - start for start, end in zip(blanks, blanks[size:], strict=False))
