"""The formats that can be written. A format's name is its file ending and its `--format`."""

from functools import partial
from pathlib import Path

from promptopt.data.records import format_of_name
from promptopt.data.writers.alta import alta_values
from promptopt.data.writers.base import OutputFormat
from promptopt.data.writers.conll import check_conll, conll_values, save_conll
from promptopt.data.writers.delimited import save_csv, save_tsv
from promptopt.data.writers.jsonl import save_jsonl
from promptopt.data.writers.parquet import save_parquet
from promptopt.data.writers.smm4h import task1_values, task5_values, task7_values
from promptopt.data.writers.xlsx import check_xlsx, save_xlsx
from promptopt.errors import InputError, suggestion

WRITERS = {
    "csv": OutputFormat(save_csv),
    "tsv": OutputFormat(save_tsv),
    "jsonl": OutputFormat(save_jsonl),
    "parquet": OutputFormat(save_parquet),
    "xlsx": OutputFormat(save_xlsx, check_xlsx),
    "conll": OutputFormat(
        save_conll, check_conll, fixed_columns=conll_values, prediction_column="predicted_spans"
    ),
    "smm4h-task1": OutputFormat(
        save_csv, None, task1_values, "predicted_label", ("id", "predicted_label")
    ),
    "smm4h-task5": OutputFormat(
        save_tsv, None, task5_values, "predicted_label", ("pmcid", "label")
    ),
    "smm4h-task7": OutputFormat(
        save_csv, None, task7_values, "predicted_spans", ("ID", "predicted_ner_tags")
    ),
    "alta": OutputFormat(
        save_jsonl, fixed_columns=alta_values, prediction_column="predicted_terms"
    ),
    "alta-from-1": OutputFormat(
        save_jsonl, fixed_columns=partial(alta_values, base=1), prediction_column="predicted_terms"
    ),
}


def output_format(path: Path, format: str | None = None) -> OutputFormat:
    if (name := format or format_of_name(path)) not in WRITERS:
        fault = f"cannot write the format {name!r}" if name else "its name has no ending"
        fault += suggestion(name, WRITERS)
        raise InputError(f"{path}: {fault}. Give --format one of {', '.join(WRITERS)}.")
    return WRITERS[name]
