import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from promptopt.task.workspace import Workspace
from tests.conftest import add_rule, git
from tests.corpora import SIZES, SYMPTOMS, labeller, posts, write_corpus

WINNER = f"Know {'; '.join(SYMPTOMS)}."
RULES = Path("prompts/t/rules.yaml")
COMMAND = [sys.executable, "-m", "promptopt"]


def force(cli, id):
    add_rule(f"Rule {id}.", id)
    return cli.json("submit", "t", "-m", f"Add {id}", "--force")["version"]


def commit(name, text="text"):
    Path(name).write_text(text)
    git("add", name)
    git("commit", "-m", f"Write {name}")


def numbers(cli):
    return [version["version"] for version in cli.json("log", "t")["versions"]]


def unsaved():
    return git("status", "--short", "--untracked-files=no").splitlines()


@pytest.fixture
def project(workspace):
    git("init", "-b", "main")
    commit("notes.md")


def test_the_users_identity_is_used_if_there_is_one(cli):
    cli.init("spans")
    git("config", "user.name", "someone")
    git("config", "user.email", "someone@example.org")
    force(cli, "a")
    assert git("log", "--format=%an %ce").split("\n") == [
        "someone someone@example.org",
        "promptopt promptopt@localhost",
    ]


@pytest.mark.slow
def test_staged_and_unstaged_work_survives(cli, project):
    Path("new.py").write_text("staged")
    Path("notes.md").write_text("staged")
    git("add", ".")
    Path("notes.md").write_text("and more")
    before = git("diff", "--cached"), git("diff")
    cli.init("spans")
    Path("prompts/t/scratch.txt").write_text("mine")
    force(cli, "a")
    cli("restore", "t@v1")
    assert (git("diff", "--cached"), git("diff")) == before
    assert Path("prompts/t/scratch.txt").exists()
    for name in git("diff", "--name-only", "HEAD~3", "HEAD").split():
        assert name.startswith(("tasks/t.", "prompts/t/", ".gitignore"))
        assert "scratch" not in name


@pytest.mark.slow
def test_an_edit_made_during_submit_is_kept_and_not_committed(cli, server):
    def meddle(messages, schema):
        if "late" not in RULES.read_text():
            add_rule("Typed meanwhile", "late")
        return labeller(messages, schema)

    cli.init("spans")
    add_rule(WINNER)
    server.reply = meddle
    assert "edited while" in cli.refused("submit", "t", "-m", "More", status=1)
    assert ("Typed meanwhile" in RULES.read_text(), numbers(cli)) == (True, [1])


@pytest.mark.slow
def test_a_workspace_may_be_a_subfolder_and_be_moved(cli, project, workspace, monkeypatch):
    (inner := workspace / "étude [1]" / "my work").mkdir(parents=True)
    monkeypatch.chdir(inner)
    cli.init("spans")
    force(cli, "a")
    assert (Path(".git").exists(), unsaved()) == (False, [])
    monkeypatch.chdir("prompts/t")
    assert [item["id"] for item in cli.json("diff", "t")["items"]] == ["a"]
    monkeypatch.chdir(workspace)
    git("mv", inner, "moved")
    git("commit", "-m", "Tidy up")
    monkeypatch.chdir("moved")
    assert [item["id"] for item in cli.json("diff", "t")["items"]] == ["a"]


def test_a_folder_that_the_project_ignores_gets_its_own_repository(cli, project, monkeypatch):
    commit(".gitignore", "private/\n")
    Path("private").mkdir()
    monkeypatch.chdir("private")
    cli.init("spans")
    assert (git("rev-list", "--count", "HEAD"), Path(".git").is_dir()) == ("1", True)


@pytest.mark.slow
def test_a_merge_or_a_detached_head_is_refused_before_anything_is_spent(cli, server, project):
    cli.init("spans")
    git("switch", "-c", "side")
    commit("side.md")
    git("switch", "main")
    git("merge", "--no-ff", "--no-commit", "side")
    add_rule(WINNER)
    for command in (
        ["submit", "t", "-m", "More"],
        ["optimize", "t"],
        ["restore", "t@v1"],
        ["init", "u", *write_corpus("spans")],
    ):
        assert "merge is in progress" in cli.refused(*command)
    assert numbers(cli) == [1]
    git("commit", "-m", "Merge")
    git("switch", "--detach")
    assert "detached" in cli.refused("submit", "t", "-m", "More")
    assert not server.requests


@pytest.mark.slow
@pytest.mark.parametrize("crlf", [False, True])
def test_a_fresh_clone_has_the_history_and_renders_once_it_has_the_data(
    cli, workspace, monkeypatch, crlf
):
    cli.init("spans")
    add_rule(WINNER)
    cli("submit", "t", "-m", "More")
    commands = ["log", "t"], ["diff", "t", "v1", "v2"], ["blame", "t"], ["show", "t"]
    history = [cli.json(*command) for command in commands]
    messages = cli.json("show", "t@v2", "--messages")
    git("clone", "-c", f"core.autocrlf={crlf}", ".", "../clone")
    monkeypatch.chdir("../clone")
    assert (b"\r\n" in RULES.read_bytes()) == crlf
    assert [cli.json(*command) for command in commands] == history
    missing = cli.refused("show", "t", "--messages")
    assert "data/train.jsonl" in missing
    assert "(item example-1)" in missing
    shutil.copytree(workspace / "data", "data")
    assert cli.json("show", "t", "--messages") == messages
    cli("restore", "t@v1")
    assert force(cli, "a") == 4
    assert not git("status", "--short")


@pytest.mark.slow
def test_versions_survive_a_rebase_and_a_squash_says_what_it_lost(cli, project):
    git("switch", "-c", "side")
    cli.init("spans")
    force(cli, "a")
    force(cli, "b")
    diff = cli.json("diff", "t", "v1", "v3")
    git("switch", "main")
    commit("other.md")
    git("rebase", "main", "side")
    assert cli.json("diff", "t", "v1", "v3") == diff

    git("switch", "main")
    git("merge", "--squash", "side")
    git("commit", "-m", "All in one")
    git("branch", "-D", "side")
    assert numbers(cli) == [1, 2, 3]
    assert "squashed" in cli.refused("show", "t@v2")
    assert {item["id"]: item["version"] for item in cli.json("blame", "t")["items"]}["a"] == 2
    add_rule(WINNER)
    assert cli.json("submit", "t", "-m", "More")["version"] == 4


@pytest.mark.slow
def test_a_number_that_two_branches_used_is_ambiguous(cli, project):
    cli.init("spans")
    git("switch", "-c", "side")
    force(cli, "a")
    git("switch", "main")
    with Path("prompts/t/instruction.yaml").open("a") as file:
        file.write("- {id: b, text: Be brief.}\n")
    cli("submit", "t", "-m", "Add b", "--force")
    git("merge", "side", "-m", "Merge")
    message = cli.refused("show", "t@v2")
    assert "ambiguous" in message
    names = [word.rstrip(".") for word in message.split() if word.startswith("t@")]
    assert {cli.json("show", name)["reason"] for name in names} == {"Add a", "Add b"}
    assert cli.json("submit", "t", "-m", "Both", "--force")["version"] == 3
    made = {item["id"]: item["reason"] for item in cli.json("blame", "t")["items"]}
    assert (made["a"], made["b"]) == ("Add a", "Add b")


@pytest.mark.slow
@pytest.mark.parametrize(("step", "kept"), [("commit-tree", [1, 2]), ("update-ref", [1, 2, 3])])
def test_a_kill_in_the_middle_of_a_commit_leaves_all_of_it_or_none(cli, tmp_path, step, kept):
    cli.init("spans")
    force(cli, "a")
    Path("staged.py").touch()
    git("add", "staged.py")
    # This Git does one step, and then kills the command that asked for it.
    (shim := tmp_path / "git").write_text(
        f'#!/bin/sh\n{shutil.which("git")} "$@"\nstatus=$?\n'
        f'[ "$1" = {step} ] && kill -9 $PPID\nexit $status\n'
    )
    shim.chmod(0o755)
    env = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.run([*COMMAND, "restore", "t@v1"], env=env).returncode == -signal.SIGKILL
    assert numbers(cli) == kept
    assert (cli.json("show", "t")["version"], unsaved()) == (kept[-1], ["A  staged.py"])
    assert force(cli, "b") == kept[-1] + 1
    git("fsck")


def test_a_busy_index_stops_a_commit_that_the_next_command_finishes(cli):
    cli.init("spans")
    add_rule(WINNER)
    Path(".git/index.lock").touch()
    assert "index.lock" in cli.refused("submit", "t", "-m", "More", "--force", status=1)
    Path(".git/index.lock").unlink()
    assert (numbers(cli), unsaved()) == ([1, 2], [])


def test_one_command_at_a_time_changes_a_task(cli, workspace):
    cli.init("spans")
    with Workspace(workspace).lock("t"):
        assert "Another command" in cli.refused("restore", "t@v1", status=1)
        assert numbers(cli) == [1]


@pytest.mark.slow
def test_commands_at_once_lose_no_commit(cli):
    options = write_corpus("spans")
    runs = [subprocess.Popen([*COMMAND, "init", name, *options]) for name in "ttu"]
    first, second, other = (run.wait() for run in runs)
    assert ([first, second].count(0), other) == (1, 0)
    assert (git("rev-list", "--count", "HEAD"), unsaved(), numbers(cli)) == ("2", [], [1])


def staged():
    git("add", "--all")
    return git("diff", "--cached", "--name-only").split()


@pytest.mark.slow
def test_data_outputs_and_drafts_are_ignored_in_a_fresh_clone_too(cli, workspace, monkeypatch):
    cli.init("classify")
    git("clone", ".", "../clone")
    shutil.copytree("data", "../clone/data")
    for folder in (workspace, workspace.parent / "clone"):
        monkeypatch.chdir(folder)
        Path("AGENTS.md").unlink(missing_ok=True)
        Path(".out.csv.partial").touch()
        assert staged() == []
        shutil.copy("data/test.csv", "new.csv")
        cli("freeze", "t", "-o", "t.json")
        cli("label", "t.json", "new.csv", "-o", "out/labelled.csv")
        assert staged() == []


def test_label_leaves_a_file_that_is_in_its_way_visible_to_git(cli):
    cli.init("classify")
    cli("freeze", "t", "-o", "t.json")
    Path("mine.csv").write_text("mine")
    cli.refused("label", "t.json", "data/test.csv", "-o", "mine.csv")
    assert "mine.csv" in staged()


def test_the_users_own_gitignore_lines_stay_as_they_were(cli, project):
    Path(".gitignore").write_bytes(b"caf\xe9\r\nold")
    git("add", ".gitignore")
    git("commit", "-m", "Ignore")
    Path(".gitignore").write_bytes(b"caf\xe9\r\nold\r\nunsaved")
    cli.init("spans")
    force(cli, "a")
    assert Path(".gitignore").read_bytes().startswith(b"caf\xe9\r\nold\r\nunsaved\r\n")
    assert git("diff", "--numstat", "HEAD").split() == ["1", "0", ".gitignore"]
    assert git("show", "HEAD:.gitignore").split().count("/data/train.jsonl") == 1
    assert not git("diff", "--cached")


def test_data_beside_a_workspace_in_a_subfolder_is_ignored_from_the_top(cli, project, monkeypatch):
    options = write_corpus("spans", Path("my data").resolve())
    Path("work").mkdir()
    monkeypatch.chdir("work")
    cli("init", "t", *options)
    assert "/my\\ data/dev.jsonl" in git("show", "HEAD:.gitignore")


def test_no_hook_runs(cli, project, workspace):
    for name in ("reference-transaction", "post-index-change", "pre-commit", "post-commit"):
        (hook := Path(".git/hooks", name)).write_text(f"#!/bin/sh\ntouch {workspace}/ran\n")
        hook.chmod(0o755)
    cli.init("spans")
    assert not Path("ran").exists()
    commit("other.md")
    assert Path("ran").exists()


def test_commits_are_signed_as_configured_or_not_made(cli, project, tmp_path):
    (signer := tmp_path / "gpg").write_text(
        "#!/bin/sh\ncat >/dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\necho signature\n"
    )
    signer.chmod(0o755)
    git("config", "commit.gpgsign", "yes")
    git("config", "gpg.program", signer)
    cli.init("spans")
    assert "gpgsig signature" in git("cat-file", "commit", "HEAD")
    git("config", "gpg.program", "false")
    add_rule("Unsigned")
    assert "could not sign" in cli.refused("submit", "t", "-m", "More", "--force", status=1)
    assert (numbers(cli), "Unsigned" in RULES.read_text()) == ([1], True)


def test_a_linked_worktree_commits_to_its_own_branch_even_inside_a_hook(cli, project, monkeypatch):
    git("worktree", "add", "-b", "side", "../side")
    (inner := Path("../side/inner")).mkdir()
    monkeypatch.chdir(inner)
    monkeypatch.setenv("GIT_DIR", git("rev-parse", "--absolute-git-dir"))
    cli.init("spans")
    cli("freeze", "t", "-o", "t.json")
    monkeypatch.delenv("GIT_DIR")
    assert "inner/tasks/t.yaml" in git("ls-tree", "-r", "--full-tree", "side")
    assert (git("rev-list", "--count", "main"), staged()) == ("1", ["inner/AGENTS.md"])


def test_a_folder_in_a_bare_repository_gets_its_own(cli, monkeypatch):
    git("init", "--bare")
    Path("work").mkdir()
    monkeypatch.chdir("work")
    cli.init("spans")
    assert (numbers(cli), Path(".git").is_dir()) == ([1], True)


def test_a_repository_that_git_will_not_open_stops_history_but_not_label(cli, monkeypatch):
    cli.init("classify")
    cli("freeze", "t", "-o", "t.json")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "safe.directory" in cli.refused("log", "t", status=1)
    assert "could not be told" in cli("label", "t.json", "data/dev.csv", "-o", "out.csv").err


def test_a_worktree_whose_repository_is_gone_is_explained(cli):
    Path(".git").write_text("gitdir: ../gone\n")
    assert "gone" in cli.refused("init", "t", *write_corpus("spans"), status=1)


def test_no_git_object_holds_corpus_text(cli):
    train, dev = posts("train")[1]["text"], posts("dev")[1]["text"]
    cli.init("spans")
    add_rule(WINNER)
    cli("submit", "t", "-m", f"Fixes {train} and {dev}")
    add_rule(posts("train")[3]["text"], "quote")
    cli("submit", "t", "-m", "Quote", "--force", status=1)
    cli("restore", "t@v1")
    cli("errors", "t")
    cli("freeze", "t", "-o", "t.json")
    git("add", "--all")
    stored = git("cat-file", "--batch-all-objects", "--batch") + git("reflog")
    assert "Fixes […]" in stored
    for said in (row["text"].split() for split in SIZES for row in posts(split)):
        assert not any(" ".join(said[at : at + 5]) in stored for at in range(len(said) - 4))
