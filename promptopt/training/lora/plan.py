"""What one adapter is trained on: the messages that labelling sends, each with its answer."""

from collections.abc import Sequence
from typing import NamedTuple

from promptopt.data.rows import Row
from promptopt.models import Message
from promptopt.stages.prompt.lora import Lora, Mix
from promptopt.stages.prompt.stage import PromptStage


class AdapterVariant(NamedTuple):
    """The seed and the mix of rows of one training run."""

    seed: int
    mix: Mix

    def __str__(self) -> str:
        return (
            f"seed {self.seed}, mix {self.mix if isinstance(self.mix, str) else '+'.join(self.mix)}"
        )


class ChatExample(NamedTuple):
    """Messages, and the answer that the adapter should give to them."""

    messages: tuple[Message, ...]
    answer: str
    rationale: str = ""
    """Follows the answer in training. Labelling stops before it."""


class TrainingPhase(NamedTuple):
    """Examples, and how many epochs to train on them."""

    examples: Sequence[ChatExample]
    epochs: int


class TrainingPlan(NamedTuple):
    """Everything that one adapter is trained on, in order."""

    run: AdapterVariant
    phases: Sequence[TrainingPhase]
    """Each continues from the one before. The epochs of the last are the checkpoints."""


def variants(lora: Lora, seed: int) -> list[AdapterVariant]:
    return list(
        dict.fromkeys(AdapterVariant(seed + own, mix) for own in lora.seeds for mix in lora.mixes)
    )


def chat_examples(stage: PromptStage, rows: Sequence[Row]) -> list[ChatExample]:
    requests = stage.requests(rows, on_train=True)
    return [
        ChatExample(request.messages, stage.prompt.reply(row))
        for row, request in zip(rows, requests, strict=True)
    ]
