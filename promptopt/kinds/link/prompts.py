"""The two other questions that a linker can ask a model: to name a term, and to describe one."""

from collections.abc import Mapping
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from promptopt.data.rows import Row, Value
from promptopt.data.terminology.mentions import Mention
from promptopt.data.text import byte_size, plain
from promptopt.kinds.base import Prediction, Unusable, closed_object
from promptopt.kinds.link.kind import NO_TERM, Link

LONGEST_NAME, LONGEST_DESCRIPTION = 160, 240


class Naming(Link):
    """The model writes a term from memory, and the nearest name in the dictionary is taken."""

    name = "naming"

    def __init__(self, sha256: str | None, level: str | None) -> None:
        super().__init__(sha256, level)
        self.schema = closed_object({"term": {"type": "string", "maxLength": LONGEST_NAME}})

    def answer_tokens(self, row: Row) -> int:
        return 16 + LONGEST_NAME // 2

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        return {"term": self.example(row, value)}

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        said, by_name = plain(_text(answer, "term"))[:LONGEST_NAME], self.dictionary().by_name
        if said == NO_TERM:
            return Prediction(())
        if said not in by_name:
            nearest = process.extractOne(said, by_name.keys(), scorer=Levenshtein.distance)
            assert nearest  # A dictionary is never empty.
            said = nearest[0]
        return Prediction((by_name[said].id,))


class Describing(Link):
    """The value is one line of text. No gold says what it should be.

    The answer repeats its phrase, which shows when the lines of a packed answer have shifted.
    """

    name = "describing"

    def __init__(self, sha256: str | None, level: str | None) -> None:
        super().__init__(sha256, level)
        line = {"type": "string", "maxLength": LONGEST_DESCRIPTION}
        self.schema = closed_object({"phrase": {"type": "string"}, "description": line})

    def show(self, row: Row) -> str:
        return row.text

    def answer_tokens(self, row: Row) -> int:
        return 16 + (byte_size(Mention.of(row.text).phrase) + LONGEST_DESCRIPTION // 2) // 2

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        return {"phrase": Mention.of(row.text).phrase, "description": value}

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        said = " ".join(_text(answer, "description").split())[:LONGEST_DESCRIPTION]
        echo = answer.get("phrase") if isinstance(answer, dict) else None
        return Prediction(said, dropped=int(plain(str(echo)) != plain(Mention.of(row.text).phrase)))

    def read_example(self, answer: Any, text: str) -> Value:
        return _text(answer, "description")

    def load(self, stored: Any) -> Value:
        return str(stored)


def _text(answer: Any, key: str) -> str:
    said = answer.get(key) if isinstance(answer, dict) else answer
    if not isinstance(said, str) or not plain(said):
        raise Unusable(f"the answer holds no {key}")
    return said
