"""Writes a version as one file to label with, for `freeze`."""

from pathlib import Path

from promptopt.errors import InputError
from promptopt.history.repository import Repository
from promptopt.results import FreezeResult
from promptopt.session import Session
from promptopt.task.frozen import embedded_rows, is_frozen, write_frozen


def freeze(session: Session, name: str | None, output: Path) -> FreezeResult:
    history = session.history
    version = history.find(name)
    if name is None and not session.unedited:
        raise InputError(
            f"{session.task!r} has been edited since {version.name}. Commit the edits with "
            f"`promptopt submit`, or freeze {session.task}@{version.name} without them."
        )
    if output.exists() and not is_frozen(output):
        raise InputError(f"{output} exists and is not a frozen prompt. Choose another name.")
    snapshot = history.snapshot(version)
    pipeline, model = session.pipeline_without_data(snapshot), session.model(snapshot, version)
    for stage in pipeline.root.walk():
        stage.require_trained(model)
    scores = [s.model_dump(exclude={"wrong"}) for s in version.scores if s.model == model]
    rows = embedded_rows(pipeline)
    if (rows or pipeline.phrases) and (repository := Repository.around(output)):
        repository.keep_out(output)
    local_only = session.spec.model_settings.local_only
    if local_only and not pipeline.spec.model_settings.local_only:
        pipeline = session.pipeline_without_data(snapshot.with_settings({"local_only": True}))
    return {
        "task": session.task,
        "version": version.number,
        "model": model if pipeline.prompts else None,
        "output": str(output),
        "sha256": write_frozen(output, pipeline, version.number, model, scores),
        "train_rows": rows,
        "train_phrases": len(pipeline.phrases),
    }
