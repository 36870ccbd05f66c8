"""What changed between two versions, and who made each item. Needs neither data nor a model."""

import re
from collections.abc import Collection
from difflib import unified_diff
from typing import cast

from promptopt.data.text import digest
from promptopt.history.version import Score, Version
from promptopt.history.versions import History, item_hashes
from promptopt.program.changes import changes
from promptopt.program.items import SECTIONS, Entry
from promptopt.results import (
    BlamedItem,
    Changes,
    DiffResult,
    ItemChange,
    ItemInfo,
    ScoreChange,
    StageItem,
    VersionInfo,
)
from promptopt.task.snapshot import Snapshot

_LINES = re.compile(r".*\n|.+")
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def diff(history: History, old: Version, new: Version) -> DiffResult:
    dev, test = _comparable(old, new, "dev"), _comparable(old, new, "test")
    wrong = [{int(number) for number in score.wrong.split()} for score in dev or ()]
    changed = differences(history.snapshot(old), history.snapshot(new))
    return {
        "task": history.task,
        "from": old.number,
        "to": new.number,
        "items": changed["items"],
        "files": changed["files"],
        "unified": changed["unified"],
        "dev": _movement(dev),
        "test": _movement(test),
        "fixed": sorted(wrong[0] - wrong[1]) if wrong else None,
        "broken": sorted(wrong[1] - wrong[0]) if wrong else None,
    }


def differences(before: Snapshot, after: Snapshot) -> Changes:
    """The changed `items`, a patch for each of the other `files`, and all as one `unified` diff."""
    changed: list[ItemChange] = [
        {
            "stage": stage,
            "id": key,
            "action": action,
            "before": _shown(a) if a else None,
            "after": _shown(b) if b else None,
        }
        for stage in sorted({*before.stages, *after.stages})
        for action, key, a, b in changes(before.program(stage), after.program(stage))
    ]
    patches = _patches(before, after)
    item_files = tuple(f"/{section}.yaml" for section in SECTIONS)
    return {
        "items": changed,
        "files": {p: text for p, text in patches.items() if not p.endswith(item_files)},
        "unified": "".join(patches.values()),
    }


def blame(history: History, version: Version) -> list[BlamedItem]:
    """Each item is credited to the first version that held it as it now stands."""
    snapshot = history.snapshot(version)
    first = {item: made for made in reversed(history.versions) for item in made.items.items()}
    lines: list[BlamedItem] = []
    for item, content in zip(items(snapshot), item_hashes(snapshot).items(), strict=True):
        made = first.get(content, version)
        lines.append(
            {**item, "version": made.number, "proposer": made.proposer, "reason": made.reason}
        )
    return lines


def items(snapshot: Snapshot) -> list[StageItem]:
    return [
        {"stage": stage, **_shown(entry)}
        for stage in snapshot.stages
        for entry in snapshot.program(stage).entries.values()
    ]


def score_key(version: Version, score: Score) -> str:
    """Names a score among those that a merge has outdated."""
    return digest(repr((version.hash, score.basis, score.score)))


def summary(version: Version, older_scores: Collection[str]) -> VersionInfo:
    """A line of the log. Its dev and test are both of the model and objective used last."""
    last = [(score.model, score.objective) for score in version.scores[-1:]]
    alike = {s.split: s.score for s in version.scores if (s.model, s.objective) in last}
    line = {
        "version": version.number,
        **version.model_dump(exclude={"format", "number", "items", "scores", "trial"}),
        "model": version.scores[-1].model if version.scores else None,
        **{split: alike.get(split) for split in ("dev", "test")},
        "scores": [score.model_dump(exclude={"wrong"}) for score in version.scores],
        "older_gold": any(score_key(version, score) in older_scores for score in version.scores),
    }
    return cast(VersionInfo, line)


def _shown(entry: Entry) -> ItemInfo:
    return cast(ItemInfo, {"section": entry.section, "group": entry.group, **entry.item.written()})


def _patches(before: Snapshot, after: Snapshot) -> dict[str, str]:
    patches = {}
    for path in sorted({*before.files, *after.files}):
        old, new = (_LINES.findall(snapshot.files.get(path, "")) for snapshot in (before, after))
        a = f"a/{path}" if path in before.files else "/dev/null"
        b = f"b/{path}" if path in after.files else "/dev/null"
        lines = unified_diff(old, new, a, b)
        if patch := "".join(line if line[-1] == "\n" else line + _NO_NEWLINE for line in lines):
            patches[path] = patch
    return patches


def _comparable(old: Version, new: Version, split: str) -> tuple[Score, Score] | None:
    earlier = {score.basis: score for score in old.scores if score.split == split}
    return next(((earlier[s.basis], s) for s in reversed(new.scores) if s.basis in earlier), None)


def _movement(pair: tuple[Score, Score] | None) -> ScoreChange | None:
    if pair is None:
        return None
    before, after = pair
    return {
        "before": before.score,
        "after": after.score,
        "objective": after.objective,
        "model": after.model,
        "data": after.data,
    }
