"""Commits a few files without disturbing anything else in a user's Git repository."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from promptopt.errors import InputError, Stopped
from promptopt.util.files import check_format, read_text, write_text

try:
    import git
except ImportError:
    raise InputError(
        "promptopt keeps its history in Git. Install git, and put it on PATH."
    ) from None

log = logging.getLogger(__name__)

JOURNAL_FORMAT = 1

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}

_DRAFTS = ".*.partial"
"""The files that a killed command may leave half written."""

_ADDITIONS = ("log", "--diff-filter=A", "--no-renames", "--no-show-signature", "--no-follow")

type Files = Mapping[str, str | None]
"""Text by path; None for a file that is absent."""


class Repository:
    """The Git repository around a workspace, which may be a subfolder of it.

    Paths given as text are relative to the workspace.
    """

    def __init__(self, workspace: Path, top: Path) -> None:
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
        found = cls._holding(workspace)
        if found and found._prefix != Path() and found._ignores(workspace.resolve() / "tasks"):
            return None
        return found

    @classmethod
    def around(cls, file: Path) -> Repository | None:
        """The repository in whose working tree this file lies, or will lie once it is written."""
        return cls._holding(next(folder for folder in file.resolve().parents if folder.is_dir()))

    @classmethod
    def _holding(cls, folder: Path) -> Repository | None:
        status, top, error = _run(folder, "rev-parse", "--show-toplevel")
        if not status:
            return cls(folder, Path(os.fsdecode(top.removesuffix(b"\n"))).resolve())
        if re.search(r"not a git repository \(or any|must be run in a work tree", error):
            return None
        raise Stopped(f"Git cannot open the repository of {folder}: {error}")

    @classmethod
    def create(cls, workspace: Path) -> Repository:
        workspace.mkdir(parents=True, exist_ok=True)
        status, _, error = _run(workspace, "init")
        if status:
            raise Stopped(f"git init failed: {error}")
        return cls(workspace, workspace.resolve())

    def read(self, commit: str, *paths: str, folder: Path | None = None) -> dict[str, str]:
        """The files at or under these paths. `folder` is where the workspace then was."""
        if commit == "HEAD" and self._head() is None:
            return {}
        folder = folder or self._prefix
        found = self._contents(commit, [(folder / path).as_posix() for path in paths])
        return {
            Path(path).relative_to(folder).as_posix(): _as_text(content)
            for path, content in found.items()
        }

    def commits_adding(self, path: str) -> Iterator[tuple[str, Path]]:
        """The commits that added this file, each with the folder where the workspace then was."""
        # The second search, for a workspace that has moved, is slow and seldom reached.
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
        if not self._can_ignore(path):
            return False
        needed = not self._ignores(path)
        exclude = self._top / self._git("rev-parse", "--git-path", "info/exclude")
        _append(exclude, [_DRAFTS, *[_pattern(path, self._top)] * needed])
        return needed

    def keep_out(self, path: Path) -> None:
        """Ignores a file that is about to be written with corpus text. Refuses a tracked one."""
        if self.tracks(path):
            raise InputError(
                f"Git tracks {path.name}, and it would now hold corpus text. Choose another name."
            )
        self.ignore(path)

    def commit(self, files: Files, message: str, seen: Files, private: Sequence[str] = ()) -> None:
        """Commits `files` on the current branch, then brings working copy and index into step.

        A working file is replaced only while it still holds what the caller has `seen` there.
        The `private` paths go into a `.gitignore` in the same commit, so every clone ignores them.
        A journal lets the next command finish the job if this one is killed half way.
        """
        with self._locked():
            self._finish()
            self.check_ready()
            parent = self._head()
            contents = {self._full(p): t if t is None else t.encode() for p, t in files.items()}
            ignores = self._gitignores(parent, private)
            commit = self._build(parent, contents | ignores, message)
            pairs = {self._full(path): [seen.get(path), text] for path, text in files.items()}
            pairs |= {path: [None, None] for path in ignores}  # Only the index is still behind.
            pending = {"format": JOURNAL_FORMAT, "commit": commit, "parent": parent, "files": pairs}
            write_text(self._journal, json.dumps(pending))
            self._git("update-ref", "-m", message.splitlines()[0], "HEAD", commit, parent or "")
            self._finish()

    def _gitignores(self, parent: str | None, private: Sequence[str]) -> dict[str, bytes]:
        """Adds these paths to the working `.gitignore` files, and returns the files to commit.

        Those are built from `parent`, so that the user's uncommitted lines stay uncommitted.
        """
        workspace, changed = self._top / self._prefix, dict[str, bytes]()
        patterns: dict[Path, list[str]] = {}
        for path in (Path(os.path.normpath(workspace / name)) for name in private):
            if self._can_ignore(path):
                folder = workspace if path.is_relative_to(workspace) else self._top
                patterns.setdefault(folder, [_DRAFTS]).append(_pattern(path, folder))
        for folder, lines in patterns.items():
            if (file := folder / ".gitignore").is_symlink():  # Git does not read such a one.
                continue
            name = file.relative_to(self._top).as_posix()
            committed = self._contents(parent, [name]).get(name, b"") if parent else b""
            if added := _missing(committed, lines):
                _append(file, lines)
                changed[name] = committed + added
                log.info("%s now keeps your data out of Git, in every clone.", name)
        return changed

    def _can_ignore(self, path: Path) -> bool:
        holds_workspace = (self._top / self._prefix).is_relative_to(path)
        return path.is_relative_to(self._top) and not holds_workspace and not self.tracks(path)

    def _build(self, parent: str | None, files: Mapping[str, bytes | None], message: str) -> str:
        with TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._git("read-tree", parent or "--empty", env=env)
            present = {path: content for path, content in files.items() if content is not None}
            copies = [f"{scratch}/{number}" for number in range(len(present))]
            for copy, content in zip(copies, present.values(), strict=True):
                Path(copy).write_bytes(content)
            blobs = self._git("hash-object", "-w", "--no-filters", "--", *copies).split()
            self._stage(list(files), dict(zip(present, blobs, strict=True)), env)
            tree = self._git("write-tree", env=env)
        # Unlike `git commit`, `commit-tree` does not read this setting.
        sign = self._git("config", "--type=bool", "commit.gpgsign", check=False) == "true"
        options = [*(["-p", parent] if parent else []), *["-S"] * sign, "-m", message]
        # It stays with the terminal, where signing may ask for a passphrase. It holds no lock.
        status, commit, error = _run(
            self._top, "commit-tree", tree, *options, env=self._identity(), start_new_session=False
        )
        if status:
            what = "sign the commit, as `commit.gpgsign` asks" if sign else "make the commit"
            raise Stopped(f"Git could not {what}: {error}")
        return commit.decode().strip()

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

    def _contents(self, commit: str, paths: Sequence[str]) -> dict[str, bytes]:
        """The files at or under these paths, all read by one process."""
        if not (blobs := self._blobs(commit, paths)):
            return {}
        with TemporaryFile() as wanted:
            wanted.write("\n".join(blobs.values()).encode())
            wanted.seek(0)
            _, output, error = _run(self._top, "cat-file", "--batch", istream=wanted)
        stream, contents = BytesIO(output), {}
        for path in blobs:
            match stream.readline().split():
                case [_, b"blob", size]:
                    contents[path] = stream.read(int(size) + 1)[:-1]
                case _:
                    raise Stopped(f"Git cannot read {path} in {commit}. {error}".strip())
        return contents

    def _head(self) -> str | None:
        return self._git("rev-parse", "--verify", "--quiet", "HEAD", check=False) or None

    def _identity(self) -> dict[str, str]:
        """A default for whatever part of a name and email the user has not set."""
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
        status, output, error = _run(self._top, *args, env=env)
        if status and check:
            raise Stopped(f"git {args[0]} failed: {error}")
        return "" if status else os.fsdecode(output.removesuffix(b"\n"))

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


def _run(
    folder: Path, *args: str, env: Mapping[str, str] | None = None, **options: Any
) -> tuple[int, bytes, str]:
    """Runs Git with no hooks, and returns its status, output and error message."""
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {
        # Set inside a user's hook, where they would point at another folder or index.
        **dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")),
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_CONFIG_COUNT": str(count + 1),
        f"GIT_CONFIG_KEY_{count}": "core.hooksPath",
        f"GIT_CONFIG_VALUE_{count}": os.devnull,
        **(env or {}),
    }
    # In its own session Git outlives Ctrl-C or a killed process group, and so leaves no lock.
    options = {"start_new_session": True, **options}
    # `git.Repo` needs Git 2.52 for some of its work, and most systems have an older one.
    result: tuple[int, bytes, str] = git.Git(folder).execute(
        [git.Git.GIT_PYTHON_GIT_EXECUTABLE, *args],
        env=variables,
        with_extended_output=True,
        with_exceptions=False,
        stdout_as_string=False,
        strip_newline_in_stdout=False,
        **options,
    )
    return result


def _as_text(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _pattern(path: Path, folder: Path) -> str:
    """The line that names this path alone, in an ignore file of the folder."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path.relative_to(folder).as_posix())


def _missing(content: bytes, lines: Sequence[str]) -> bytes:
    """What to append to an ignore file so that it has these lines."""
    present, end = content.splitlines(), b"\r\n" if b"\r\n" in content else b"\n"
    new = [line + end for line in dict.fromkeys(map(os.fsencode, lines)) if line not in present]
    unended = new and content and not content.endswith(b"\n")
    return b"".join([end, *new] if unended else new)


def _append(file: Path, lines: Sequence[str]) -> None:
    if added := _missing(file.read_bytes() if file.exists() else b"", lines):
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as opened:
            opened.write(added)


def _listing(output: str, column: int) -> dict[str, str]:
    entries = (entry.split("\t", 1) for entry in output.split("\0") if entry)
    return {path: fields.split()[column] for fields, path in entries}
