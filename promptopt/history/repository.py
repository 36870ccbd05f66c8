"""Commits a few files without disturbing anything else in a user's Git repository."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from promptopt.errors import InputError, Stopped
from promptopt.util.files import check_format, read_text, write_text

try:
    import git
except ImportError:
    raise InputError(
        "promptopt keeps its history in Git. Install git, and put it on PATH."
    ) from None

JOURNAL_FORMAT = 1

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}

_ADDITIONS = ("log", "--diff-filter=A", "--no-renames", "--no-show-signature", "--no-follow")

type Files = Mapping[str, str | None]
"""Text by path; None for a file that is absent."""


class Repository:
    """Paths in the public methods are relative to the workspace, which may be a subfolder."""

    def __init__(self, workspace: Path, top: Path) -> None:
        # `git.Repo` refuses a Git older than 2.52, which most systems have. `git.Git` does not.
        self._command = git.Git(top)
        self._top = top
        self._prefix = workspace.resolve().relative_to(top)
        self._git_dir = Path(self._git("rev-parse", "--absolute-git-dir"))
        self._journal = self._git_dir / "promptopt-pending.json"
        if self._journal.exists():
            with self._locked():
                self._finish()

    @classmethod
    def find(cls, workspace: Path) -> Repository | None:
        """The repository that tracks this folder. One that ignores it does not count."""
        try:
            top = Path(git.Git(workspace).rev_parse("--show-toplevel", env={"LC_ALL": "C"}))
        except git.GitCommandError as error:
            if re.search("not a git repository|must be run in a work tree", error.stderr):
                return None
            raise Stopped(f"Git cannot open {workspace}:{error.stderr}") from None
        found = cls(workspace, top.resolve())
        if workspace.resolve() != found._top and found._ignores(workspace.resolve() / "tasks"):
            return None
        return found

    @classmethod
    def create(cls, workspace: Path) -> Repository:
        workspace.mkdir(parents=True, exist_ok=True)
        git.Git(workspace).init()
        return cls(workspace, workspace.resolve())

    def read(self, commit: str, *paths: str, folder: Path | None = None) -> dict[str, str]:
        """The files at or under these paths. `folder` is where the workspace then was."""
        if commit == "HEAD" and self._head() is None:
            return {}
        folder = folder or self._prefix
        listed = self._blobs(commit, [(folder / path).as_posix() for path in paths])
        return {
            Path(path).relative_to(folder).as_posix(): self._text(blob)
            for path, blob in listed.items()
        }

    def commits_adding(self, path: str) -> Iterator[tuple[str, Path]]:
        """Each with the workspace's folder at the time. The slow search for a move comes last."""
        for commit in self._git(*_ADDITIONS, "--format=%H", "--", self._full(path)).split():
            yield commit, self._prefix
        options = ("--format=%H", "--name-only", "-z", "--", f":(glob)**/{path}")
        anywhere = self._git(*_ADDITIONS, *options, env={"GIT_LITERAL_PATHSPECS": "0"})
        for commit, found in re.findall(r"(\w+)\0\n([^\0]+)", anywhere):
            yield commit, Path(found.removesuffix(path))

    def additions(self, folder: str) -> dict[str, str]:
        """For the files in a folder, the commit that first added each."""
        listed = self._git(
            *_ADDITIONS, "--format=%H", "--name-only", "-z", "--", self._full(folder)
        )
        return {
            Path(path).relative_to(self._prefix).as_posix(): commit
            for commit, path in re.findall(r"(\w+)\0\n([^\0]+)", listed)
        }

    def check_ready(self) -> None:
        """Raises unless a commit would be safe now."""
        for marker, operation in _UNFINISHED.items():
            if (self._git_dir / marker).exists():
                raise InputError(f"A Git {operation} is in progress. Finish or abort it first.")
        if self._git("ls-files", "--unmerged"):
            raise InputError("Git has unresolved conflicts. Resolve them first.")
        if self._git("rev-parse", "--abbrev-ref", "HEAD", check=False) == "HEAD" and self._head():
            raise InputError("Git's HEAD is detached. Switch to a branch first.")

    def tracks(self, path: Path) -> bool:
        return bool(self._git("ls-files", "--", str(path.resolve()), check=False))

    def ignore(self, path: Path) -> bool:
        """Keeps an untracked file out of `git add`, in this clone. True if that was needed."""
        path = path.resolve()
        if not path.is_relative_to(self._top) or path == self._top:
            return False
        relative = path.relative_to(self._top).as_posix()
        if self.tracks(path) or self._ignores(path):
            return False
        exclude = self._top / self._git("rev-parse", "--git-path", "info/exclude")
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("a", encoding="utf-8") as file:
            file.write("\n/" + re.sub(r"([\\*?\[ ])", r"\\\1", relative) + "\n")
        return True

    def keep_out(self, path: Path) -> None:
        """For a file about to be written with corpus text."""
        if self.tracks(path):
            raise InputError(
                f"Git tracks {path.name}, and it would now hold corpus text. Choose another name."
            )
        self.ignore(path)

    def commit(self, files: Files, message: str, seen: Files) -> None:
        """Commits `files` on the current branch, then brings working copy and index into step.

        A working file is replaced only while it still holds what the caller has `seen` there.
        A journal lets the next command finish the job if this one is killed half way.
        """
        with self._locked():
            self._finish()
            self.check_ready()
            parent = self._head()
            changes = {self._full(path): text for path, text in files.items()}
            commit = self._build(parent, changes, message)
            pairs = {self._full(path): [seen.get(path), text] for path, text in files.items()}
            pending = {"format": JOURNAL_FORMAT, "commit": commit, "parent": parent, "files": pairs}
            write_text(self._journal, json.dumps(pending))
            self._git("update-ref", "-m", message.splitlines()[0], "HEAD", commit, parent or "")
            self._finish()

    def _build(self, parent: str | None, files: Files, message: str) -> str:
        with TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index", **self._identity()}
            self._git("read-tree", parent or "--empty", env=env)
            texts = {path: text for path, text in files.items() if text is not None}
            copies = [f"{scratch}/{number}" for number in range(len(texts))]
            for copy, text in zip(copies, texts.values(), strict=True):
                Path(copy).write_bytes(text.encode())
            blobs = self._git("hash-object", "-w", "--no-filters", "--", *copies).split()
            self._stage(list(files), dict(zip(texts, blobs, strict=True)), env)
            tree = self._git("write-tree", env=env)
            parents = ("-p", parent) if parent else ()
            return self._git("commit-tree", tree, *parents, "-m", message, env=env)

    def _finish(self) -> None:
        if not self._journal.exists():
            return
        pending = json.loads(read_text(self._journal))
        check_format(pending.get("format"), JOURNAL_FORMAT, self._journal)
        commit, parent, paths = pending["commit"], pending["parent"], list(pending["files"])
        if self._git("merge-base", commit, "HEAD", check=False) == commit:
            for name, (seen, text) in pending["files"].items():
                replace_unchanged(self._top / name, seen, text)
            before = self._blobs(parent, paths) if parent else {}
            staged = _listing(self._git("ls-files", "-z", "--stage", "--", *paths), 1)
            unstaged = [path for path in paths if staged.get(path) == before.get(path)]
            self._stage(unstaged, self._blobs(commit, paths), {})
        self._journal.unlink()

    def _stage(self, paths: Sequence[str], blobs: Mapping[str, str], env: dict[str, str]) -> None:
        added = [a for p in paths if p in blobs for a in ("--cacheinfo", f"100644,{blobs[p]},{p}")]
        removed = [path for path in paths if path not in blobs]
        self._git("update-index", "--add", *added, "--force-remove", "--", *removed, env=env)

    def _blobs(self, commit: str, paths: Sequence[str]) -> dict[str, str]:
        return _listing(self._git("ls-tree", "-r", "-z", commit, "--", *paths), 2)

    def _text(self, blob: str) -> str:
        content: bytes = self._command.execute(
            ["git", "cat-file", "blob", blob], stdout_as_string=False, strip_newline_in_stdout=False
        )
        return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def _head(self) -> str | None:
        return self._git("rev-parse", "--verify", "--quiet", "HEAD", check=False) or None

    def _identity(self) -> dict[str, str]:
        """Stands in for whatever part of an identity the user has not set."""
        return {
            variable: default
            for key, default in (("name", "promptopt"), ("email", "promptopt@localhost"))
            if not self._git("config", f"user.{key}", check=False)
            for variable in (f"GIT_AUTHOR_{key.upper()}", f"GIT_COMMITTER_{key.upper()}")
            if variable not in os.environ
        }

    def _ignores(self, path: Path) -> bool:
        env = {"GIT_LITERAL_PATHSPECS": "0"}  # check-ignore refuses the setting.
        return bool(self._git("check-ignore", "--", str(path), check=False, env=env))

    def _full(self, path: str) -> str:
        return (self._prefix / path).as_posix()

    def _git(self, *args: str, check: bool = True, env: dict[str, str] | None = None) -> str:
        # In its own session Git outlives Ctrl-C or a killed process group, and so leaves no lock.
        options: dict[str, Any] = {"start_new_session": True}
        status, output, error = self._command.execute(
            ["git", *args],
            env={"GIT_LITERAL_PATHSPECS": "1", **(env or {})},
            with_extended_output=True,
            with_exceptions=False,
            **options,
        )
        if status and check:
            raise Stopped(f"git {args[0]} failed: {error}")
        return "" if status else str(output)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(self._git_dir / "promptopt.lock"):
            yield


def replace_unchanged(path: Path, seen: str | None, text: str | None) -> None:
    """Writes or deletes a file, unless someone has changed it since it was seen."""
    if seen == text or (read_text(path) if path.is_file() else None) != seen:
        return
    if text is None:
        path.unlink()
    else:
        write_text(path, text)


def _listing(output: str, column: int) -> dict[str, str]:
    entries = (entry.split("\t", 1) for entry in output.split("\0") if entry)
    return {path: fields.split()[column] for fields, path in entries}
