"""The `demo` command, which runs the whole flow on a sample task."""

import logging
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from promptopt.cli import common
from promptopt.optimize.options import Status
from promptopt.results import OptimizeResult

log = logging.getLogger(__name__)

LAPTOP_CALLS, OTHER_CALLS = 590, 1500
"""The first pays for one candidate, a correction and the test passes."""


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("promptopt-demo"),
    model: common.ModelName = None,
    as_json: common.Json = False,
) -> None:
    """Optimise, diff, freeze and label a sample task. Makes a new workspace, and needs no key.

    Example: promptopt demo my-demo
    """
    from promptopt.api.labeller import Labeller
    from promptopt.api.task import Task
    from promptopt.commands.demo import MODEL, TASK, sample_workspace
    from promptopt.data.records import read_records

    sample_workspace(folder, for_a_laptop=model is None)
    if model is None:
        log.info("This takes about four minutes on two slow cores, after a download of 700 MB.")
    calls = OTHER_CALLS if model else LAPTOP_CALLS
    task, status = Task(TASK, folder), Status()
    frozen, output = folder / f"{TASK}.json", task.workspace.runs / "labelled.jsonl"
    unlabelled = folder / "tasks" / TASK / "unlabelled.csv"
    with common.progress(status.line):
        found = task.optimize(model=model or MODEL, rounds=2, max_calls=calls, status=status)
        run = cast(OptimizeResult, found)
        status.doing = "labelling"
        task.freeze(frozen)
        with Labeller(frozen) as labeller:
            labeller.label_file(unlabelled, output, overwrite=True)
    diff = task.diff(f"v{run['first_version']}")
    labelled = [record.values for record in read_records(output)]
    result = {**run, "workspace": str(folder), "diff": diff, "labelled": labelled}
    common.emit(result, as_json, _show)


def _show(result: dict[str, Any]) -> None:
    from promptopt.report.terminal.optimize import show_run
    from promptopt.report.terminal.printing import plain, say
    from promptopt.report.terminal.versions import show_diff

    show_run(cast(OptimizeResult, result))
    say()
    show_diff(result["diff"] | {"files": {}})  # A correction is a page of numbers.
    say("\n", plain("New rows, labelled with the frozen prompt", "bold"))
    for row in result["labelled"]:
        say(row["text"])
        spans = [f"{span['type']}: {span['text']}" for span in row["predicted_spans"] or ()]
        say(plain(f"  {row.get('prediction_error') or '; '.join(spans) or 'no spans'}", "cyan"))
    say("\nThe sample is synthetic and model-labelled, so its scores say nothing of real data.")
    say("--model names another model for the demo. To look around:")
    say(f"  cd {result['workspace']} && promptopt log {result['task']}")
