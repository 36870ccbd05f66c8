"""Keyword arguments as Python callers give them."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate, Protocol, overload

from promptopt.errors import InputError, suggestion

type Objective = str | Callable[..., Any] | None
"""A metric's name, `FILE.py:FUNCTION`, or a function that scores one row."""


class _Decorator[**Fields, Options](Protocol):
    """Tells type checkers what `keywords_of` does, for one to three leading arguments."""

    @overload
    def __call__[A, R](
        self, function: Callable[[A, Options], R], /
    ) -> Callable[Concatenate[A, Fields], R]: ...

    @overload
    def __call__[A, B, R](
        self, function: Callable[[A, B, Options], R], /
    ) -> Callable[Concatenate[A, B, Fields], R]: ...

    @overload
    def __call__[A, B, C, R](
        self, function: Callable[[A, B, C, Options], R], /
    ) -> Callable[Concatenate[A, B, C, Fields], R]: ...


def keywords_of[**Fields, Options](
    options: Callable[Fields, Options],
) -> _Decorator[Fields, Options]:
    """Turns `f(a, b, options)` into `f(a, b, **fields)`, also for type checkers and `help`."""

    def decorate(function: Callable[..., Any], /) -> Any:
        own = inspect.signature(function, annotation_format=Format.FORWARDREF)
        *leading, _ = own.parameters.values()
        fields = inspect.signature(options).parameters
        shown = own.replace(parameters=[*leading, *fields.values()])

        @wraps(function)
        def called(*args: Any, **kwargs: Any) -> Any:
            try:
                given = shown.bind(*args, **kwargs).arguments
            except TypeError as error:  # Python's own message would name the options class.
                unknown = (suggestion(name, fields) for name in kwargs if name not in fields)
                raise TypeError(f"{function.__name__}(): {error}{next(unknown, '')}") from None
            make: Callable[..., Options] = options
            return function(*[given.pop(parameter.name) for parameter in leading], make(**given))

        called.__dict__["__signature__"] = shown
        return called

    return decorate


def several(values: object) -> list[str]:
    """A lone string is one value, and not its characters."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [*map(str, values)]


def by_column(exclude: Mapping[str, object] | None) -> dict[str, list[str]]:
    return {column: several(values) for column, values in (exclude or {}).items()}


def require_at_least(least: int, **values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not value >= least:
            raise InputError(f"`{name}` must be {least} or more, not {value}.")
