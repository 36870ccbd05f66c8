"""One budget of GPU memory for all in-process models. Those that do not fit together take turns."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class _Claim:
    """One model's share of the GPU, and how to unload it."""

    share: float
    unload: Callable[[], None]
    busy: bool = True


class MemoryBudget:
    """Shares of a GPU that sum to at most one. Several GPUs count as one."""

    def __init__(self) -> None:
        self._claims: dict[object, _Claim] = {}  # Least recently used first.
        self._changed = threading.Condition()

    def claim(self, owner: object, share: float, unload: Callable[[], None]) -> None:
        """Make room by unloading idle owners, waiting for busy ones if that is not enough."""
        share = min(share, 1.0)
        with self._changed:
            self._changed.wait_for(lambda: owner in self._claims or self._fits(share, busy=True))
            self._claims.pop(owner, None)
            for other, claim in list(self._claims.items()):
                if claim.share and not claim.busy and not self._fits(share):
                    self.release(other)
            self._claims[owner] = _Claim(share, unload)

    def mark_idle(self, owner: object) -> None:
        """The owner stays loaded until another needs the room."""
        with self._changed:
            if owner in self._claims:
                self._claims[owner].busy = False
            self._changed.notify_all()

    def release(self, owner: object) -> None:
        with self._changed:
            if claim := self._claims.pop(owner, None):
                self._changed.notify_all()
                claim.unload()

    def _fits(self, share: float, busy: bool = False) -> bool:
        taken = sum(claim.share for claim in self._claims.values() if claim.busy or not busy)
        return taken + share <= 1 + 1e-9


GPU = MemoryBudget()


class Resident[Model]:
    """A model that loads when it is used, and may be unloaded between uses to make room.

    `share` gives its part of the GPU's memory, zero on a CPU. Use each from one thread at a time,
    and never inside another's `use`: if the two did not fit together it would wait for ever.
    """

    def __init__(
        self,
        load: Callable[[], Model],
        unload: Callable[[Model], None],
        share: Callable[[], float],
        budget: MemoryBudget = GPU,
    ) -> None:
        self._load, self._unload, self._share, self._budget = load, unload, share, budget
        self._model: Model | None = None

    @contextmanager
    def use(self) -> Iterator[Model]:
        self._budget.claim(self, self._share(), self._drop)
        try:
            if self._model is None:
                self._model = self._load()
            yield self._model
        finally:
            self._budget.mark_idle(self)

    def close(self) -> None:
        self._budget.release(self)

    def _drop(self) -> None:
        model, self._model = self._model, None
        if model is not None:
            self._unload(model)
