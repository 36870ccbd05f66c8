"""The `models:` block of a task file. It may be a stranger's, so it holds no address or key."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class ModelSettings(BaseModel):
    """How a task's models are run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    local_only: bool = False
    """Refuse every model that is not on this machine."""
    engine: dict[Annotated[str, Field(pattern="^(local|vllm)$")], dict[str, Any]] = {}
    """Settings for the in-process engines. Each engine allows only those it lists."""
    effort: Effort | None = None
    """How hard to think on requests that ask for reasoning. The model's default if unset."""
    concurrency: int | None = Field(None, ge=1, le=100_000)
    """The most calls in flight to one model."""
    requests_per_minute: int | None = Field(None, ge=1)
    tokens_per_minute: int | None = Field(None, ge=1)
    timeout: float = Field(600, gt=0, le=86_400)
    """Seconds to wait for a server's reply before trying again."""
