"""Files are read with a clear error, and written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import get_native_id

from promptopt.errors import InputError


def read_text(path: Path) -> str:
    try:
        # With no byte-order mark, UTF-16 may well decode, with a NUL beside each letter.
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        pass
    raise InputError(
        f"{path}: not UTF-8 text (it may be UTF-16 or a Windows code page). Save it as UTF-8."
    )


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, f".{get_native_id()}") as draft:  # Writers may overlap.
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


@contextmanager
def replacing(path: Path, writer: str = "") -> Iterator[Path]:
    """The block fills a draft, which then takes the file's place, and is no more widely readable.

    A link is replaced, not followed: in someone else's workspace it could lead anywhere.
    """
    draft = path.with_name(f".{path.name}{writer}.partial")
    try:
        draft.unlink(missing_ok=True)  # Left by a run that was killed.
        draft.touch(path.stat().st_mode | 0o600 if path.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_format(found: object, known: int, name: object) -> None:
    if found != known:
        raise InputError(
            f"{name}: its format is {found!r}, and this release reads format {known}. "
            "If a newer promptopt wrote it, upgrade."
        )
