"""The `extra:` block of a task file: model-made rows that trainers add to train."""

from pydantic import BaseModel, ConfigDict


class Extra(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    translator: str | None = None
    """The model that translates train rows."""
    languages: tuple[str, ...] = ()
    """Into these. By default, every language that train has."""
    distil: tuple[str, ...] = ()
    """Files that `label` wrote, relative to the workspace."""
