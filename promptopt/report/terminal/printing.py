"""Prints text and tables, never reading users' or models' text as markup."""

import re
import sys
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from io import TextIOWrapper
from itertools import accumulate
from typing import Any, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

type Result = Mapping[str, Any]
"""Any of the types in `promptopt.results`, or a part of one."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(value: object, style: str = "") -> Text:
    """Never read as markup, and with no escape codes for the terminal to obey."""
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(value)), style)


def say(*parts: str | Text) -> None:
    text = Text.assemble(*(part if isinstance(part, Text) else plain(part) for part in parts))
    Console(file=_stdout(), soft_wrap=True).print(text)


def verbatim(text: str) -> None:
    """Tabs and trailing spaces stay. Only a terminal is kept from control characters."""
    shown = str(plain(text)) if sys.stdout.isatty() else text
    _stdout().write(shown)


def _stdout() -> TextIO:
    """What its encoding cannot hold is escaped."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return sys.stdout


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, wrap: int = -1) -> None:
    """Only the column numbered `wrap` folds, so numbers stay whole at any width."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for number, header in enumerate(headers):
        grid.add_column(plain(header), overflow="fold", no_wrap=number != wrap % len(headers))
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    Console(file=_stdout()).print(grid)


def abridged(names: Sequence[str], room: int = 55) -> str:
    """The first, and as many more as fit in `room` characters. The rest are counted."""
    fitting = max(1, bisect_right([*accumulate(len(name) + 2 for name in names)], room + 2))
    more = f" and {len(names) - fitting:,} more" if len(names) > fitting else ""
    return ", ".join(names[:fitting]) + more


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def between(interval: Sequence[float]) -> str:
    return f"{interval[0]:.3f} to {interval[1]:.3f}"


def usage_line(usage: Result) -> str:
    cost = "cost unknown" if usage["cost"] is None else f"${usage['cost']:,.4f}"
    return (
        f"{usage['calls']:,} calls, {usage['input_tokens']:,} tokens in "
        f"({usage['cached_tokens']:,} cached), {usage['output_tokens']:,} out, {cost}"
    )


def show_usage(result: Result) -> None:
    say(plain(f"Used {usage_line(result['usage'])}", "dim"))
    show_breakdown(result, "dim")


def show_breakdown(result: Result, style: str = "") -> None:
    if len(parts := result.get("breakdown", ())) > 1:
        for part in parts:
            say(plain(f"  {part['stage']} on {part['model']}: {usage_line(part)}", style))
