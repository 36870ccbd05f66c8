"""Ordinary variants of each input format through `label`, against a simulated server.

    python -m benchmarks.label_variants

Each must give the clean file's rows and labels, or be refused with a message that names the cause.
The server's label is a hash of the text over 50 labels, so a misread text shows.
"""

import csv
import io
import json
from collections.abc import Iterator

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import label_setup as setup
from tests.fake_server import FakeServer

TEXTS = ["Dizzy, then sick; slept badly", 'It said "no effect"', "Übelkeit", "头疼", "two\nlines"]
ROWS = [[f"{n:03}", text] for n, text in enumerate(TEXTS)]
HEADER = ["id", "text"]
TABLES = {
    "clean": [HEADER, *ROWS],
    "header case": [["ID", "TEXT"], *ROWS],
    "blank rows": [HEADER, [], *ROWS[:2], ["", ""], *ROWS[2:], []],
    "title row": [["Exported posts"], [], HEADER, *ROWS],
}
CAUSES = {"UTF-16": "UTF-16"}
"""The variants that may be refused, and what the message must say."""

Variants = Iterator[tuple[str, bytes]]


def saved(text: str) -> Variants:
    yield "clean", text.encode()
    yield "byte-order mark", text.encode("utf-8-sig")
    yield "UTF-16", text.encode("utf-16")


def delimited(separator: str) -> Variants:
    def written(table: list, separator: str = separator, end: str = "\n") -> str:
        csv.writer(file := io.StringIO(), delimiter=separator, lineterminator=end).writerows(table)
        return file.getvalue()

    yield from saved(written(TABLES["clean"]))
    yield "CRLF", written(TABLES["clean"], end="\r\n").encode()
    yield "semicolons", written(TABLES["clean"], ";").encode()
    yield from ((name, written(table).encode()) for name, table in [*TABLES.items()][1:])


def lines(text: str) -> Variants:
    yield from saved(text)
    yield "CRLF", text.replace("\n", "\r\n").encode()


def json_text(*, array: bool) -> Variants:
    objects = [json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in ROWS]
    text = "[\n" + ",\n".join(objects) + "\n]\n" if array else "\n".join(objects) + "\n"
    yield from lines(text)
    yield "header case", text.replace('"text":', '"Text":').encode()
    yield "blank rows", text.replace("\n", "\n\n").encode()


def conll() -> Variants:
    text = "".join("".join(f"{word}\tO\n" for word in text.split()) + "\n" for text in TEXTS)
    yield from lines(text)
    yield "blank rows", text.replace("\n\n", "\n \n\n").encode()


def xlsx() -> Variants:
    for name, table in TABLES.items():
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(file := io.BytesIO())
        yield name, file.getvalue()


def parquet() -> Variants:
    for name in ("clean", "header case"):
        header, *rows = TABLES[name]
        pq.write_table(pa.table(list(zip(*rows, strict=True)), header), file := io.BytesIO())
        yield name, file.getvalue()


def outcome(ending: str, content: bytes) -> list | str:
    """The rows written, or the message of a refusal."""
    with setup.scratch() as folder:
        setup.freeze(frozen := folder / "t.json", 0, [f"class-{n}" for n in range(50)])
        (source := folder / f"in.{ending}").write_bytes(content)
        process = setup.start_label(frozen, source, output := folder / "out.csv", "fake:m")
        process.communicate()
        if process.returncode:
            return (folder / "stderr").read_text()
        with output.open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))[1:]


def main() -> None:
    formats = {
        "csv": delimited(","),
        "tsv": delimited("\t"),
        "jsonl": json_text(array=False),
        "json": json_text(array=True),
        "conll": conll(),
        "xlsx": xlsx(),
        "parquet": parquet(),
    }
    verdicts = []
    with FakeServer() as server:
        setup.point_at(server.url)
        for ending, variants in formats.items():
            found = {name: outcome(ending, content) for name, content in variants}
            clean = found.pop("clean")
            assert isinstance(clean, list) and len(clean) == len(ROWS), clean
            for name, result in found.items():
                named = name in CAUSES and CAUSES[name] in result
                verdicts.append("same" if result == clean else "refused" if named else "WRONG")
                print(f"{ending:8} {name:16} {verdicts[-1]}", flush=True)
    print(", ".join(f"{verdicts.count(v)} {v}" for v in ("same", "refused", "WRONG")))
    setup.verdict("WRONG" not in verdicts)


if __name__ == "__main__":
    main()
