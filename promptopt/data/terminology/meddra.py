"""Reads a MedDRA ASCII folder: `$` after each field, no header and no quoting."""

from collections.abc import Iterator
from pathlib import Path

from promptopt.data.data_file import DataFile
from promptopt.data.readers.lines import filled_lines
from promptopt.data.terminology.dictionary import Dictionary, Term
from promptopt.errors import InputError

_JAPANESE_ENCODING = "cp932"


def read_meddra(folder: DataFile) -> Dictionary:
    files = {name: folder.at(path) for name, path in _files(Path(folder)).items()}
    japanese_llts, japanese_pts, japanese_socs = (
        _japanese(files.get(f"{level}_j.asc"), level) for level in ("llt", "pt", "soc")
    )
    socs = {f[3]: f[7] for f, _ in _fields(files.get("mdhier.asc"), 8)} | japanese_socs
    preferred = {
        f[0]: (japanese_pts.get(f[0], f[1]), f[3], socs.get(f[3], ""))
        for f, _ in _fields(files["pt.asc"], 4)
    }
    terms: dict[str, Term] = {}
    for fields, where in _fields(files["llt.asc"], 10):
        code, name, pt, currency = *fields[:3], fields[9].upper()
        if currency not in ("Y", "N"):
            raise InputError(f"{where}: the tenth field must be Y or N, not {currency!r}.")
        if pt not in preferred:
            raise InputError(f"{where}: pt.asc has no PT {pt!r}. Use the files of one release.")
        if code in terms:
            raise InputError(f"{where}: the LLT {code} is there twice.")
        names = list(dict.fromkeys([japanese_llts.get(code, name), name]))
        terms[code] = Term(code, names, current=currency == "Y", pt=pt)
    release = next((f[0] for f, _ in _fields(files.get("meddra_release.asc"), 1)), "")
    return Dictionary(
        [terms[code] for code in sorted(terms)], dict(sorted(preferred.items())), release
    )


def _japanese(file: DataFile | None, level: str) -> dict[str, str]:
    """MedDRA/J's names by code. It keeps them beside the English files, in its own encoding.

    An LLT's third field is N where its Japanese name is not to be used for coding.
    """
    if file is not None:
        file.encoding = file.encoding or _JAPANESE_ENCODING
    return {f[0]: f[1] for f, _ in _fields(file, 2) if level != "llt" or f[2:3] != ["N"]}


def _files(folder: Path) -> dict[str, Path]:
    """The files by lower-case name. In a release as it is unpacked, they are one folder down."""
    for place in (folder, *sorted(path for path in folder.iterdir() if path.is_dir())):
        files = {path.name.lower(): path for path in place.iterdir()}
        if {"llt.asc", "pt.asc"} <= files.keys():
            return files
    raise InputError(f"{folder}: a dictionary folder must hold MedDRA's llt.asc and pt.asc.")


def _fields(file: DataFile | None, fewest: int) -> Iterator[tuple[list[str], str]]:
    for line, where in filled_lines(file) if file else ():
        fields = [field.strip() for field in line.split("$")]
        if len(fields) < fewest or not all(fields[: min(fewest, 2)]):
            raise InputError(
                f"{where}: expected a code, a name and in all {fewest} or more fields, with $ "
                "between them."
            )
        yield fields, where
