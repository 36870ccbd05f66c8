"""The rows of a partly labelled train file that have no gold."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from promptopt.data.columns import Columns
from promptopt.data.data_file import DataFile
from promptopt.data.read import read_rows
from promptopt.data.rows import Row
from promptopt.data.writers import open_writer
from promptopt.errors import InputError
from promptopt.util.files import write_text


def pool_path(root: Path, task: str) -> Path:
    return root / "tasks" / f"{task}.rows" / "pool.jsonl"


def save_pool(train: DataFile, columns: Columns, path: Path) -> tuple[Row | None, int]:
    """Writes them out of Git's sight, if there are any. Returns the first, and their number."""
    # In a folder, a text with no gold is more likely a file gone missing.
    rows = iter(()) if Path(train).is_dir() else read_rows(train, columns, gold="absent")
    if (first := next(rows, None)) is None:
        return None, 0
    write_text(path.with_name(".gitignore"), "*\n")
    with open_writer(path) as writer:
        for count, row in enumerate(chain([first], rows), 1):  # noqa: B007 (the last is returned)
            own = {
                name: value for name, value in row.columns.items() if name not in columns.gold_names
            }
            writer.write_row(Row(row.text, columns=own, where=row.where), {})
    return first, count


def refuse_blank_negatives(labelled: Sequence[Row], bare: Row, columns: Columns) -> None:
    """People also leave a cell blank to say "no". If no row says that outright, it may be so."""
    one_class = columns.label and len({row.gold for row in labelled}) < 2
    if one_class or (columns.spans and all(row.gold for row in labelled)):
        raise InputError(
            f"{bare.where}: {columns.gold!r} is empty, which could mean unlabelled or negative, "
            f"since no row is marked as negative. Write {'their label' if one_class else '[]'} in "
            "the negative rows. Those left empty are then kept as the pool."
        )
