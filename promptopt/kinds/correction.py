"""What a kind offers so that a model's answers can be corrected from train, with no call."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction


class Option(NamedTuple):
    """Something that may belong in a row's answer, such as one class or one span."""

    part: Any
    features: Mapping[str, float]
    """What the model and train say of it. Task files store a weight under each of these names."""


class Corrector(Protocol):
    """Holds what it has learnt from some train rows."""

    def options(self, rows: Sequence[Row], said: Sequence[Prediction]) -> list[list[Option]]:
        """For each row, the model's answer and its likely alternatives. No answer has failed."""


@runtime_checkable
class SupportsCorrection(Protocol):
    """A kind whose answers can be chosen among options, by each one's chance of being right."""

    def corrector(self, train: Sequence[Row]) -> Corrector: ...

    def is_right(self, row: Row, part: Any) -> bool: ...

    def corrected(
        self, said: Prediction, chances: Mapping[Any, float], threshold: float
    ) -> Prediction:
        """`chances` has a probability for each option's part."""
