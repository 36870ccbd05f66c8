"""The checks that cost no model call: contamination, corpus text, private details and size."""

import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files

from promptopt.data.phrase_index import PhraseIndex, fragments
from promptopt.data.rows import Row
from promptopt.data.text import byte_size, digest, phrase_places, words
from promptopt.errors import CheckFailed
from promptopt.gate.contamination import HeldOut, Match, Passage, content_words
from promptopt.gate.private_details import Detail, PrivateDetails
from promptopt.program.items import TEMPLATE
from promptopt.program.references import blank_references, phrase_reference
from promptopt.task.dataset import Dataset
from promptopt.task.pipeline import Pipeline
from promptopt.task.snapshot import Snapshot, splits_path
from promptopt.task.starter import HEADINGS

_COMMENT = re.compile(r"(?:^|\s)#(.*)")
_WITHHELD = "[…]"


class Checks:
    """Keeps dev and test text out of prompts, and any row's content out of Git."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._train = PhraseIndex([*dataset.train, *dataset.near_copies])
        # The product's wording and the labels were not taken from any row, whatever they match.
        own = [*_product_wording(), *dataset.spec.labels, *dataset.spec.build().shown_labels]
        self._own = PhraseIndex([Row(text) for text in own])
        allowed = PhraseIndex([*dataset.train, *self._own.rows])
        self._held_out = [HeldOut(s, dataset.splits[s], allowed) for s in ("dev", "test")]
        held_out = [*dataset.splits["dev"], *dataset.splits["test"]]
        self._private = PrivateDetails(dataset.spec.build(), self._train, held_out, self._own)
        self._matches: dict[str, list[Match]] = {}

    def matches(self, text: str, where: str = "") -> list[Match]:
        if text not in self._matches:
            self._matches[text] = [m for split in self._held_out for m in split.matches(text)]
        return [replace(match, where=where) for match in self._matches[text]]

    def contamination(self, snapshot: Snapshot) -> list[Match]:
        found = [match for where, text in _texts(snapshot) for match in self.matches(text, where)]
        return [*found, *self._withheld_examples(snapshot)]

    def file_matches(self, text: str, name: str) -> list[Match]:
        """Paragraph by paragraph, so that a phrase may wrap and still be given its line."""
        found, line, at = [], 1, 0
        for paragraph in re.finditer(r"\S.*(?:\n[ \t]*\S.*)*", text):
            line, at = line + text.count("\n", at, paragraph.start()), paragraph.start()
            for match in self.matches(paragraph[0]):
                within = paragraph[0].partition(match.phrase)[0].count("\n")
                found.append(replace(match, where=f"{name}:{line + within}"))
        return found

    def is_clean(self, text: str) -> bool:
        """Whether the text may go into a prompt, and so into Git, as it stands."""
        return not (self.matches(text) or any(self._quotes(text)) or self._details(text))

    def taken_from_train(self, text: str) -> str | None:
        """A quotation or private detail that a proposer could have read, so may be told of."""
        return next((phrase for phrase, row in self._taken(text) if self._is_readable(row)), None)

    def holds_held_out(self, text: str) -> bool:
        """Whether any of it is from dev or test, or from a train row that nearly copies them."""
        rows = (row for _, row in self._taken(text))
        return bool(self.matches(text)) or not all(map(self._is_readable, rows))

    def require_uncontaminated(self, snapshot: Snapshot) -> None:
        """The message names the place and never the phrase, since a proposer may read it."""
        if matches := self.contamination(snapshot):
            places = ", ".join(dict.fromkeys(match.where for match in matches))
            raise CheckFailed(
                f"Contamination: {places} holds held-out text. Reword or remove it; "
                f"`promptopt check {snapshot.task}` shows a person the matches."
            )

    def require_clean(self, snapshot: Snapshot, since: Snapshot | None = None) -> None:
        """Everything must pass this before a commit. Text that `since` holds is in Git already."""
        self.require_uncontaminated(snapshot)
        committed = {text for _, text in _texts(since)} if since else set()
        for where, text in (pair for pair in _texts(snapshot) if pair[1] not in committed):
            for start, end, row, reference in self._quotes(text):
                whole = words(text) == words(row.text)
                remedy = f'`row: "{digest(row.text)}"`' if whole else f'"{reference}"'
                raise CheckFailed(
                    f"Corpus text: {where} quotes train ({text[start:end]!r}), and Git may hold "
                    f"terms of up to four words only. Reword it, or refer to it as {remedy}."
                )
            for detail in self._details(text):
                own = self._reference(detail)
                raise CheckFailed(
                    f"Corpus text: {where} holds {text[detail.start : detail.end]!r}, a name, "
                    "number or rare word from one of the rows, which Git must not hold. Remove it"
                    + (f', or refer to it as "{own}".' if own else ".")
                )

    def with_references(self, text: str) -> str:
        """With each quotation or private detail of train replaced by a reference to it."""
        for start, end, _, reference in reversed(list(self._quotes(text))):
            text = text[:start] + reference + text[end:]
        for detail in reversed(self._details(text)):
            if own := self._reference(detail):
                text = text[: detail.start] + own + text[detail.end :]
        return text

    def redact(self, text: str) -> str:
        """The text without anything taken from a row, for a commit message."""
        while matches := self.matches(text):  # Matches may overlap, so one goes at a time.
            text = text.replace(matches[0].phrase, _WITHHELD)
        for start, end, _, _ in reversed(list(self._quotes(text))):
            text = text[:start] + _WITHHELD + text[end:]
        for start, end, _, _ in reversed(self._details(text)):
            text = text[:start] + _WITHHELD + text[end:]
        return "".join(c if c.isprintable() else " " for c in text).strip()

    def _taken(self, text: str) -> Iterator[tuple[str, Row]]:
        yield from ((text[start:end], row) for start, end, row, _ in self._quotes(text))
        yield from ((text[start:end], row) for start, end, row, _ in self._details(text))

    def _is_readable(self, row: Row) -> bool:
        return any(row is own for own in self._dataset.train)

    def _details(self, text: str) -> list[Detail]:
        return self._private.find(blank_references(text))

    def _reference(self, detail: Detail) -> str | None:
        """Only train can be referred to."""
        in_train = any(row is detail.row for row in self._train.rows)
        return phrase_reference(detail.row, *detail.place) if in_train else None

    def _withheld_examples(self, snapshot: Snapshot) -> Iterator[Match]:
        """Examples that refer to a train row which nearly duplicates a dev or test row."""
        dataset = self._dataset
        if not dataset.near_copies:
            return
        pools = dataset.train_pools(dataset.spec)
        for stage in sorted(pools.keys() & snapshot.stages):
            program, pool = snapshot.program(stage), pools[stage]
            for key, (section, _, item) in program.entries.items():
                if item.row and item.row not in pool.by_hash and item.row in pool.referable:
                    row = pool.referable[item.row]
                    split, original = dataset.held_out_copy(row)
                    where = f"item {key} of {program.path(section)}"
                    yield Match(row.text, split, "near", original.where, where)

    def _quotes(self, text: str) -> Iterator[tuple[int, int, Row, str]]:
        """Each stretch longer than a term that a train row holds, with a reference to it."""
        passage, done = Passage(text), 0
        said = passage.words
        for start, stop in fragments(said):
            fragment = said[start:stop]
            if start < done or not self._train.first(fragment) or self._own.first(fragment):
                continue
            while stop < len(said) and self._train.first(said[start : stop + 1]):
                stop += 1
            quoted = said[start:stop]
            if len(quoted) == len(fragment) and not content_words(quoted):
                continue
            row, done = next(self._train.holding(quoted)), stop
            there = next(iter(phrase_places(row.text, " ".join(quoted))), (0, len(row.text)))
            yield *passage.place(start, stop), row, phrase_reference(row, *there)


def size_fault(candidate: Pipeline, current: Pipeline, stage: str) -> str | None:
    """Names a cap that the candidate grows past. Shrinking an oversized prompt is allowed."""
    before, after = _sizes(current, stage), _sizes(candidate, stage)
    for name, cap in current.spec.limits:
        if after[name] > max(cap, before[name]):
            return f"it would pass the limit of {cap} {name.replace('_', ' ')}"
    embeds, embedded = (each.prompt(stage).needs_all_of_train for each in (candidate, current))
    if embeds and not embedded and not current.spec.limits.nearest:
        return "it would put all of train in a frozen file, which `limits: {nearest: 0}` forbids"
    return None


def passed_limits(pipeline: Pipeline, stage: str) -> list[tuple[str, int]]:
    sizes = _sizes(pipeline, stage)
    return [(name, cap) for name, cap in pipeline.spec.limits if sizes[name] > cap]


def _sizes(pipeline: Pipeline, name: str) -> dict[str, int]:
    stage = pipeline.prompt(name)
    program, rows = stage.prompt.program, stage.train_pool.rows
    # What is retrieved is measured, since long rows are retrieved more often than short ones.
    asked = stage.requests(rows[:: len(rows) // 16 + 1], on_train=True) if program.nearest else []
    retrieved = sum(byte_size(turn.content) for request in asked for turn in request.turns[:-1])
    size = sum(byte_size(turn.content) for turn in stage.prefix) + retrieved / max(len(asked), 1)
    return {
        "prompt_tokens": round(size / 4),
        "rules": len(program.section("rules")),
        "examples": len(stage.prompt.examples),
        "nearest": program.nearest,
    }


def _texts(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """All the free text in a snapshot, with where it stands."""
    for stage in snapshot.stages:
        program = snapshot.program(stage)
        yield f"{program.folder}/{TEMPLATE}", program.files.get(TEMPLATE, "")
        for key, (section, group, item) in program.entries.items():
            where = f"item {key} of {program.path(section)}"
            # An answer's quotes stand in its text, unless that text is a reference.
            quotes = [quote for quote in _strings(item.answer) if quote not in (item.text or "")]
            yield from ((where, text) for text in (item.text, group, key, *quotes) if text)
    for path, text in snapshot.files.items():
        if path != splits_path(snapshot.task) and not path.endswith(TEMPLATE):
            yield f"a comment in {path}", " ".join(_COMMENT.findall(text))


def _strings(answer: object) -> Iterator[str]:
    if isinstance(answer, str):
        yield answer
    elif isinstance(answer, dict | list):
        for part in answer.values() if isinstance(answer, dict) else answer:
            yield from _strings(part)


def _product_wording() -> Iterator[str]:
    yield from HEADINGS.values()
    for package, folder in (("promptopt.kinds", "starters"), ("promptopt.task", "recipes")):
        yield from (
            file.read_text(encoding="utf-8") for file in (files(package) / folder).iterdir()
        )
