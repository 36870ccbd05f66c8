"""Makes a task from labelled files and commits its first version, for `init`."""

import logging
import shutil
from math import sqrt
from pathlib import Path

from promptopt.commands.agent_guide import write_guide
from promptopt.data import preview
from promptopt.data.data_file import DataFile
from promptopt.data.notes import collect_notes
from promptopt.errors import CheckFailed, InputError
from promptopt.gate.checks import Checks
from promptopt.history.version import Origin
from promptopt.history.versions import History
from promptopt.kinds.record.infer import stated_schema
from promptopt.results import CrossValidation, InitResult
from promptopt.scoring.scorer import Scorer
from promptopt.session import ignore_data
from promptopt.task.create import WORDINGS, draft_task, positives, rows_folder, task_files
from promptopt.task.dataset import Dataset
from promptopt.task.options import TaskOptions
from promptopt.task.pipeline import Pipeline
from promptopt.task.pool import pool_path
from promptopt.task.recipe import Wording, recipe
from promptopt.task.snapshot import Snapshot, program_folder
from promptopt.task.spec import TaskSpec
from promptopt.task.starter import starter_program
from promptopt.task.user_wording import fitted
from promptopt.task.workspace import Workspace, check_task_name
from promptopt.training.registry import needs_training

log = logging.getLogger(__name__)

FEW_POSITIVES, FEW_A_CLASS = 25, 3
WORDING_LIMIT = 200_000
"""Characters in a guideline or a prompt, which is sent with every row."""


def init(task: str, options: TaskOptions) -> InitResult:
    check_task_name(task)
    workspace = Workspace(Path(options.workspace).expanduser().resolve())
    workspace.root.mkdir(parents=True, exist_ok=True)
    history = History(workspace, task)
    history.check_ready()
    if history.versions or workspace.working_copy(task).files:
        raise InputError(f"The task {task!r} exists already. Choose another name.")
    saved = rows_folder(workspace.root, task)
    was_there = saved.exists()
    try:
        return _commit_first(history, options)
    except BaseException:
        if not was_there and not History(workspace, task).versions:
            shutil.rmtree(saved, ignore_errors=True)  # A copy of the corpus that nothing names.
        raise


def _commit_first(history: History, options: TaskOptions) -> InitResult:
    workspace, task = history.workspace, history.task
    files = task_files(workspace.root, task, options)
    if options.prompt and options.question:
        raise InputError("Give --prompt or --question, not both: a prompt states its own question.")
    given = {role: _wording(getattr(options, role), role, files.get(role)) for role in WORDINGS}
    quoting = "\n\n".join(given.values())
    with collect_notes() as notes:
        snapshot, dataset, pooled = draft_task(workspace.root, task, options, files, quoting)
    spec, checks = snapshot.spec, Checks(dataset)
    if spec.data.train:  # A dictionary alone makes a task too.
        for split in ("dev", "test") if dataset.has_test else ("dev",):
            # A wrong objective or an empty split is refused here, before any call is paid for.
            Scorer(spec.build(), dataset.scored(split, spec), spec.objective)
        dataset.scored("train", spec)
    texts = {
        role: _checked_wording(text, role, str(files.get(role, role)), spec, checks)
        for role, text in given.items()
    }
    snapshot = _with_programs(snapshot, dataset, checks, options, **texts)
    pipeline = Pipeline.over(snapshot, dataset)
    checks.require_clean(snapshot)
    reason = "Start from the given prompt" if options.prompt else "Start from the labels"
    origin = Origin(proposer="person", gate="initial", reason=reason)
    with workspace.lock(task):
        version = history.add(snapshot, origin, seen=Snapshot(task, {}))
    ignore_data(history, spec.data)
    for source in filter(None, (spec.data.train, spec.data.dev, spec.data.test, spec.data.terms)):
        if history.repository and history.repository.tracks(workspace.root / source):
            log.warning("Git tracks %s. If its terms forbid that, see `git rm --cached`.", source)
    guide = write_guide(workspace.root)
    _warn_if_dev_is_small(dataset)
    return _result(version.number, guide, pipeline, dataset, notes, pooled)


def _with_programs(
    snapshot: Snapshot,
    dataset: Dataset,
    checks: Checks,
    options: TaskOptions,
    guideline: str,
    prompt: str,
) -> Snapshot:
    spec, task = snapshot.spec, snapshot.task
    kind = spec.build()
    prompts = recipe(options.recipe or kind.default_recipe).prompts
    # An adapter learns from all of train, and each step would read the examples again.
    tuned = {own.name for own, *_ in spec.pipeline.walk(kind, []) if getattr(own, "lora", None)}
    schema = stated_schema(options.schema)
    kinds = {stage: own_kind for stage, own_kind, _ in spec.pipeline.rows_by_stage(kind, [])}
    # A filter or a judge asks a question of its own.
    takes_prompt = [
        stage
        for stage, own_kind in kinds.items()
        if (own_kind.name, own_kind.labels) == (kind.name, kind.labels)
        and not prompts.get(stage, Wording()).template
    ]
    if prompt and not takes_prompt:
        raise InputError("No stage of this recipe would send --prompt. Choose another --recipe.")
    for stage, own_kind in kinds.items():
        program = starter_program(
            program_folder(task, stage),
            own_kind,
            dataset.train_pools(spec)[stage],
            own=prompts.get(stage, Wording(guideline=True, from_train=stage not in tuned)),
            task=task,
            question=options.question,
            gold_column=spec.data.columns.gold,
            guideline=guideline,
            prompt=prompt if stage in takes_prompt else "",
            inputs=spec.data.columns.inputs,
            descriptions=schema.descriptions() if schema else {},
            seed=options.seed,
            is_clean=checks.is_clean,
            list_terms=not spec.cross_validate,  # They would give train rows their own answers.
        )
        snapshot = snapshot.with_program(program)
    return snapshot


def _wording(given: str | Path | None, role: str, file: DataFile | None) -> str:
    if not given:
        return ""
    text = file.read_text() if file else str(given)
    if not text.strip():
        raise InputError(f"{file or role}: the {role} is empty.")
    if len(text) > WORDING_LIMIT:
        raise InputError(
            f"{file or role}: over the limit of {WORDING_LIMIT:,} characters for a {role}."
        )
    return text


def _checked_wording(text: str, role: str, name: str, spec: TaskSpec, checks: Checks) -> str:
    """Refuses dev and test text, and replaces train text with references."""
    if not text:
        return ""
    if matches := checks.file_matches(text, name):
        listed = "".join(f"\n  {m.where}: {m.phrase!r} ({m.split})" for m in matches)
        raise CheckFailed(
            f"The {role} holds held-out text, which would inflate the scores. Reword:{listed}"
        )
    labels = *spec.labels, *spec.build().shown_labels
    columns = spec.data.columns.inputs or [spec.data.columns.text or "text"]
    if not (text := fitted(text, name, labels, columns)).strip():
        raise InputError(f"{name}: the {role} says how to answer, but not what the task is.")
    referenced = checks.with_references(text)
    if referenced != text:
        log.info("The %s quotes train. Git gets references, and the model gets the words.", role)
    return referenced


def _warn_if_dev_is_small(dataset: Dataset) -> None:
    spec, splits = dataset.spec, dataset.splits
    kind = spec.build()
    found = positives(kind, splits["dev"])
    if splits["dev"] and found < FEW_POSITIVES and not spec.cross_validate:
        log.warning(
            "Dev has only %d positive rows, too few to tell a better prompt from luck. Aim for "
            "%d or more.",
            found,
            FEW_POSITIVES,
        )
    elif spec.objective != "accuracy" and 0 < len(splits["dev"]) < FEW_A_CLASS * len(kind.choices):
        log.warning(
            "Dev has only %d rows for %d classes, so a mean over the classes is mostly luck. Add "
            "rows, or give --objective accuracy.",
            len(splits["dev"]),
            len(kind.choices),
        )


def _reach(dataset: Dataset) -> CrossValidation:
    """Roughly, by taking a score of 0.8 for a share of the rows that hold something to find."""
    rows = [*dataset.train, *dataset.splits["dev"]]
    found = positives(dataset.spec.build(), rows)
    error = sqrt(0.8 * 0.2 / max(found, 1))
    # Two prompts' errors correlate by about a half, so their difference has the same error.
    margin, least_gain = (round(min(z * error, 1), 2) for z in (1.96, 1.96 + 0.84))
    return {"rows": len(rows), "positives": found, "margin": margin, "least_gain": least_gain}


def _unused_columns(pipeline: Pipeline, dataset: Dataset) -> list[str]:
    """Also warns of those that hold text, since the labels may depend on it."""
    spec, rows = dataset.spec, dataset.splits["train"]
    used = [*spec.data.columns.names, *spec.exclude]
    used += [
        *pipeline.columns,
        *pipeline.optional_columns,
        (spec.objective or "").partition("/")[2],
    ]
    used += ["mention_start", "mention_end"]
    unused = preview.unused_columns(rows, [name for name in used if name])
    if texts := [name for name in unused if preview.holds_text(rows, name)]:
        log.warning(
            "The model does not see the text in %s. If the labels depend on it, repeat "
            "--text-column to make it an input.",
            ", ".join(map(repr, texts)),
        )
    return unused


def _result(
    version: int,
    guide: str | None,
    pipeline: Pipeline,
    dataset: Dataset,
    notes: list[str],
    pooled: int,
) -> InitResult:
    spec, splits, kind = dataset.spec, dataset.splits, pipeline.kind
    stated, pool = spec.as_document(), pool_path(dataset.root, pipeline.snapshot.task)
    pool = pool.relative_to(Path.cwd()) if pool.is_relative_to(Path.cwd()) else pool
    return {
        "task": pipeline.snapshot.task,
        "version": version,
        "agents_guide": guide,
        "kind": kind.name,
        "labels": list(spec.labels),
        "fields": dict(kind.template_values.get("forms", {})),
        "positive": stated.get("positive"),
        "model": spec.model,
        "objective": spec.objective,
        "style": stated.get("style", "quotes"),
        "dictionary": dataset.dictionary.about() if dataset.dictionary else None,
        "columns": spec.data.columns.model_dump(mode="json", exclude_none=True),
        "splits": {
            split: {
                "rows": len(rows),
                "positives": positives(kind, rows) if rows[0].gold is not None else None,
                "source": getattr(spec.data, split) or "drawn from train",
            }
            for split, rows in splits.items()
            if rows
        },
        "pool": {"rows": pooled, "file": str(pool)} if pooled else None,
        "cross_validation": _reach(dataset) if spec.cross_validate else None,
        "near_duplicates": dataset.near_duplicates(),
        "shared": dataset.shared_rows(),
        "withheld": len(splits["train"]) - len(dataset.train),
        # From train alone, since whoever reads this may go on to write the prompt.
        "preview": [
            {"where": r.where, "text": preview.marked_text(r), "label": preview.class_or_codes(r)}
            for r in preview.preview_rows(dataset.train)
        ],
        "unused_columns": _unused_columns(pipeline, dataset),
        "notes": notes,
        "has_prompts": bool(pipeline.prompts),
        "needs_training": needs_training(pipeline),
    }
