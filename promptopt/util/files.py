"""Files are read with a clear error, and written whole or not at all."""

import codecs
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from threading import get_native_id
from typing import TextIO

from promptopt.errors import InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
"""The standard module that opens a file with each ending."""

SAVE_AS_UTF8 = "Save it as UTF-8."


@contextmanager
def open_text(
    path: Path,
    encoding: str | None = None,
    remedy: str = SAVE_AS_UTF8,
    lines_read: Callable[[], int] = lambda: 0,
) -> Iterator[TextIO]:
    """Opens a user's text file, which may be compressed, and leaves its line ends as they are.

    The encoding is UTF-8 unless one is named. It is never guessed: bytes that do not decode are an
    error, which ends with `remedy` and counts its line number on from `lines_read()`.
    """
    codec = _codec(encoding or "utf-8")

    def undecodable(line: int, maybe: str) -> InputError:
        return InputError(f"{path}:{line}: not {encoding or 'UTF-8'} text{maybe}. {remedy}")

    try:
        with import_module(COMPRESSIONS.get(path.suffix.lower(), "io")).open(path, "rb") as binary:
            # With no byte-order mark, UTF-16 decodes without error, with a NUL beside each letter.
            if b"\0" in binary.peek(4)[:4] and not codec.startswith(("utf-16", "utf-32")):
                raise undecodable(1, " (it looks like UTF-16)")
            yield TextIOWrapper(binary, codec, newline="")
    except UnicodeDecodeError as error:
        line = lines_read() + 1 + error.object.count(b"\n", 0, error.start)
        maybe = "" if encoding else " (it may be UTF-16 or a Windows code page)"
        raise undecodable(line, maybe) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read: {cause}.") from None


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)  # Unlike `codecs.lookup`, this refuses codecs such as base64.
        name = codecs.lookup(encoding).name
    except LookupError, ValueError:
        raise InputError(
            f"Unknown encoding {encoding!r}. Use a name such as utf-8, cp1252, utf-16 or cp932."
        ) from None
    return "utf-8-sig" if name == "utf-8" else name


def read_text(path: Path, encoding: str | None = None, remedy: str = SAVE_AS_UTF8) -> str:
    """The whole file, with each line ending in a line feed."""
    with open_text(path, encoding, remedy) as file:
        return file.read().replace("\r\n", "\n").replace("\r", "\n")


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
    """Every earlier format opens too."""
    if found not in range(1, known + 1):
        raise InputError(
            f"{name}: its format is {found!r}, and this release reads format {known}. "
            "If a newer promptopt wrote it, upgrade."
        )


def config_folder() -> Path:
    """Where this user's choices are remembered."""
    config = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    if not config.is_absolute():  # A relative path could lead into someone else's workspace.
        config = Path.home() / ".config"
    return config / "promptopt"
