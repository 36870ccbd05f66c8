"""What a user can set for `init`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from promptopt.data.data_file import PerFile
from promptopt.util.arguments import Objective


class DataFrameLike(Protocol):
    """A pandas frame or a `datasets.Dataset`."""

    def to_parquet(self, *args: Any, **kwargs: Any) -> Any: ...


type Source = str | Path | Iterable[Mapping[str, Any]] | DataFrameLike
"""A file, `hf:NAME`, or rows in memory."""


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """The options of `init`. Whatever is left unset is inferred."""

    train: Source | None = None
    """Or a folder that holds `train`, and perhaps `dev` and `test`."""
    dev: Source | None = None
    test: Source | None = None
    no_test: bool = False
    cross_validate: bool | None = None
    """In place of drawing a test split. By default, if there are under 150 labelled rows."""
    input_format: PerFile = None
    encoding: PerFile = None
    """These two hold for every data file, or by file: `{"dev": "cp1252"}`."""
    terms: str | Path | None = None
    """A dictionary, which makes this a link task."""
    level: str | None = None
    kind: str | None = None
    schema: str | Path | Mapping[str, Any] | type[BaseModel] | None = None
    """A record's fields: a JSON Schema or its file, or a pydantic model."""
    labels: Sequence[str | int] = ()
    positive: str | int | None = None
    style: str | None = None
    question: str | None = None
    """What the labels answer, such as "Does the writer report a side effect?"."""
    guideline: str | Path | None = None
    prompt: str | Path | None = None
    """Each of these two is a text file, or the text itself if it has several lines. A guideline is
    locked into the first version. A prompt is the first version, and `optimize` may edit it."""
    recipe: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Changes to the recipe, by `STAGE.KEY`."""
    model: str | None = None
    objective: Objective = None
    exclude: Mapping[str, Sequence[str]] = field(default_factory=dict)
    local_only: bool = False
    text_column: str | Sequence[str] | None = None
    """Several are all shown to the model. Spans are marked in the first."""
    label_column: str | Sequence[str] | None = None
    """Several are one label each if all say yes or no, and otherwise the fields of a record."""
    spans_column: str | None = None
    tokens_column: str | None = None
    tags_column: str | None = None
    mention_column: str | None = None
    code_column: str | None = None
    id_column: str | None = None
    group_column: str | None = None
    seed: int = 0
    workspace: str | Path = "."
