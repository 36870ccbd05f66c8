"""The keys of a task file that describe its kind. Each kind has its own class of them."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from promptopt.data.column_names import listed
from promptopt.errors import suggestion
from promptopt.kinds.classify import Classify
from promptopt.kinds.link.kind import Link
from promptopt.kinds.multilabel import MultiLabel
from promptopt.kinds.record.kind import RecordKind, record_kind
from promptopt.kinds.record.spec import FieldSpec
from promptopt.kinds.spans.kind import Spans

MAX_LABELS = 1000
"""The most values that providers allow in a schema's enum."""


class _Spec(BaseModel):
    """The keys that every kind has. Stored hashes depend on the order of the fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    gold_roles: ClassVar[tuple[str, ...]]
    """The roles of the columns that can hold this kind's gold."""
    needs_dictionary: ClassVar[bool] = False

    kind: str
    labels: tuple[str, ...] = Field(min_length=1, max_length=MAX_LABELS)

    @model_validator(mode="before")
    @classmethod
    def _drop_other_kinds_keys(cls, fields: Any) -> Any:
        """A stored task file may hold another kind's key, as long as that asks for nothing."""
        if not isinstance(fields, Mapping):
            return fields
        foreign = {key for spec in KINDS.values() for key in spec.model_fields}
        foreign -= cls.model_fields.keys()
        if "style" in foreign and fields.get("style", "quotes") != "quotes":
            raise ValueError("only a spans task has a style")
        if "dictionary" in foreign and (fields.get("dictionary") or fields.get("level")):
            raise ValueError("only a link task has a dictionary and a level")
        if "fields" in foreign and fields.get("fields"):
            raise ValueError("only a record task has fields")
        return {key: value for key, value in fields.items() if key not in foreign}

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if len(set(self.prompt_names())) < len(self.labels):
            raise ValueError("two labels have the same name")
        return self

    def prompt_names(self) -> tuple[str, ...]:
        return self.labels

    def dictionary_hash(self) -> str | None:
        """The hash of the dictionary that the task codes to, if it has one."""
        return None


class SpansSpec(_Spec):
    """A task that finds typed spans. Its labels are the types."""

    gold_roles = ("spans", "tags")

    kind: Literal["spans"]
    style: Literal["quotes", "ordered", "indices"] = "quotes"
    """How a model answers: quotes under each type, one list of typed quotes, or token indices."""
    nested: bool = False
    """Whether predicted spans may overlap."""

    def build(self) -> Spans:
        indexed, ordered = self.style == "indices", self.style == "ordered"
        return Spans(self.labels, indexed=indexed, ordered=ordered, nested=self.nested)


class ClassifySpec(_Spec):
    """A task that gives each row one class."""

    gold_roles = ("label",)

    kind: Literal["classify"]
    positive: str | None = None
    """The class whose F1 is `f1`."""
    names: dict[str, str] = {}
    """What the prompt calls each label, where that differs."""

    @field_validator("positive", "names")
    @classmethod
    def _are_labels(cls, value: Any, info: ValidationInfo) -> Any:
        labels = info.data.get("labels", ())
        for label in [value] if isinstance(value, str) else value or ():
            if label not in labels:
                raise ValueError(
                    f"{label!r} is not among {listed(labels)}{suggestion(label, labels)}"
                )
        return value

    @model_validator(mode="after")
    def _has_a_choice(self) -> Self:
        if len(self.labels) < 2:
            raise ValueError("a classify task needs at least two labels")
        return self

    def prompt_names(self) -> tuple[str, ...]:
        return tuple(self.names.get(label, label) for label in self.labels)

    def build(self) -> Classify:
        return Classify(self.labels, self.positive, self.names)


class LinkSpec(_Spec):
    """A task that codes a mention to a term of a dictionary."""

    gold_roles = ("code",)
    needs_dictionary = True

    kind: Literal["link"]
    dictionary: str = Field(pattern=r"^[0-9a-f]{64}$")
    """The hash of the dictionary."""
    level: Literal["llt", "pt"] | None = None
    """With MedDRA: at `pt`, any LLT of the right PT is right."""

    @model_validator(mode="before")
    @classmethod
    def _has_one_label(cls, fields: Any) -> Any:
        return {**fields, "labels": Link.labels} if isinstance(fields, Mapping) else fields

    def dictionary_hash(self) -> str:
        return self.dictionary

    def build(self) -> Link:
        return Link(self.dictionary, self.level)


class MultiLabelSpec(_Spec):
    """A task that gives each row any number of labels."""

    gold_roles = ("labels", "one_hot")

    kind: Literal["multilabel"]

    def build(self) -> MultiLabel:
        return MultiLabel(self.labels)


class RecordSpec(_Spec):
    """A task that fills in several fields for each row."""

    gold_roles = ("fields", "record")

    kind: Literal["record"]
    fields: dict[str, FieldSpec] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _labels_are_its_fields(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping):
            return keys
        fields = keys.get("fields")
        return {**keys, "labels": [*fields] if fields and isinstance(fields, Mapping) else [""]}

    def build(self) -> RecordKind:
        return record_kind(self.fields)


type _AnySpec = SpansSpec | ClassifySpec | LinkSpec | MultiLabelSpec | RecordSpec

KINDS: dict[str, type[_AnySpec]] = {
    "spans": SpansSpec,
    "classify": ClassifySpec,
    "link": LinkSpec,
    "multilabel": MultiLabelSpec,
    "record": RecordSpec,
}


class _Tag(BaseModel):
    """Reads the key `kind` alone, so that a wrong name gets the same message as any wrong value."""

    kind: Literal["spans", "classify", "link", "multilabel", "record"]


def parse_kind(fields: Any) -> _AnySpec:
    """Raises ValidationError. Unlike a tagged union, it adds no tag to an error's location."""
    if isinstance(fields, SpansSpec | ClassifySpec | LinkSpec | MultiLabelSpec | RecordSpec):
        return fields
    spec = KINDS[_Tag.model_validate(fields).kind]
    return spec.model_validate(fields)


type KindSpec = Annotated[_AnySpec, BeforeValidator(parse_kind)]
