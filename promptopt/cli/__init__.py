"""The command line: one module for each command, each a thin layer over the Python API."""

import logging
import sys
import warnings
from collections import Counter
from importlib import import_module
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from promptopt.cli.common import Notices
from promptopt.errors import InputError, PromptoptError

logger = logging.getLogger("promptopt")

# Each command is the function of that name in the module of that name. `--help` shows the headings.
COMMANDS = {
    "Start": ("demo", "init"),
    "Improve a task": ("optimize", "train", "errors", "submit"),
    "Measure it": ("eval", "compare", "ablate", "score", "report"),
    "Check the data": ("audit", "check"),
    "Browse its versions": ("log", "show", "diff", "blame", "restore"),
    "Label new texts": ("freeze", "label", "export"),
    "Check and count the labels": ("review", "merge", "prevalence", "summarize"),
}


class GroupedCommands(TyperGroup):
    """Lists the commands in `--help` under headings that say what they are for."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(80)) for n in names]
                )


class OptionsOnce(TyperCommand):
    """Refuses an option that takes one value and is given twice. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and count > 1:
                raise InputError(f"{option.opts[0]} takes one value, and is given {count} times.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=GroupedCommands,
    help="Turn labelled texts into a prompt that labels as the annotators did.\n\n"
    "The usual path is init, optimize, freeze, label.\n\n"
    "Example: promptopt demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in chain.from_iterable(COMMANDS.values()):
    app.command(cls=OptionsOnce)(getattr(import_module(f"promptopt.cli.{name}"), name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"promptopt {version('promptopt')}")
        raise typer.Exit


@app.callback()
def _options(
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
    version: Annotated[
        bool, typer.Option("--version", help="Print the release.", callback=_print_version)
    ] = False,
) -> None:
    logger.setLevel(logging.DEBUG if debug else logging.INFO)


def run() -> None:
    """The program. A fault that nothing foresaw gets one line too."""
    try:
        main(sys.argv[1:])
    except Exception as error:
        if logger.isEnabledFor(logging.DEBUG):
            raise
        logger.error(
            "%s: %s. This is a bug; add --debug to see where.", type(error).__name__, error
        )
        sys.exit(1)


def _log_library_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: str | None = None,
) -> None:
    """A library's warning is addressed to programmers, so only `--debug` shows it."""
    logger.debug("%s:%d: %s: %s", filename, lineno, category.__name__, message)


def main(arguments: list[str]) -> None:
    logger.handlers = [Notices()]
    if arguments[-1:] == ["--debug"]:  # Where one adds it to a command that has just failed.
        arguments = ["--debug", *arguments[:-1]]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _log_library_warning
            app(arguments, prog_name="promptopt")
    except (PromptoptError, OSError) as error:
        if logger.isEnabledFor(logging.DEBUG):
            raise
        logger.error("%s", error)
        sys.exit(error.exit_status if isinstance(error, PromptoptError) else 1)
    except SystemExit as exit:
        if exit.code != 130:  # Typer's status for Ctrl-C.
            raise
        logger.warning("Interrupted. Run the same command to go on.")
        sys.exit(1)
