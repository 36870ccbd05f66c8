"""A sheet as an Excel workbook with drop-down lists, or as CSV."""

import csv
from pathlib import Path

from promptopt.data.cells import as_text
from promptopt.data.formulas import escape
from promptopt.data.writers.xlsx import check_xlsx, safe_cell
from promptopt.review.sheet import AGREE, ID, Sheet

_NARROWEST, _WIDEST, _FREE_TEXT = 10, 70, 40
"""Of columns, in characters."""


def write_csv(sheet: Sheet, path: Path) -> None:
    """With a byte-order mark, without which Excel garbles every letter outside ASCII."""
    table = sheet.table()
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        lines = (table[0], *(line.values() for line in table))
        csv.writer(file).writerows([escape(as_text(cell)) for cell in line] for line in lines)


def write_xlsx(sheet: Sheet, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    table, book = sheet.table(), Workbook(write_only=True)
    rows, lists = book.create_sheet("rows"), book.create_sheet("choices")
    lists.sheet_state = "hidden"  # A list inside the rule itself is held to 255 characters.
    letters = {name: get_column_letter(at) for at, name in enumerate(table[0], 1)}
    for name, letter in letters.items():
        longest = max(len(as_text(line[name])) for line in (*table, {name: name}))
        rows.column_dimensions[letter].width = min(max(longest + 3, _NARROWEST), _WIDEST)
    rows.column_dimensions[letters[ID]].width = _NARROWEST
    rows.freeze_panes = "A2"
    rows.auto_filter.ref = f"A1:{get_column_letter(len(letters))}{len(table) + 1}"

    suggests, listed = sheet.purpose != "random", 0
    for question in sheet.kind.questions:
        hint = f"{question.hint} {f'Write {AGREE} to accept the suggestion.' * suggests}"
        rule = DataValidation(allow_blank=True, prompt=hint.strip()[:255], showInputMessage=True)
        if question.choices:
            choices = dict.fromkeys([*question.choices, *[AGREE] * suggests])
            for choice in choices:
                lists.append([safe_cell(lists, choice)])
            rule.type, rule.showErrorMessage = "list", True
            rule.formula1 = f"choices!$A${listed + 1}:$A${(listed := listed + len(choices))}"
        else:
            rows.column_dimensions[letters[question.name]].width = _FREE_TEXT
        rule.add(f"{letters[question.name]}2:{letters[question.name]}{len(table) + 1}")
        rows.data_validations.append(rule)

    answers = {question.name for question in sheet.kind.questions}
    wrapped, marked = Alignment(wrap_text=True, vertical="top"), PatternFill("solid", "FFF8DC")
    header = [safe_cell(rows, name) for name in letters]
    for cell in header:
        cell.font = Font(bold=True)
    rows.append(header)
    for number, (line, source) in enumerate(zip(table, sheet.rows, strict=True), 1):
        check_xlsx(line, number, source.row.where)
        cells = {name: safe_cell(rows, value) for name, value in line.items()}
        for name, cell in cells.items():
            cell.alignment = Alignment(vertical="top") if name == ID else wrapped
            if name in answers:  # As text, so that Excel makes no date or formula of an answer.
                cell.fill, cell.number_format = marked, "@"
        rows.append(list(cells.values()))
    book.save(path)
