"""Versions share most of their items and errors, so the page holds each once."""

from collections.abc import Callable, Hashable
from typing import Any


class Pool:
    """A list of distinct values, which the page refers to by index."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._places: dict[Hashable, int] = {}

    def place(self, key: Hashable, make: Callable[..., Any], *arguments: Any) -> int:
        """The index in `values` for this key. A new key gets `make(*arguments)`."""
        if key not in self._places:
            self._places[key] = len(self.values)
            self.values.append(make(*arguments))
        return self._places[key]
