"""What an analyst is told: the prompt, its record, and the errors. None of it is dev text."""

from collections.abc import Sequence
from typing import Any

from promptopt.data.phrase_index import PhraseIndex
from promptopt.optimize.error_report import ErrorReport, excerpt
from promptopt.optimize.record import Trial
from promptopt.optimize.train_views import Concordance, ErrorView
from promptopt.program.edits import Add, Edit, Move, Replace
from promptopt.program.items import Entry, Item
from promptopt.program.render import as_json, product_template, render_block
from promptopt.stages.prompt.stage import PromptStage

SHOWN_TRIALS = 16
EDIT_CHARACTERS = 240

_CAUSES = {
    "Corpus text": "it copied a passage, a name or a number from a training text",
    "it would pass the limit": "the prompt is at its size limit, so merge or remove first",
}
"""What the analyst is told of a refusal, by how its message starts. The message itself is never
shown, since it may be about held-out text."""


def say(block: str, **values: Any) -> str:
    template = product_template("promptopt.optimize.proposers.analyst", "analyst.jinja")
    return render_block(template, block, **values).strip()


def view_of(report: ErrorReport) -> ErrorView:
    train = report.stage.train_pool.derived("phrases", PhraseIndex)
    return ErrorView(report, Concordance(report.stage.kind, train))


def briefing(view: ErrorView, earlier: Sequence[Trial] = (), notes: str = "") -> str:
    report, stage = view.report, view.report.stage
    scorer = report.evaluation.scorer
    return say(
        "briefing",
        labels=stage.kind.shown_labels,
        items=[_item(entry, stage) for entry in stage.prompt.program.entries.values()],
        earlier=[_outcome(trial, stage) for trial in earlier][-SHOWN_TRIALS:],
        notes=notes,
        report=report.as_dict(),
        objective=scorer.objective,
        interval=scorer.interval(report.evaluation.counts),
        train_rows=len(stage.train_pool.rows),
        habits=view.habits(),
    )


def _item(entry: Entry, stage: PromptStage) -> dict[str, Any]:
    section, group, item = entry
    content = _content(item, stage)
    if row := stage.prompt.examples.get(item.id):
        answer = stage.kind.example(row, row.gold or ())
        content = f"{as_json(excerpt(row.text))} -> {as_json(answer)}"
    place = f"{section}/{group}" if group else section
    return {"id": item.id, "place": place, "locked": item.locked, "content": content}


def _content(item: Item, stage: PromptStage) -> str:
    if item.drawn:
        return item.drawn
    if item.row:
        row = stage.train_pool.by_hash.get(item.row)
        return f"training text {as_json(excerpt(row.text)) if row else item.row}"
    return as_json(item.text) + ("" if item.answer is None else f" -> {as_json(item.answer)}")


def _outcome(trial: Trial, stage: PromptStage) -> dict[str, Any]:
    causes = (cause for start, cause in _CAUSES.items() if trial.why.startswith(start))
    return {
        "verdict": trial.verdict,
        "cause": next(causes, None) if trial.verdict == "refused" else None,
        "gain": trial.gain,
        "interval": trial.gain_interval,
        "edits": _summary(trial, stage),
    }


def _summary(trial: Trial, stage: PromptStage) -> str:
    lines = [_line(edit, stage) for edit in trial.edits] or [trial.strategy]
    room = EDIT_CHARACTERS if len(lines) < 3 else EDIT_CHARACTERS // 3
    return "; ".join(line[:room] + "…" * (len(line) > room) for line in lines[:6])


def _line(edit: Edit, stage: PromptStage) -> str:
    if isinstance(edit, Add):
        return f"add to {edit.section}: {_content(edit.item, stage)}"
    if isinstance(edit, Replace):
        return f"rewrite [{edit.item.id}]: {_content(edit.item, stage)}"
    return f"move [{edit.id}] to {edit.group}" if isinstance(edit, Move) else f"remove [{edit.id}]"
