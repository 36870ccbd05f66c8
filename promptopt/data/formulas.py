"""A reversible escape for CSV and TSV cells that a spreadsheet would run as formulas.

Such a cell gains one apostrophe. So does one that only leading apostrophes keep from being such a
cell, which is why dropping one apostrophe always gives the original back.
"""

import re

_NUMBER = r"[+-](?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?\Z"
looks_like_formula = re.compile(rf"'*+(?:[\t\r]|\s*+(?!{_NUMBER})[=+\-@＝＋－＠])").match


def escape(cell: str) -> str:
    return "'" + cell if looks_like_formula(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and looks_like_formula(cell) else cell
