"""What an analyst is told: the prompt, its record, and the errors. Nothing here comes from dev."""

from collections.abc import Sequence
from typing import Any

from promptopt.data.phrase_index import PhraseIndex
from promptopt.optimize.error_report import ErrorReport, excerpt
from promptopt.optimize.record import Trial
from promptopt.optimize.train_views import Concordance, Evidence
from promptopt.program.edits import Add, Edit, Move, Replace
from promptopt.program.items import Entry, Item
from promptopt.program.render import as_json, product_template, render_block
from promptopt.stages.prompt.stage import PromptStage

SHOWN_TRIALS = 16
SHOWN_ROWS = 4
EDIT_CHARACTERS = 240

_CAUSES = {
    "Corpus text": "it copied more than four words from a training text",
    "it would pass the limit": "the prompt is at its size limit, so merge or remove first",
}
"""By how a verdict's explanation starts. The explanation itself may be about held-out text."""


def say(block: str, **values: Any) -> str:
    template = product_template("promptopt.optimize.proposers.analyst", "analyst.jinja")
    return render_block(template, block, **values).strip()


def evidence_of(report: ErrorReport, train: PhraseIndex | None = None) -> Evidence:
    """With no train given, the report's own rows stand in, which is enough for an estimate."""
    return Evidence(
        report, Concordance(report.stage.kind, train or PhraseIndex(report.evaluation.rows))
    )


def briefing(evidence: Evidence, mined: Sequence[Trial], earlier: Sequence[Trial]) -> str:
    report, stage = evidence.report, evidence.report.stage
    records = {key: _record(t) for t in earlier if t.verdict == "accepted" for key in _written(t)}
    return say(
        "briefing",
        labels=stage.kind.shown_labels,
        items=[
            _item(entry, stage) | {"record": records.get(key)}
            for key, entry in stage.prompt.program.entries.items()
        ],
        earlier=[_outcome(trial, stage) for trial in earlier if trial.verdict][-SHOWN_TRIALS:],
        mined=[_summary(trial, stage) for trial in mined],
        report=report.as_dict(),
        objective=report.evaluation.scorer.objective,
        habits=evidence.habits(),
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
    if item.nearest:
        return f"the {item.nearest} training texts most like each new text, with their gold"
    if item.row:
        row = stage.train_pool.by_hash.get(item.row)
        return f"training text {as_json(excerpt(row.text)) if row else item.row}"
    return as_json(item.text) + ("" if item.answer is None else f" -> {as_json(item.answer)}")


def _written(trial: Trial) -> list[str]:
    return [edit.item.id for edit in trial.edits if isinstance(edit, Add | Replace)]


def _record(trial: Trial) -> str | None:
    if not (trial.train_rows or trial.fixed or trial.broken):
        return None
    return ", ".join(
        f"{verb} {len(rows)}" + (f" ({' '.join(rows[:SHOWN_ROWS])})" if rows else "")
        for verb, rows in (("fixed", trial.fixed), ("broke", trial.broken))
    )


def _outcome(trial: Trial, stage: PromptStage) -> dict[str, Any]:
    causes = (cause for start, cause in _CAUSES.items() if trial.why.startswith(start))
    return {
        "verdict": trial.verdict,
        "cause": next(causes, None) if trial.verdict == "refused" else None,
        "record": _record(trial),
        "edits": _summary(trial, stage),
    }


def _summary(trial: Trial, stage: PromptStage) -> str:
    rows = [edit.item.row for edit in trial.edits if isinstance(edit, Add) and edit.item.row]
    if len(rows) == len(trial.edits) > 1:  # Too many to quote. The agent can read them.
        return f"add these training texts to examples: {' '.join(rows)}"
    lines = [_line(edit, stage) for edit in trial.edits] or [trial.strategy]
    room = EDIT_CHARACTERS if len(lines) < 3 else EDIT_CHARACTERS // 3
    return "; ".join(line[:room] + "…" * (len(line) > room) for line in lines[:6])


def _line(edit: Edit, stage: PromptStage) -> str:
    if isinstance(edit, Add):
        return f"add to {edit.section}: {_content(edit.item, stage)}"
    if isinstance(edit, Replace):
        return f"rewrite [{edit.item.id}]: {_content(edit.item, stage)}"
    return f"move [{edit.id}] to {edit.group}" if isinstance(edit, Move) else f"remove [{edit.id}]"
