"""Options and output that the commands share."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from promptopt.data.data_file import ALL_FILES
from promptopt.errors import InputError

if TYPE_CHECKING:
    from promptopt.api.task import Task

TaskName = Annotated[str, typer.Argument(metavar="TASK", show_default=False)]
TaskAt = Annotated[str, typer.Argument(metavar="TASK[@vN]", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
ModelName = Annotated[
    str | None, typer.Option("--model", metavar="PROVIDER:MODEL", help="The model that labels.")
]
MaxCalls = Annotated[int | None, typer.Option(min=0, help="A hard cap on model calls.")]
MaxCost = Annotated[float | None, typer.Option(min=0, metavar="USD", help="A hard cap on dollars.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, and send nothing.")]
Pack = Annotated[int, typer.Option(min=1, max=100, help="How many rows to put in each request.")]
Stage = Annotated[str | None, typer.Option(help="The prompt stage; by default the last.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of every random draw.")]
TrainRows = Annotated[
    int, typer.Option(min=1, help="How many train rows to sample; at least 3 for each label.")
]
Objective = Annotated[
    str | None,
    typer.Option(
        help="A metric, an F-beta (f2), a mean over a column (f1/language) or FILE.py:FUNCTION."
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=VALUE", help="Leave such rows out of scores; * is a wildcard."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="STAGE.KEY=VALUE", help="Change a stage's setting."),
]
Labels = Annotated[
    str | None, typer.Option(metavar="A,B", help="The classes, or the span types to keep.")
]
Positive = Annotated[str | None, typer.Option(help="The class whose F1 is reported.")]
Level = Annotated[str | None, typer.Option(help="Score MedDRA at llt or pt.")]
Column = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column's name; inferred if not given.")
]
LabelColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Repeat it for a column per label, or a record's fields."),
]
SpanTypes = Annotated[
    str | None, typer.Option(metavar="A,B", help="The spans that a chain codes; by default all.")
]
Terms = Annotated[Path | None, typer.Option(help="The dictionary, if this machine lacks it.")]
By = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Also score each value of this column.")
]
SampleSize = Annotated[int | None, typer.Option(min=1, help="Score a sample of this size.")]
ListLimit = Annotated[int, typer.Option(min=1, help="The most rows to list.")]
InputFormats = Annotated[
    list[str] | None,
    typer.Option(
        "--input-format",
        metavar="[FILE=]F",
        help="Where a file's name does not tell: csv, tsv, jsonl, json, conll, lines and others.",
    ),
]
Encodings = Annotated[
    list[str] | None,
    typer.Option(
        "--encoding",
        metavar="[FILE=]NAME",
        help="Where a file is not UTF-8: cp1252, utf-16 and others. FILE picks one, such as terms.",
    ),
]


def open_task(reference: str) -> tuple[Task, str | None]:
    """The task and version in `TASK@vN`."""
    from promptopt.api.task import Task

    name, at, version = reference.partition("@")
    return Task(name), version if at else None


def whole_task(name: str) -> Task:
    task, version = open_task(name)
    if version is not None:
        raise InputError(f"This command takes no version. Name the task alone: {task.name}")
    return task


def parse_labels(labels: str | None) -> list[str]:
    return [label.strip() for label in (labels or "").split(",") if label.strip()]


def parse_per_file(input_format: list[str] | None, encoding: list[str] | None) -> dict[str, Any]:
    """The keywords for `--input-format` and `--encoding`. Each value is `[FILE=]VALUE`."""
    keywords: dict[str, dict[str, str]] = {"input_format": {}, "encoding": {}}
    for (keyword, by_role), given in zip(keywords.items(), (input_format, encoding), strict=True):
        for role, _, value in (each.rpartition("=") for each in given or ()):
            if by_role.setdefault(role or ALL_FILES, value) != value:
                raise InputError(f"--{keyword.replace('_', '-')} gives one file two values.")
    return keywords


def parse_exclude(pairs: list[str] | None) -> dict[str, list[str]]:
    exclude: dict[str, list[str]] = {}
    for pair in pairs or ():
        column, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--exclude takes COLUMN=VALUE, not {pair!r}.")
        exclude.setdefault(column, []).append(value)
    return exclude


def parse_models(names: Sequence[str]) -> str | dict[str, str] | None:
    """One model for every task, or `TASK=MODEL` for some."""
    pairs = [re.fullmatch(r"([\w#-]+)=(.*)", name) for name in names]
    if all(pairs):
        return {pair[1]: pair[2] for pair in pairs if pair} or None
    if len(names) > 1:
        raise InputError("Give --model once for every task, or as TASK=MODEL for each.")
    return names[0]


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Each value is read as YAML, as it would be in the task file."""
    from promptopt.program import yaml_files

    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes STAGE.KEY=VALUE, not {pair!r}.")
        settings[key.strip()] = yaml_files.plain(yaml_files.load(value, f"--set {key}"))
    return settings


def emit[Result](result: Result, as_json: bool, show: Callable[[Result], None]) -> None:
    if as_json:
        typer.echo(json.dumps(result, indent=2))
    else:
        show(result)


def check_free(output: Path | None, *, overwrite: bool) -> None:
    if output and output.exists() and not overwrite:
        raise InputError(f"{output} exists already. Choose another name, or give --overwrite.")


def write_table(output: Path, lines: Iterable[Mapping[str, Any]], *, source: str) -> None:
    """In the format that its name gives. `source` is the input, which is never overwritten."""
    from promptopt.data.rows import Row
    from promptopt.data.writers import open_writer

    with open_writer(output, source=source) as writer:
        for line in lines:
            writer.write_row(Row("", columns=line), {})


def exit_if_failed(rows: object) -> None:
    """Status 3 says that the command is done, but some rows failed."""
    if rows:
        raise typer.Exit(3)


@contextmanager
def progress(describe: Callable[[], str]) -> Iterator[None]:
    """Keeps one line on stderr current. A log file gets a line every half minute instead."""
    from promptopt.report.terminal.live import live_line

    with live_line(describe):
        yield


class Notices(logging.Handler):
    """Prints each distinct notice once, on stderr."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        from promptopt.report.terminal.printing import plain

        if (message := record.getMessage()) in self._recent:
            return
        self._recent = [*self._recent[-50:], message]
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        sys.stderr.write(f"{level}{plain(message)}\n")
