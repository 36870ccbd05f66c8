"""Faults that a user can act on. Each carries the exit status that the command line gives it."""

from collections.abc import Iterable
from difflib import get_close_matches


class PromptoptError(Exception):
    """Shown as one message, with no traceback."""

    exit_status = 2


class InputError(PromptoptError):
    """A file, option or name is wrong. The message says where, why and what to do."""


class CheckFailed(PromptoptError):
    """A contamination or corpus-text check was not met."""

    exit_status = 1


class Stopped(PromptoptError):
    """The work cannot go on for now. Nothing is lost: the same command resumes it."""

    exit_status = 1


class BudgetSpent(Stopped):
    """The next call would pass the cap on calls or dollars."""


def suggestion(given: object, known: Iterable[str]) -> str:
    """To follow the name of something unknown. Empty if nothing is like it."""
    close = get_close_matches(str(given), {*known} - {given}, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
