"""A user's own metric: a Python function that scores one row from 0 to 1.

A task file holds only its name, `metric:NAME`. The name leads to code only if this process has
registered it, an installed package offers it, or this user has named its file on this machine.
"""

import re
import runpy
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from numpy import bool_

from promptopt.data.cells import shown
from promptopt.data.inputs import first_input
from promptopt.data.rows import Row, Value
from promptopt.data.text import digest
from promptopt.data.writers.columns import with_prediction
from promptopt.errors import InputError, PromptoptError
from promptopt.kinds.base import Kind
from promptopt.util.files import config_folder, read_text, write_text

PREFIX = "metric:"
ENTRY_POINTS = "promptopt.metrics"

_IN_FILE = re.compile(r"(?P<path>.+\.py):(?P<function>\w+)(?P<mean>/[^/]+)?")
_REMEMBERED = 100_000

type MetricFunction = Callable[[Any, Any, Mapping[str, Any]], float | tuple[float, str]]
"""Takes the gold and the prediction, as `label` writes them, and the row's columns."""


class Judgement(NamedTuple):
    """What a metric made of one row."""

    score: float
    feedback: str = ""


class Metric:
    """Asks the function once about each prediction, since the loop scores one many times."""

    def __init__(self, name: str, function: MetricFunction) -> None:
        self._name, self._function = name, function
        self._known: dict[object, Judgement] = {}

    def judge(self, kind: Kind, row: Row, value: Value | None) -> Judgement:
        """A failed row scores 0."""
        if value is None:
            return Judgement(0.0)
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        if (key := (row.text, repr(row.columns), row.gold, value)) not in self._known:
            self._known[key] = self._ask(kind, row, value)
        return self._known[key]

    def _ask(self, kind: Kind, row: Row, value: Value) -> Judgement:
        [gold], [said] = (
            with_prediction(Row(row.text), kind.output(own)).values() for own in (row.gold, value)
        )
        try:
            result = self._function(gold, said, {**row.columns, "text": first_input(row).text})
        except PromptoptError:
            raise
        except Exception as error:  # The user's code can raise anything.
            raise InputError(
                f"{row.where}: {self._name} raised {type(error).__name__}: {error}"
            ) from error
        score, feedback = result if isinstance(result, tuple) and len(result) == 2 else (result, "")
        if not isinstance(score, Real | bool_) or not 0 <= float(score) <= 1:
            raise InputError(
                f"{row.where}: {self._name} must return a score from 0 to 1, or a score and its "
                f"feedback. It returned {shown(result)}."
            )
        return Judgement(float(score), str(feedback or ""))


_registered: dict[str, Metric] = {}


def register[Function: MetricFunction](function: Function) -> Function:
    """Lets this process use the function as the objective `metric:NAME`, where NAME is its name."""
    _registered[_name_of(function)] = Metric(_name_of(function), function)
    return function


def objective_name(given: str | MetricFunction | None) -> str | None:
    """For an objective that the user has just given. Never pass it one that a file holds.

    A function is registered. So is `FILE.py:FUNCTION`, which is also remembered on this machine.
    """
    if given is not None and not isinstance(given, str):
        return _name_of(register(given))
    if not (match := _IN_FILE.fullmatch(given or "")):
        return given
    path = Path(match["path"]).expanduser().resolve()
    name = _name_in(path, match["function"])
    _registered[name] = Metric(name, _load(path, match["function"]))
    write_text(_record(name), str(path))
    return name + (match["mean"] or "")


def find(name: str) -> Metric:
    if name not in _registered:
        _registered[name] = Metric(name, _remembered(name) or _installed(name))
    return _registered[name]


def _remembered(name: str) -> MetricFunction | None:
    if not (record := _record(name)).is_file():
        return None
    path, function = Path(read_text(record)), name.removeprefix(PREFIX).partition("@")[0]
    if (now := _name_in(path, function)) != name:
        raise InputError(
            f"{path} has changed, so its scores cannot be set beside those of {name}. To use it as "
            f"it is, give --objective {path}:{function} once, and write `objective: {now}` in the "
            "task file."
        )
    return _load(path, function)


def _installed(name: str) -> MetricFunction:
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=name.removeprefix(PREFIX)):
        function: MetricFunction = entry.load()
        return function
    raise InputError(
        f"The objective {name} is not known on this machine. Name its code with --objective "
        "FILE.py:FUNCTION, register it with `promptopt.metric`, or install its package."
    )


def _load(path: Path, function: str) -> MetricFunction:
    try:
        found: MetricFunction | None = runpy.run_path(str(path)).get(function)
    except Exception as error:  # The user's code can raise anything.
        raise InputError(f"{path} raised {type(error).__name__}: {error}") from error
    if found is None or not callable(found):
        raise InputError(f"{path} has no function {function!r}.")
    return found


def _name_of(function: MetricFunction) -> str:
    return PREFIX + getattr(function, "__name__", type(function).__name__).strip("<>")


def _name_in(path: Path, function: str) -> str:
    """With the file's hash, so that scores by two versions of the code are never compared."""
    return f"{PREFIX}{function}@{digest(read_text(path))[:12]}"


def _record(name: str) -> Path:
    return config_folder() / "metrics-v1" / digest(name)
