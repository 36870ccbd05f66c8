"""What `train` keeps of the train mentions. It holds corpus text, so it stays out of Git."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from promptopt.data.terminology.dictionary import Dictionary
from promptopt.stages.retrieve.index import Array, Phrases
from promptopt.util.files import check_format, read_text, write_text

FORMAT = 1
FILE = "mentions.json"


class TrainMention(BaseModel):
    """A train mention and its gold codes."""

    phrase: str
    short: str = ""
    codes: tuple[str, ...]
    kin: tuple[str, ...]
    """Hashes that it shares with its duplicates and its group. Files store them under this name."""


class TrainMentions(BaseModel):
    """The stored file of train mentions, and of what was fitted on them."""

    format: int = FORMAT
    mentions: list[TrainMention] = []
    held_out: dict[str, dict[str, float]] | None = None
    """By row hash: each candidate's probability, from an embedding not tuned on that row."""
    without: dict[str, dict[str, float]] = {}
    """The weights of the fusion when fitted without each of its parts."""

    @classmethod
    def load(cls, folder: Path) -> TrainMentions:
        train_mentions = cls.model_validate_json(read_text(folder / FILE))
        check_format(train_mentions.format, FORMAT, folder / FILE)
        return train_mentions

    def save(self, folder: Path) -> None:
        write_text(folder / FILE, self.model_dump_json())


class Synonyms:
    """The train mentions as further names of their terms, each with the times that it was used."""

    def __init__(self, mentions: Sequence[TrainMention], dictionary: Dictionary) -> None:
        uses = [
            (number, (term, phrase))
            for number, mention in enumerate(mentions)
            for term in term_indexes(mention.codes, dictionary)
            for phrase in filter(None, (mention.phrase, mention.short))
        ]
        entries = {entry: at for at, entry in enumerate(sorted({entry for _, entry in uses}))}
        terms = np.array([term for term, _ in entries], dtype=int)
        sizes = np.bincount(terms, minlength=len(dictionary.current))
        self.phrases = Phrases([phrase for _, phrase in entries], sizes)
        self._entry = np.array([entries[entry] for _, entry in uses], dtype=int)
        self._counts = np.bincount(self._entry, minlength=len(entries))
        self._by_leakage_key: dict[str, list[int]] = {}
        for use, (number, _) in enumerate(uses):
            for key in mentions[number].kin:
                self._by_leakage_key.setdefault(key, []).append(use)

    def counts(self, hidden: Collection[str]) -> Array:
        """For each phrase, leaving out the mentions that have any of these leakage keys."""
        if not (uses := {use for key in hidden for use in self._by_leakage_key.get(key, ())}):
            return self._counts
        return self._counts - np.bincount(self._entry[list(uses)], minlength=len(self._counts))


def term_indexes(codes: Sequence[str], dictionary: Dictionary) -> list[int]:
    """Where the codes' terms are in the dictionary. A retired code gives its preferred term."""
    places: Mapping[str, int] = dictionary.places
    meant = (term for code in codes for term in dictionary.meant_by(code))
    ids = (term.id if term.current else term.pt for term in meant)
    return sorted({places[code] for code in ids if code in places})
