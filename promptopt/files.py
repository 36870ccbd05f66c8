"""Small text files, read with a clear error and written whole or not at all."""

import os
from pathlib import Path
from threading import get_native_id

from promptopt.errors import InputError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{get_native_id()}.partial")  # Writers may overlap.
    with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def check_format(found: object, known: int, name: object) -> None:
    if found != known:
        raise InputError(
            f"{name}: its format is {found!r}, and this release reads format {known}. "
            "If a newer promptopt wrote it, upgrade."
        )
