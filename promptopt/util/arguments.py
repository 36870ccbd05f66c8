"""Keyword arguments as Python callers give them."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, Concatenate

from promptopt.errors import InputError, suggestion


def keywords_of[**Fields, Options, First, Result](
    options: Callable[Fields, Options],
) -> Callable[[Callable[[First, Options], Result]], Callable[Concatenate[First, Fields], Result]]:
    """Turns `f(first, options)` into `f(first, **fields)`, also for type checkers and `help`."""

    def decorate(function: Callable[[First, Options], Result]) -> Any:
        own = inspect.signature(function, annotation_format=Format.FORWARDREF)
        first, _ = own.parameters.values()
        fields = inspect.signature(options).parameters
        shown = own.replace(parameters=[first, *fields.values()])

        @wraps(function)
        def called(*args: Any, **kwargs: Any) -> Result:
            try:
                given = shown.bind(*args, **kwargs).arguments
            except TypeError as error:  # Or else Python blames the class of the options.
                unknown = (suggestion(name, fields) for name in kwargs if name not in fields)
                raise TypeError(f"{function.__name__}(): {error}{next(unknown, '')}") from None
            make: Callable[..., Options] = options
            return function(given.pop(first.name), make(**given))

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
