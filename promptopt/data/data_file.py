"""A data file's name, together with the format and encoding that the user gave for it."""

from collections.abc import Mapping
from pathlib import Path

from promptopt.errors import InputError
from promptopt.util.files import SAVE_AS_UTF8, read_text

type PerFile = str | Mapping[str, str] | None
"""One value for all of a command's data files, or a value by role: `{"dev": "cp1252"}`."""

ALL_FILES = "*"
"""In a `PerFile` mapping, the key for the files that it does not name."""

IF_MISREAD = (
    "If the file is unchanged, and is numbered CoNLL or a table of tokens, then release 0.1.0 "
    "misread it: make a new task with `init`."
)
"""Ends a message about rows that a task no longer finds in its file."""

# These seldom come from the program that saved the rows, so only their own setting applies.
_OWN_FORMAT, _OWN_ENCODING = ("terms", "guideline"), ("guideline",)


class DataFile(str):
    """A path or `hf:NAME`. It is a string, so it goes wherever a file's name does."""

    input_format: str | None = None
    encoding: str | None = None
    role: str | None = None
    """How options address it, such as "dev". Empty for a command's only file, and None for a
    file that no option reaches."""
    in_task = False
    """Whether its settings come from a task file, and not from this command's options."""
    gold_column: str | None = None
    """Where it is known. A table's first row is its header if it has this name."""
    accepted_only = True
    """Whether rows that the annotator rejected are left out. Tasks from 0.1.0 keep them."""

    @classmethod
    def of(cls, source: str | Path) -> DataFile:
        return source if isinstance(source, cls) else cls(source)

    def at(self, path: str | Path) -> DataFile:
        """The same settings for another path, such as a file in this folder."""
        other = DataFile(path)
        vars(other).update(vars(self))
        return other

    def option(self, name: str, value: str) -> str:
        """The option that sets a value for this file, as a message shows it."""
        if self.in_task:
            key = name.replace("-", "_")
            return f"`{key}: {{{self.role}: {value}}}` under `data` in the task file"
        return f"--{name} {self.role}={value}" if self.role else f"--{name} {value}"

    @property
    def encoding_remedy(self) -> str:
        if self.role is None:
            return SAVE_AS_UTF8
        every = self.role and not self.in_task and self.role not in _OWN_ENCODING
        return (
            f"Save it as UTF-8, or name its encoding with {self.option('encoding', 'NAME')}"
            + (f" (without {self.role}=, for every data file)" if every else "")
            + ". Usual ones are cp1252 (Western Windows), utf-16 and cp932 (Japanese Windows)."
        )

    def read_text(self) -> str:
        return read_text(Path(self), self.encoding, self.encoding_remedy)


def data_files(
    sources: Mapping[str, str | Path | None], input_format: PerFile, encoding: PerFile
) -> dict[str, DataFile]:
    """The files that a command was given, by role, each with its own settings."""
    given = {role: source for role, source in sources.items() if source is not None}
    formats = _by_role("input-format", input_format, given, _OWN_FORMAT)
    encodings = _by_role("encoding", encoding, given, _OWN_ENCODING)
    files = {}
    for role, source in given.items():
        file = files[role] = DataFile.of(source)
        if file.role is None:  # Otherwise the caller has made it with this function already.
            file.input_format, file.encoding = formats.get(role), encodings.get(role)
            file.role = role if len(given) > 1 else ""
    return files


def data_file(source: str | Path, input_format: PerFile, encoding: PerFile) -> DataFile:
    """For a command that reads one file."""
    return data_files({"input": source}, input_format, encoding)["input"]


def _by_role(
    option: str, setting: PerFile, roles: Mapping[str, object], own: tuple[str, ...]
) -> dict[str, str]:
    values = {ALL_FILES: setting} if isinstance(setting, str) else dict(setting or {})
    shared = values.pop(ALL_FILES, None)
    if unknown := values.keys() - roles:
        raise InputError(
            f"--{option} names the file {min(unknown)!r}, and the files here are "
            f"{', '.join(roles)}."
        )
    sharing = [role for role in roles if role not in own] or roles
    return (dict.fromkeys(sharing, shared) if shared else {}) | values
