"""How a mention is coded to a term. A model is asked to rank candidate terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from promptopt.data.cells import as_text, shown
from promptopt.data.rows import Codes, Row, Value, codes_in
from promptopt.data.span_cells import NONE, parts_of
from promptopt.data.terminology.coded_mentions import parse_codes
from promptopt.data.terminology.dictionary import Dictionary, load_dictionary
from promptopt.data.terminology.mentions import Mention
from promptopt.data.text import byte_size, phrase_places, plain
from promptopt.errors import InputError, suggestion
from promptopt.kinds.base import LinkKind, Mistake, Prediction, Question, Unusable, closed_object
from promptopt.kinds.counts import Counts, ratio

CUTS = (1, 5, 10)
NO_TERM = "no term"

_NO_DICTIONARY = Dictionary([])


class Link(LinkKind):
    """The kind whose value is a mention's codes, the likeliest first."""

    name = "link"
    labels: tuple[str, ...] = ("term",)
    shown_labels: tuple[str, ...] = labels
    choices: tuple[str, ...] = ()
    default_metric = "acc_at_1"
    default_recipe = "link"
    nothing: Value | None = ()
    example_schema: Mapping[str, Any] = {"type": "string"}

    def __init__(self, sha256: str | None, level: str | None = None, keep: int = 10) -> None:
        """With no dictionary it can only score, by the ids alone."""
        self._sha256, self.level, self._keep = sha256, level, keep
        self._dictionary = None if sha256 else _NO_DICTIONARY
        self.template_values: Mapping[str, Any] = {"keep": keep}
        names = {"type": "array", "items": {"type": "string"}, "maxItems": keep}
        self.schema: Mapping[str, Any] = closed_object({"terms": names})

    def dictionary(self) -> Dictionary:
        self._dictionary = self._dictionary or load_dictionary(self._sha256 or "")
        return self._dictionary

    def ranking(self, keep: int) -> Link:
        return Link(self._sha256, self.level, keep)

    def naming(self) -> Link:
        from promptopt.kinds.link.prompts import Naming

        return Naming(self._sha256, self.level)

    def describing(self) -> Link:
        from promptopt.kinds.link.prompts import Describing

        return Describing(self._sha256, self.level)

    def events(self) -> Link:
        from promptopt.kinds.link.events import Events

        return Events(self._sha256, self.level)

    def concept(self, code: str) -> str:
        term = self.dictionary().by_id.get(code) if self.level == "pt" else None
        return term.pt if term and term.pt else code

    def accepts(self, gold: Value | None, code: str) -> bool:
        term = self.dictionary().by_id.get(code)
        ids = (self.concept(code), *(term.alt_ids if term else ()))
        return any(self.concept(wanted) in ids for wanted in codes_in(gold))

    def fit(self, row: Row) -> Row:
        return row if row.gold is None else replace(row, gold=self._spelt(codes_in(row.gold)))

    def stratum(self, value: Value) -> str:
        return self.labels[0] if value else ""

    def show(self, row: Row) -> str:
        mention = Mention.of(row.text)
        lines = [f"Text: {row.text}"] if mention.phrase != row.text else []
        lines.append(f"Mention: {mention.phrase}")
        if names := dict.fromkeys(map(self.name_of, row.candidates)):
            lines += ["Candidates:", *(f"- {name}" for name in names)]
        return "\n".join(lines)

    def answer_tokens(self, row: Row) -> int:
        sizes = sorted(byte_size(self.name_of(code)) // 2 + 6 for code in row.candidates)
        return 16 + sum(sizes[-self._keep :] or [64])

    def answer(self, row: Row, value: Value) -> dict[str, Any]:
        return {"terms": self._names(value)[: self._keep]}

    def read(self, answer: Any, row: Row, probabilities: Mapping[str, float] | None) -> Prediction:
        """Only the row's candidates count, each once. Two that share a name keep their order."""
        said = answer.get("terms") if isinstance(answer, dict) else answer
        if not isinstance(said, list):
            raise Unusable("the answer holds no list of terms")
        waiting: dict[str, list[str]] = {}
        for code in row.candidates:
            waiting.setdefault(plain(self.name_of(code)), []).append(code)
        named = [waiting.pop(plain(name), []) if isinstance(name, str) else [] for name in said]
        if not any(named):
            raise Unusable("the answer names none of the candidates")
        return Prediction(tuple(code for codes in named for code in codes), dropped=named.count([]))

    def example(self, row: Row, value: Value) -> Any:
        return next(iter(self._names(value)), NO_TERM)

    def read_example(self, answer: Any, text: str) -> Value:
        dictionary = self.dictionary()
        if not isinstance(answer, str) or not (term := dictionary.by_name.get(plain(answer))):
            raise Unusable("its answer must be the name of a term in the dictionary")
        return (term.id,)

    def counts(self, row: Row, value: Value | None) -> Counts:
        rank = self.rank(row.gold, value)
        return np.array([[x for cut in CUTS for x in (rank <= cut, value is not None, 1)]], float)

    def rank(self, gold: Value | None, value: Value | None) -> float:
        if not (gold and value):
            return 1 if value == gold else np.inf
        ahead: set[str] = set()
        for code in codes_in(value):
            if self.accepts(gold, code):
                return len(ahead) + 1
            ahead.add(self.concept(code))
        return np.inf

    def failure_penalty(self, row: Row) -> Counts:
        return np.zeros((1, 3 * len(CUTS)))

    def metrics(self, counts: Counts, beta: float = 1.0) -> dict[str, Counts]:
        return _accuracies(counts.sum(axis=-2))

    def label_metrics(self, counts: Counts) -> dict[str, Counts]:
        return {**_accuracies(counts), "support": counts[..., -1]}

    def mistakes(self, row: Row, value: Value) -> list[Mistake]:
        if (rank := self.rank(row.gold, value)) == 1:
            return []
        category = "ranked_low" if rank < np.inf else "not_ranked"
        return [Mistake(category, self.example(row, row.gold or ()), self.example(row, value))]

    def labelled_ranges(self, row: Row) -> list[tuple[int, int]]:
        mention = Mention.of(row.text)
        start = len(mention.before)
        return [(start, start + len(mention.phrase) + 1)] if row.gold else []

    def treatment(self, row: Row, phrase: str) -> str:
        inside = phrase_places(Mention.of(row.text).phrase, phrase)
        return str(self.example(row, row.gold or ())) if inside else "beside the mention"

    def load(self, stored: Any) -> Value:
        return tuple(stored)

    def output(self, value: Value | None) -> dict[str, Any]:
        best = None if value is None else codes_in(value)[: CUTS[-1]]
        return {"predicted_terms": None if best is None else [*map(self.dictionary().entry, best)]}

    def read_output(self, cell: object, row: Row) -> Value:
        if (codes := parse_codes(cell, row.where)) is None:
            raise InputError(f"{row.where}: the prediction is empty. Write [] for no term.")
        return self._spelt(codes)

    def categories(self, value: Value) -> frozenset[str]:
        return frozenset([*map(self._concept_name, codes_in(value)[:1])] or [NO_TERM])

    @property
    def questions(self) -> tuple[Question, ...]:
        return (Question("term", "Write the term's name or id, or write none."),)

    def cells(self, row: Row, value: Value) -> dict[str, str]:
        return {"term": next(map(self._written, codes_in(value)), NONE)}

    def read_cells(self, cells: Mapping[str, object], row: Row) -> Value:
        [cell] = cells.values()
        return self._spelt([self._code_of(part, row) for part in parts_of(as_text(cell))])

    def _concept_name(self, code: str) -> str:
        preferred = self.dictionary().preferred.get(self.concept(code))
        return preferred[0] if preferred else self.name_of(code)

    def _written(self, code: str) -> str:
        """By its name, unless that would be read as something else."""
        name = self.name_of(code)
        named = self.dictionary().by_name.get(plain(name))
        return name if named and named.id == code and parts_of(name) == [name] else code

    def _code_of(self, written: str, row: Row) -> str:
        dictionary = self.dictionary()
        if dictionary.meant_by(code := dictionary.spelling(written)):
            return code
        if not (term := dictionary.by_name.get(plain(written))):
            like = suggestion(plain(written), dictionary.by_name)
            raise InputError(f"{row.where}: the dictionary has no term {shown(written)}{like}.")
        return term.id

    def name_of(self, code: str) -> str:
        return next((term.names[0] for term in self.dictionary().meant_by(code)), code)

    def _names(self, value: Value) -> list[str]:
        return list(dict.fromkeys(map(self.name_of, codes_in(value))))

    def _spelt(self, codes: Sequence[str]) -> Codes:
        return tuple(dict.fromkeys(map(self.dictionary().spelling, codes)))


def _accuracies(counts: Counts) -> dict[str, Counts]:
    return {
        f"acc_at_{cut}": ratio(counts[..., 3 * at], counts[..., 3 * at + 2])
        for at, cut in enumerate(CUTS)
    }
