"""The stage types that a task file can name."""

from typing import Annotated

from pydantic import Field

from promptopt.stages.each import EachSpec
from promptopt.stages.prompt import PromptSpec
from promptopt.stages.sequence import SequenceSpec

AnySpec = Annotated[PromptSpec | EachSpec | SequenceSpec, Field(discriminator="type")]

# These hold other stages, so they are complete only now.
EachSpec.model_rebuild()
SequenceSpec.model_rebuild()
