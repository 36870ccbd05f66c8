"""The product's own wording for each kind: a template, and the texts of a first version."""

from importlib.resources import files

from promptopt.kinds.base import Kind


def starter_template(kind: Kind) -> str:
    return _read(f"{kind.name}.jinja")


def starter_wording(kind: Kind) -> str:
    """YAML with `instruction`, `rules` and `terms`."""
    return _read(f"{kind.name}.yaml")


def _read(name: str) -> str:
    return (files("promptopt.kinds") / "starters" / name).read_text(encoding="utf-8")
