"""Writes a version's prompt for use outside promptopt, for `export`."""

from pathlib import Path

from promptopt.commands.export.page import page
from promptopt.commands.export.requests import messages, obstacle, script
from promptopt.errors import InputError
from promptopt.history.repository import Repository
from promptopt.results import ExportResult
from promptopt.session import Session
from promptopt.stages.prompt.stage import PromptStage
from promptopt.util.files import write_text

FORMATS = {"messages": ".json", "python": ".py", "markdown": ".md"}


def export(
    session: Session, name: str | None, output: Path, format: str | None, *, overwrite: bool
) -> ExportResult:
    format = format or next((f for f, end in FORMATS.items() if end == output.suffix.lower()), None)
    if format is None or format not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}.")
    version = session.history.find(name)
    if name is None and not session.unedited:
        raise InputError(
            f"{session.task!r} has been edited since {version.name}. Commit the edits with "
            f"`promptopt submit`, or export {session.task}@{version.name} without them."
        )
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists. Choose another name, or give --overwrite.")
    snapshot = session.history.snapshot(version)
    pipeline, model = session.pipeline_without_data(snapshot), session.model(snapshot, version)
    stage, title = pipeline.prompt(), f"{session.task} {version.name}"
    if format == "markdown":
        text = page(pipeline, version, model)
    elif needed := obstacle(pipeline, model):
        raise InputError(
            f"{title} needs {needed}, which the {format} format cannot hold, so the export would "
            "not label as this version does. Use `promptopt freeze` and `promptopt.load`, export "
            "an earlier version, or describe this one with --format markdown."
        )
    else:
        model = stage.spec.model or model
        if format == "python" and session.spec.model_settings.local_only:
            raise InputError("This task is local_only, which a script could not enforce.")
        text = (script if format == "python" else messages)(pipeline, title, model)
    rows = sum(map(_train_rows_shown, pipeline.prompts.values()))
    if (rows or pipeline.phrases) and (repository := Repository.around(output)):
        repository.keep_out(output)
    # Through a link, since it is the link's target that Git is told to ignore.
    write_text(output.resolve(), text)
    return {
        "task": session.task,
        "version": version.number,
        "model": model,
        "format": format,
        "output": str(output),
        "train_rows": rows,
        "train_phrases": len(pipeline.phrases),
    }


def _train_rows_shown(stage: PromptStage) -> int:
    """Every example in the prefix is a train row, unless a person or the analyst wrote it."""
    written = sum(e.item.text is not None for e in stage.prompt.program.section("examples"))
    return sum(message.role == "assistant" for message in stage.prefix) - written
