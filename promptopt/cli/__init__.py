"""The command line: thin commands over the API."""

import logging
import sys
from typing import Annotated

import typer

from promptopt.cli import (
    by_hand,
    demo,
    events,
    history,
    label,
    measure,
    optimize,
    report,
    setup,
    train,
)
from promptopt.cli.common import Notices
from promptopt.errors import PromptoptError

log = logging.getLogger("promptopt")

app = typer.Typer(
    help="Turn labelled texts into a prompt that labels as the annotators did.\n\n"
    "The usual path is init, optimize, freeze, label.\n\n"
    "Example: promptopt demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    setup.init,
    train.train,
    optimize.optimize,
    measure.eval,
    train.ablate,
    by_hand.compare,
    by_hand.errors,
    optimize.submit,
    by_hand.audit,
    measure.check,
    history.log,
    history.show,
    history.diff,
    history.blame,
    history.restore,
    report.report,
    setup.freeze,
    label.label,
    events.summarize,
    measure.score,
):
    app.command()(command)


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
    log.setLevel(logging.DEBUG if debug else logging.INFO)


def run() -> None:
    """The program. A fault that nothing foresaw gets one line too."""
    try:
        main(sys.argv[1:])
    except Exception as error:
        if log.isEnabledFor(logging.DEBUG):
            raise
        log.error("%s: %s. This is a bug; add --debug to see where.", type(error).__name__, error)
        sys.exit(1)


def main(arguments: list[str]) -> None:
    log.handlers = [Notices()]
    if arguments[-1:] == ["--debug"]:  # Where one adds it to a command that has just failed.
        arguments = ["--debug", *arguments[:-1]]
    try:
        app(arguments, prog_name="promptopt")
    except (PromptoptError, OSError) as error:
        if log.isEnabledFor(logging.DEBUG):
            raise
        log.error("%s", error)
        sys.exit(error.exit_status if isinstance(error, PromptoptError) else 1)
    except SystemExit as exit:
        if exit.code != 130:  # Typer's status for Ctrl-C.
            raise
        log.warning("Interrupted. Run the same command to go on.")
        sys.exit(1)
