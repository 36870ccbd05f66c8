"""Reads a folder that has a subfolder for each class, with one text in each file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from promptopt.data.data_file import DataFile
from promptopt.data.notes import note_left_out
from promptopt.data.readers import Record
from promptopt.data.readers.lines import whole_text


def read_class_folders(source: DataFile) -> Iterator[Record]:
    folder, left_out = Path(source), Counter[str]()
    for path in files_in(folder):
        name = path.relative_to(folder)
        if path.parent == folder:
            left_out["files in no class's folder"] += 1
        elif path.suffix.lower() not in (".txt", ".text", ".md", ""):
            left_out[f"{path.suffix} files"] += 1
        else:
            values = {"id": name.with_suffix("").as_posix(), "text": whole_text(source.at(path))}
            yield Record(values | {"label": name.parts[0]}, f"{path}:1")
    note_left_out(source, left_out)


def files_in(folder: Path) -> list[Path]:
    """At any depth, in order, less hidden files and those in hidden folders."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return [p for p in paths if not any(n.startswith(".") for n in p.relative_to(folder).parts)]
