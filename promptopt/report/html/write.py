"""Puts the contents, style and scripts into one file."""

import json
import logging
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from promptopt.commands.compare import DEV_TEXT
from promptopt.errors import InputError
from promptopt.history.repository import Repository
from promptopt.program.render import product_template
from promptopt.report.html.contents import contents
from promptopt.results import ReportResult
from promptopt.session import Session
from promptopt.util.files import write_text

log = logging.getLogger(__name__)

FORMAT = 1

_OPENING = '<!doctype html>\n<meta charset="utf-8">\n<meta name="promptopt-report" '
_SCRIPTS = (
    *("dom", "chart", "search", "scores", "methods", "prevalence", "trajectory"),
    *("rows", "compare", "items", "errors", "main"),
)


def write_report(
    session: Session, name: str | None, output: Path, *, text: bool, test_rows: bool
) -> ReportResult:
    version = session.history.find(name)
    if output.exists() and not _is_report(output):
        raise InputError(f"{output} exists and is not a report. Choose another name.")
    path = output.resolve()  # Git must be told of the file that is written, not of a link to it.
    folder = next(folder for folder in path.parents if folder.is_dir())
    if text and (repository := Repository.find(folder)):
        repository.keep_out(path)
    page = contents(session, version, text=text, test_rows=test_rows)
    write_text(path, html(page))
    quoted = {split: len(page["rows"][split]) * text for split in ("dev", "test")}
    if quoted["dev"]:
        log.warning(DEV_TEXT)
    if quoted["test"]:
        log.warning("This is test text. A prompt edited with it in mind has no honest score left.")
    return {
        "task": session.task,
        "version": version.number,
        "output": str(output),
        "corpus_text": text,
        "rows": quoted,
        "missing": page["missing"],
    }


def html(page: dict[str, Any]) -> str:
    """Users' text is in the JSON alone, and the scripts only ever make text nodes of it."""
    style = _asset("page.css")
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    data = json.dumps(page, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    body = product_template(__package__, "assets/page.jinja").render(
        style=style, script=script, data=data, style_hash=_hash(style), script_hash=_hash(script)
    )
    return f'{_OPENING}content="{FORMAT}">\n{body}\n'


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(_OPENING)) == _OPENING


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()
