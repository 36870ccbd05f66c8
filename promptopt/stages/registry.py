"""The stage types that a task file can name."""

from typing import Annotated

from pydantic import Field

from promptopt.stages.compose.each import EachSpec
from promptopt.stages.compose.judge import JudgeSpec
from promptopt.stages.compose.route import RouteSpec
from promptopt.stages.compose.sequence import SequenceSpec
from promptopt.stages.compose.switch import SwitchSpec
from promptopt.stages.compose.vote import VoteSpec
from promptopt.stages.encoder.spec import EncoderSpec
from promptopt.stages.prompt.stage import PromptSpec
from promptopt.stages.retrieve.rerank import RerankSpec
from promptopt.stages.retrieve.spec import RetrieveSpec

AnySpec = Annotated[
    PromptSpec
    | EachSpec
    | SequenceSpec
    | EncoderSpec
    | RetrieveSpec
    | RerankSpec
    | RouteSpec
    | SwitchSpec
    | JudgeSpec
    | VoteSpec,
    Field(discriminator="type"),
]

# These hold other stages, so they are complete only now.
EachSpec.model_rebuild()
SequenceSpec.model_rebuild()
RerankSpec.model_rebuild()
RouteSpec.model_rebuild()
SwitchSpec.model_rebuild()
JudgeSpec.model_rebuild()
VoteSpec.model_rebuild()
