"""Recipes: ready-made pipelines, with starter wording for the prompts that need their own."""

from collections.abc import Collection, Iterator, Mapping
from importlib.resources import files
from typing import Any

from pydantic import BaseModel, ConfigDict

from promptopt.data.column_names import find_column
from promptopt.errors import InputError, suggestion
from promptopt.program import yaml_files
from promptopt.program.items import MAIN

_FOLDER = files("promptopt.task") / "recipes"


class Wording(BaseModel):
    """How a recipe words one stage's first prompt.

    Each text is a Jinja template that can use `task`, `labels` and, with two classes, `positive`
    and `negative`.
    """

    model_config = ConfigDict(extra="forbid")

    instruction: str | None = None
    """In place of the kind's instruction and rules."""
    rules: dict[str, dict[str, str]] = {}
    template: str | None = None
    """A file beside the recipe, in place of the kind's template."""
    guideline: bool = False
    """Whether to add the user's guideline."""
    from_train: bool = False
    """Whether to add the guideline, and terms and examples from train as well."""


class Recipe(BaseModel, arbitrary_types_allowed=True):
    """A ready-made pipeline, with starter wording for its prompts."""

    pipeline: Any
    prompts: dict[str, Wording] = {}
    """By stage. One that is not here starts as any task's prompt does."""


def recipe_names() -> list[str]:
    return sorted(f.name[: -len(".yaml")] for f in _FOLDER.iterdir() if f.name.endswith(".yaml"))


def recipe_file(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def recipe(name: str) -> Recipe:
    """One that `extends` another takes its pipeline and prompts, where it has none of its own."""
    if name not in recipe_names():
        known = recipe_names()
        raise InputError(
            f"No recipe {name!r}{suggestion(name, known)}. The recipes are: {', '.join(known)}."
        )
    document = yaml_files.load(recipe_file(f"{name}.yaml"), name)
    base = recipe(document.pop("extends")) if "extends" in document else Recipe(pipeline=None)
    return Recipe(
        pipeline=document.get("pipeline", base.pipeline),
        prompts=base.prompts | yaml_files.plain(document.get("prompts", {})),
    )


def set_in_stages(pipeline: Any, settings: Mapping[str, Any]) -> None:
    """Sets `STAGE.KEY` in a pipeline's YAML. A type stands for all the stages of that type."""
    stages = list(_stages(pipeline))
    for setting, value in settings.items():
        name, *keys = setting.split(".")
        named = [stage for stage in stages if _name(stage) == name]
        found = named or [stage for stage in stages if stage["type"] == name]
        if not found or not keys:
            raise InputError(
                f"--set takes STAGE.KEY=VALUE, and {setting!r} names no stage and key. The stages "
                f"are: {', '.join(dict.fromkeys(map(_name, stages)))}."
            )
        for block in found:
            for key in keys[:-1]:
                if not isinstance(block.get(key), dict):
                    block[key] = {}
                block = block[key]
            block[keys[-1]] = value


def drop_absent_context(pipeline: Any, columns: Collection[str]) -> None:
    """A recipe may show a column, such as the language, that a user's file does not have."""
    for stage in _stages(pipeline):
        if "context" in stage:
            stage["context"] = [name for name in stage["context"] if find_column(columns, name)]


def _name(stage: Any) -> str:
    return str(stage.get("name") or (MAIN if stage["type"] == "prompt" else stage["type"]))


def _stages(node: Any) -> Iterator[Any]:
    if isinstance(node, dict) and "type" in node:
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _stages(child)
