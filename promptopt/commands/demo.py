"""A workspace with the sample tasks that ship in the package."""

from importlib.resources import files
from pathlib import Path
from shutil import copytree

from promptopt.errors import InputError
from promptopt.history.repository import Repository
from promptopt.task.snapshot import task_path

TASK = "impacts"
MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"

_FOR_A_LAPTOP = """\
# These keep the demo short on a CPU. Remove them to let `optimize` try more.
limits: {nearest: 4, prompt_tokens: 1200}
models: {engine: {local: {dtype: int8}}}
"""


def sample_workspace(folder: Path, *, for_a_laptop: bool = False) -> None:
    """Leaves an earlier demo's folder as it is, so that the demo resumes."""
    if (folder / task_path(TASK)).is_file():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty. Name a new folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    repository = Repository.create(folder)  # Its own, even inside another repository.
    for name in ("prompts", "tasks"):
        copytree(str(files("promptopt_samples") / name), folder / name)
    if for_a_laptop:
        with (folder / task_path(TASK)).open("a", encoding="utf-8") as file:
            file.write(_FOR_A_LAPTOP)
    for data in (path for path in (folder / "tasks").iterdir() if path.is_dir()):
        repository.ignore(data)
