"""A record's fields, as a task file states them."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

type FieldType = Literal[
    "class",
    "classes",
    "boolean",
    "integer",
    "number",
    "text",
    "texts",
    "spans",
    "record",
    "records",
]

_WITH_LABELS = ("class", "classes", "spans")
_WITH_FIELDS = ("record", "records")
MAX_DEPTH = 4
"""Records within records. Providers limit how deeply a schema may nest."""


class FieldSpec(BaseModel):
    """One field. `classes`, `texts`, `spans` and `records` are lists, in which order is ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    type: FieldType
    labels: tuple[str, ...] = ()
    """The classes, or the types of span."""
    fields: dict[str, FieldSpec] = {}
    optional: bool = False
    """Whether it may be null."""

    @model_validator(mode="after")
    def _has_its_parts(self) -> Self:
        for key, types in (("labels", _WITH_LABELS), ("fields", _WITH_FIELDS)):
            if bool(getattr(self, key)) != (self.type in types):
                verb = "needs" if self.type in types else "takes no"
                raise ValueError(f"a field of the type {self.type} {verb} {key}")
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("two labels have the same name")
        return self
