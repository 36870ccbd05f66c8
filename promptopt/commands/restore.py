"""`restore`: brings an earlier version back as the latest."""

import logging

from promptopt.errors import InputError
from promptopt.history.repository import replace_unchanged
from promptopt.history.version import Origin, Version
from promptopt.history.versions import History
from promptopt.results import RestoreResult
from promptopt.task.snapshot import Snapshot
from promptopt.util.files import write_text

log = logging.getLogger(__name__)


def restore(history: History, version: Version) -> RestoreResult:
    """Makes a version the latest. Uncommitted edits are put aside, and `local_only` stays."""
    history.check_ready()
    workspace, task, latest = history.workspace, history.task, history.find(None)
    snapshot, working = history.snapshot(version), workspace.working_copy(task)
    if version.hash != latest.hash and _is_local_only(working):
        snapshot = snapshot.with_settings({} if _is_local_only(snapshot) else {"local_only": True})
    saved = None
    if working.files and working.hash not in {known.hash for known in history.versions}:
        saved = workspace.runs / "saved" / f"{task}-{working.hash[:8]}"
        for path, text in working.files.items():
            write_text(saved / path, text)
        log.warning("Your uncommitted edits are saved in %s.", saved.relative_to(workspace.root))
    if snapshot.hash == latest.hash:
        for path in {*working.files, *snapshot.files}:
            replace_unchanged(
                workspace.root / path, working.files.get(path), snapshot.files.get(path)
            )
    else:
        origin = Origin(proposer="person", gate="restored", reason=f"Restore {version.name}")
        latest = history.add(snapshot, origin, seen=working, scores=version.scores)
    return {
        "version": latest.number,
        "restored": version.number,
        "saved": str(saved) if saved else None,
    }


def _is_local_only(snapshot: Snapshot) -> bool:
    try:
        return snapshot.spec.model_settings.local_only
    except InputError:  # Restoring is the way out of a broken task file.
        return False
