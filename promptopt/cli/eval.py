"""The `eval` command, which scores a version or frozen files."""

from typing import Annotated, Any

import typer

from promptopt.cli import common
from promptopt.cli.common import By, Column, Json, SampleSize, SpanTypes, Terms, emit, parse_models
from promptopt.data.data_file import DataFile, data_files
from promptopt.errors import CheckFailed, InputError
from promptopt.results import BriefScores


def eval(
    tasks: Annotated[list[str], typer.Argument(metavar="TASK[@vN] | FROZEN")],
    gold: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score frozen files on these rows.")
    ] = None,
    terms: Terms = None,
    span_types: SpanTypes = None,
    text_column: Column = None,
    input_format: common.InputFormats = None,
    encoding: common.Encodings = None,
    split: Annotated[
        str | None, typer.Option(help="train, dev (the default), test, or cv: dev and train.")
    ] = None,
    model: common.ModelName = None,
    limit: SampleSize = None,
    by: By = None,
    objective: common.Objective = None,
    exclude: common.Exclude = None,
    pack: common.Pack = 1,
    fail_under: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="SCORE", help="Exit 1 if it scores less.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a version, the working copy, or a chain of frozen files. Exits 3 if some rows failed.

    Example: promptopt eval ade@v3 --by language
    """
    from promptopt.report.terminal.scores import show_scores

    scoring: dict[str, Any] = {"by": by, "objective": objective, "limit": limit, "pack": pack}
    scoring["exclude"] = common.parse_exclude(exclude)
    scoring["check_cache"] = fail_under is not None  # The server may have other weights by now.
    if gold is not None:
        if split:
            raise InputError("--gold names the rows to score, so leave out --split.")
        scoring["text_column"] = text_column
        reading = common.parse_per_file(input_format, encoding)
        files = data_files({"gold": gold, "terms": terms}, **reading)
        result = _eval_frozen(tasks, files, model, span_types, as_json, **scoring)
    elif len(tasks) > 1 or tasks[0].endswith(".json") or terms or span_types or text_column:
        raise InputError("To score frozen files, name a labelled file with --gold.")
    elif input_format or encoding:
        raise InputError(
            "--input-format and --encoding go with --gold. A task's own files are read as `data` "
            "in its task file says."
        )
    else:
        (opened, version), split = common.open_task(tasks[0]), split or "dev"
        with common.progress(lambda: f"scoring {split}"):
            result = opened.evaluate(version, split=split, model=model, **scoring)
        emit(result, as_json, show_scores)
    if fail_under is not None and not result["score"] >= fail_under:
        raise CheckFailed(f"{result['objective']} {result['score']:.4f} is under {fail_under:g}.")
    common.exit_if_failed(result["failed"])


def _eval_frozen(
    frozen: list[str],
    files: dict[str, DataFile],
    model: str | None,
    span_types: str | None,
    as_json: bool,
    **options: Any,
) -> BriefScores:
    """Answers are kept in the current folder, where `label` finds them for an output there."""
    from promptopt.api.labeller import Labeller
    from promptopt.report.terminal.labelling import show_chain_scores

    models, types = parse_models([model] if model else []), common.parse_labels(span_types)
    gold, terms = files["gold"], files.get("terms")
    with (
        common.progress(lambda: f"scoring {gold}"),
        Labeller(*frozen, model=models, terms=terms, span_types=types, cache=".") as labeller,
    ):
        result = labeller.evaluate(gold, **options)
    common.emit(result, as_json, show_chain_scores)
    return result
