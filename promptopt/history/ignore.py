"""Keeps files that hold corpus text out of whichever Git repository they lie in."""

import logging
from pathlib import Path

from promptopt.errors import PromptoptError

log = logging.getLogger(__name__)


def ignore_in_clone(path: Path, *beside: str) -> None:
    """Has Git ignore a file, and the files of these names `beside` it.

    Labelling needs no Git, so a repository that cannot be opened only brings a warning.
    """
    path = path.resolve()
    if not any((folder / ".git").exists() for folder in path.parents):
        return
    try:
        from promptopt.history.repository import Repository

        if not (repository := Repository.around(path)):
            return
        if repository.tracks(path):
            log.warning("Git tracks %s. If its text is private, see `git rm --cached`.", path.name)
        elif repository.ignore(path):
            log.info("Git now ignores %s, as it holds corpus text.", path.name)
        for name in beside:
            repository.ignore(path.with_name(name))
    except (PromptoptError, OSError) as error:
        log.warning("Git could not be told to ignore %s. %s", path.name, error)
