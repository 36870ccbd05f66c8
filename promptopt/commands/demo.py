"""A workspace with the sample tasks that ship in the package."""

from importlib.resources import files
from pathlib import Path
from shutil import copytree

from promptopt.errors import InputError
from promptopt.history.repository import Repository

TASK = "impacts"
MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"


def sample_workspace(folder: Path) -> None:
    """Leaves an earlier demo's folder as it is, so that the demo resumes."""
    if (folder / "tasks" / f"{TASK}.yaml").is_file():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not empty. Name a new folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    repository = Repository.create(folder)  # Its own, even inside another repository.
    for name in ("prompts", "tasks"):
        copytree(str(files("promptopt_samples") / name), folder / name)
    for data in (path for path in (folder / "tasks").iterdir() if path.is_dir()):
        repository.ignore(data)
