"""Writing a sheet, and keeping its rows as they were before any spreadsheet touched them."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from promptopt.data.cells import to_json
from promptopt.data.records import format_of_name
from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.review.label_studio import write_tasks
from promptopt.review.sheet import RowId, Sheet
from promptopt.review.spreadsheet import write_csv, write_xlsx
from promptopt.task.workspace import Workspace
from promptopt.util.files import read_text, replacing, write_text

FORMAT = 1


class Original(NamedTuple):
    """A row as `review` listed it."""

    row: Row
    drawn_from: str
    """A hash of the predictions in the file that the row came from."""


class Draw(NamedTuple):
    """A random sample as `review` drew it."""

    keys: list[str]
    """Each text's duplicate key, in the order of the draw."""
    file_rows: int


def _write_jsonl(sheet: Sheet, path: Path) -> None:
    lines = "".join(f"{to_json(line)}\n" for line in sheet.table())
    path.write_text(lines, encoding="utf-8", errors="backslashreplace")


_WRITERS: dict[str, Callable[[Sheet, Path], None]] = {
    "xlsx": write_xlsx,
    "csv": write_csv,
    "json": write_tasks,
    "jsonl": _write_jsonl,
}


def check_name(path: Path) -> None:
    if format_of_name(path) not in _WRITERS:
        raise InputError(
            f"{path}: a sheet's name ends in .xlsx, .csv, .jsonl, or .json for Label Studio."
        )


def write_sheet(sheet: Sheet, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve()) as draft:
        _WRITERS[format_of_name(path)](sheet, draft)


def keep_originals(
    workspace: Workspace, task: str, sheet: Sheet, drawn_from: str, file_rows: int
) -> None:
    rows = {
        str(sheet.id_of(listed)): [row.text, sheet.inputs(row), row.given_tokens]
        for listed in sheet.rows
        for row in [listed.row]
    }
    about = {"format": FORMAT, "drawn_from": drawn_from, "file_rows": file_rows}
    text = to_json({**about, "rows": rows})
    write_text(workspace.runs / "sheets" / task / f"{digest(text)}.json", text)


def originals(workspace: Workspace, task: str) -> tuple[dict[RowId, Original], list[Draw]]:
    """Of every sheet that was written here, the newest last. A sheet can be read without them."""
    found, draws = {}, []
    paths = workspace.runs.glob(f"sheets/{task}/*.json")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime):
        with suppress(InputError, ValueError, LookupError, TypeError):
            stored, drawn = json.loads(read_text(path)), []
            for name, (text, columns, tokens) in stored["rows"].items():
                if stored["format"] == FORMAT and (id := RowId.parse(name)):
                    row = Row(text, None, columns, tokens and tuple(map(tuple, tokens)))
                    found[id] = Original(row, stored["drawn_from"])
                    drawn += [id.key] * (id.purpose == "random")
            if drawn:
                draws.append(Draw(drawn, stored["file_rows"]))
    return found, draws
