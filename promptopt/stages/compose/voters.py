"""Lists the voters that one stage gives a vote, such as one for each of its checkpoints."""

from typing import Protocol, runtime_checkable

from promptopt.stages.base import Stage


@runtime_checkable
class HasVoters(Protocol):
    """A stage that can vote more than once."""

    def voters(self) -> dict[str, Stage]:
        """Each way in which it can answer, by name."""


def voters_of(stage: Stage) -> dict[str, Stage]:
    if isinstance(stage, HasVoters):
        return stage.voters()
    names = [inner.name for inner in stage.walk() if inner.name]
    return {names[-1]: stage}
