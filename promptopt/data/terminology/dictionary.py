"""The terms that mentions are coded to. A dictionary is known by the hash of its content.

Task files and frozen files hold only that hash, since a dictionary may be licensed. Each one that
this user has named is kept in their own data folder, where the hash finds it.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from promptopt.data.cells import canonical_label
from promptopt.data.text import plain
from promptopt.errors import InputError
from promptopt.results import DictionaryInfo
from promptopt.util.files import check_format, write_text

FORMAT = 1


class Term(NamedTuple):
    """One entry of a dictionary: an id and its names."""

    id: str
    names: Sequence[str]
    """The first is the one shown."""
    alt_ids: Sequence[str] = ()
    current: bool = True
    pt: str = ""
    """MedDRA: the preferred term above this lowest level term."""


@dataclass(frozen=True, eq=False)
class Dictionary:
    """All the terms of one dictionary, with look-ups by id and by name."""

    terms: Sequence[Term]
    preferred: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """MedDRA: each PT's name, and the code and name of its primary SOC."""
    release: str = ""
    stored_as: str = ""
    """The hash, if it was loaded by one. Computing it again takes long."""

    @cached_property
    def sha256(self) -> str:
        return self.stored_as or hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def text(self) -> str:
        parts = {"release": self.release, "terms": self.terms, "preferred": self.preferred}
        return json.dumps({"format": FORMAT, **parts}, separators=(",", ":"))

    @cached_property
    def current(self) -> list[Term]:
        """The terms that may be proposed. Retrievers know a term by its place here."""
        return [term for term in self.terms if term.current]

    @cached_property
    def by_id(self) -> dict[str, Term]:
        return {term.id: term for term in self.terms}

    @cached_property
    def places(self) -> dict[str, int]:
        return {term.id: place for place, term in enumerate(self.current)}

    @cached_property
    def by_name(self) -> dict[str, Term]:
        """Current terms by plain name. A term's own first name wins over another's synonym."""
        named = {plain(name): term for term in reversed(self.current) for name in term.names}
        return named | {plain(term.names[0]): term for term in reversed(self.current)}

    def entry(self, code: str) -> dict[str, str]:
        """A term as an output holds it."""
        term = self.by_id[code]
        entry = {"id": term.id, "term": term.names[0]}
        if term.pt:
            pt, soc_id, soc = self.preferred[term.pt]
            entry |= {"pt_id": term.pt, "pt": pt, "soc_id": soc_id, "soc": soc}
        return entry

    def about(self) -> DictionaryInfo:
        """What an output records of it."""
        names = sum(len(term.names) for term in self.current)
        terms = len(self.current)
        return {"sha256": self.sha256, "release": self.release, "terms": terms, "names": names}

    def spelling(self, code: str) -> str:
        """The code as this dictionary writes it: `MESH:D003920` and `D003920` are one id.

        So are `7.0` and `7`, unless the dictionary has both.
        """
        forms = code, canonical_label(code)
        for form in (*forms, *(form.rpartition(":")[2] for form in forms)):
            if form in self.by_id or form in self._holders:
                return form
        return next(filter(None, map(self._prefixed.get, forms)), forms[1])

    def meant_by(self, code: str) -> list[Term]:
        """The term with this id, or else those that have it among their other ids."""
        return [self.by_id[code]] if code in self.by_id else self._holders.get(code, [])

    @cached_property
    def _holders(self) -> dict[str, list[Term]]:
        holders: dict[str, list[Term]] = {}
        for term in self.terms:
            for code in term.alt_ids:
                holders.setdefault(code, []).append(term)
        return holders

    @cached_property
    def _prefixed(self) -> dict[str, str]:
        """Empty for a bare id that two prefixes share."""
        full: dict[str, str] = {}
        for code in {*self.by_id, *self._holders}:
            if bare := code.partition(":")[2]:
                full[bare] = "" if bare in full else code
        return full


def data_home() -> Path:
    """Where this user's dictionaries and their indexes are kept."""
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / ".local/share") / "promptopt"


def store_dictionary(dictionary: Dictionary) -> str:
    """Saves it in the user's data folder, and returns the hash that loads it again."""
    path = _path(dictionary.sha256)
    if not path.is_file() or path.read_bytes() != dictionary.text.encode():
        data_home().mkdir(parents=True, exist_ok=True, mode=0o700)
        write_text(path, dictionary.text)
    return dictionary.sha256


def load_dictionary(sha256: str) -> Dictionary:
    return _load(_path(sha256))


def _path(sha256: str) -> Path:
    return data_home() / "dictionaries" / f"{sha256}.json"


@lru_cache(maxsize=2)
def _load(path: Path) -> Dictionary:
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != path.stem:
        raise InputError(
            f"The dictionary {path.stem[:12]} is not on this machine. A frozen file only names it: "
            "give `label` your copy with --terms. In a workspace, put back the dictionary that the "
            "task file names, or run `promptopt train` to move to the one that is there."
        )
    stored = json.loads(content)
    check_format(stored["format"], FORMAT, path)
    terms = list(map(Term._make, stored["terms"]))
    return Dictionary(terms, stored["preferred"], stored["release"], path.stem)
