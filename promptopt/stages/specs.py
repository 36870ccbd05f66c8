"""The stage types that a task file can name."""

from typing import Annotated

from pydantic import Field

from promptopt.stages.each import EachSpec
from promptopt.stages.encoder_spec import EncoderSpec
from promptopt.stages.judge import JudgeSpec
from promptopt.stages.prompt import PromptSpec
from promptopt.stages.rerank import RerankSpec
from promptopt.stages.retrieve.spec import RetrieveSpec
from promptopt.stages.route import RouteSpec
from promptopt.stages.sequence import SequenceSpec
from promptopt.stages.switch import SwitchSpec
from promptopt.stages.vote import VoteSpec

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
