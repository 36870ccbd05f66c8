"""A MedDRA ASCII folder: `$` after each field, no header and no quoting."""

from collections.abc import Iterator
from pathlib import Path

from promptopt.data.readers.lines import open_lines
from promptopt.data.terminology.dictionary import Dictionary, Term
from promptopt.errors import InputError


def read_meddra(folder: Path) -> Dictionary:
    files = _files(folder)
    socs = {f[3]: f[7] for f, _ in _fields(files.get("mdhier.asc"), 8)}
    preferred = {f[0]: (f[1], f[3], socs.get(f[3], "")) for f, _ in _fields(files["pt.asc"], 4)}
    terms: dict[str, Term] = {}
    for fields, where in _fields(files["llt.asc"], 10):
        code, name, pt, currency = *fields[:3], fields[9].upper()
        if currency not in ("Y", "N"):
            raise InputError(f"{where}: the tenth field must be Y or N, not {currency!r}.")
        if pt not in preferred:
            raise InputError(f"{where}: pt.asc has no PT {pt!r}. Use the files of one release.")
        if code in terms:
            raise InputError(f"{where}: the LLT {code} is there twice.")
        terms[code] = Term(code, [name], current=currency == "Y", pt=pt)
    release = next((f[0] for f, _ in _fields(files.get("meddra_release.asc"), 1)), "")
    return Dictionary(
        [terms[code] for code in sorted(terms)], dict(sorted(preferred.items())), release
    )


def _files(folder: Path) -> dict[str, Path]:
    """A release as it is unpacked has them one folder down."""
    for place in (folder, *sorted(path for path in folder.iterdir() if path.is_dir())):
        files = {path.name.lower(): path for path in place.iterdir()}
        if {"llt.asc", "pt.asc"} <= files.keys():
            return files
    raise InputError(f"{folder}: a dictionary folder must hold MedDRA's llt.asc and pt.asc.")


def _fields(path: Path | None, fewest: int) -> Iterator[tuple[list[str], str]]:
    if path is None:
        return
    with open_lines(str(path)) as lines:
        for line in lines:
            lines.end_row()
            if line.isspace():
                continue
            fields = [field.strip() for field in line.split("$")]
            if len(fields) < fewest or not all(fields[: min(fewest, 2)]):
                raise InputError(
                    f"{lines.where}: expected a code, a name and in all {fewest} or more fields, "
                    "with $ between them."
                )
            yield fields, lines.where
