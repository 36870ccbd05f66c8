"""`review`: a sheet of rows for a person to check."""

import logging
from collections import Counter
from pathlib import Path

from promptopt.commands.audit import suspects
from promptopt.data.in_memory import source_of
from promptopt.data.records import format_of_name
from promptopt.errors import InputError
from promptopt.history.repository import Repository
from promptopt.labelling.labelled import LabelledFile
from promptopt.results import ReviewResult
from promptopt.review import label_studio
from promptopt.review.files import check_name, keep_originals, write_sheet
from promptopt.review.options import ReviewOptions
from promptopt.review.selection import hard_rows, random_rows
from promptopt.review.sheet import Listed, Sheet
from promptopt.session import Session
from promptopt.task.options import Source
from promptopt.util.files import write_text

log = logging.getLogger(__name__)


async def review(
    session: Session, output: Path, labelled: Source | None, options: ReviewOptions
) -> ReviewResult:
    options.check(has_file=labelled is not None)
    is_studio = format_of_name(output) == "json"
    interface = output.with_suffix(".xml") if is_studio else None
    _check_output(output, labelled, overwrite=options.overwrite)
    if labelled is None:
        sheet, drawn_from, file_rows = await _doubted(session, options), "", 0
    else:
        file = LabelledFile(source_of(labelled), session.spec)
        sheet = _chosen(session, file, options)
        drawn_from, file_rows = file.fingerprint, file.rows
    if sheet.rows:
        if interface:
            _write_interface(interface, sheet, overwrite=options.overwrite)
        if repository := Repository.around(output):
            repository.keep_out(output.resolve())
        keep_originals(session.workspace, session.task, sheet, drawn_from, file_rows)
        write_sheet(sheet, output)
    reasons = (why for row in sheet.rows for why in row.reason.split("; ") if why)
    return {
        "task": session.task,
        "purpose": sheet.purpose,
        "rows": len(sheet.rows),
        "reasons": dict(Counter(reasons).most_common()) if sheet.purpose == "hard" else {},
        "output": str(output) if sheet.rows else None,
        "answers": {question.name: question.hint for question in sheet.kind.questions},
        "interface": str(interface) if interface and sheet.rows else None,
    }


def _check_output(output: Path, labelled: Source | None, *, overwrite: bool) -> None:
    check_name(output)
    if not output.exists():
        return
    if isinstance(labelled, str | Path) and Path(labelled).resolve() == output.resolve():
        raise InputError(f"{output}: the sheet would overwrite the input. Choose another name.")
    if not (overwrite and output.is_file()):
        raise InputError(
            f"{output} exists already, and may hold someone's answers. Choose another name, or "
            "give --overwrite."
        )


def _write_interface(path: Path, sheet: Sheet, *, overwrite: bool) -> None:
    text = label_studio.interface(sheet.kind.questions)
    if path.exists() and not overwrite and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists already. Choose another name, or give --overwrite.")
    write_text(path, text)


async def _doubted(session: Session, options: ReviewOptions) -> Sheet:
    ranked, _ = await suspects(session, options.ask)
    rows = [
        Listed(number, signs[0].row, signs[0].row.gold, "; ".join(sign.why for sign in signs))
        for number, signs in enumerate(ranked[: options.rows], 1)
    ]
    return Sheet(session.spec.build(), session.spec.data.columns, "doubted", rows)


def _chosen(session: Session, file: LabelledFile, options: ReviewOptions) -> Sheet:
    if options.random:
        rows = random_rows(file, options.rows, options.seed)
    else:
        others = [LabelledFile(other, session.spec) for other in options.against]
        for other in others:
            other.require_predictions()
        if not file.has_predictions:
            log.info("%s holds no predictions, so the rows are chosen by their text.", file.source)
        dataset = session.dataset
        known = [row for split in dataset.splits.values() for row in split]
        rows = hard_rows(file, others, dataset.train, known, options.rows, options.seed)
    if 0 < len(rows) < options.rows:
        log.info("Only %d rows of %s can be listed.", len(rows), file.source)
    return Sheet(file.kind, file.columns, "random" if options.random else "hard", rows)
