"""The agent's tools. They read train and label drafts, and they change nothing."""

from collections.abc import Mapping, Sequence
from heapq import nlargest
from random import Random
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.text import digest, words
from promptopt.errors import InputError
from promptopt.gate.contamination import content_words
from promptopt.kinds.base import Unusable, closed_object
from promptopt.optimize.error_report import Case, room_for
from promptopt.optimize.proposers.analyst.briefing import evidence_of, say
from promptopt.optimize.proposers.analyst.suggestions import (
    TEXT,
    Schema,
    choice,
    list_of,
    read_edits,
)
from promptopt.optimize.proposers.analyst.validation import fault
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.train_views import shown_row
from promptopt.program.edits import Add, Edit, Replace
from promptopt.task.sampling import balanced

ERRORS_A_PAGE, MATCHES_A_PAGE = 16, 8
DRAFT_ROWS = 32
"""Rows that the labeller may label for all of a round's drafts."""
NAMED_ROWS, GUARD_ROWS = 8, 4
"""In one call: the rows that the agent names, and rows now right that a draft might break."""


def call_schema(edits: Schema) -> Schema:
    page, rows = {"type": "integer"}, list_of(TEXT, NAMED_ROWS)
    tools = {
        "errors": {"category": TEXT, "label": TEXT, "page": page},
        "search": {"phrase": TEXT, "page": page},
        "read": {"rows": rows},
        "draft": {"edits": edits, "rows": rows},
    }
    return {"anyOf": [closed_object({"tool": choice([name]), **t}) for name, t in tools.items()]}


class Tools:
    def __init__(self, desk: ProposerContext) -> None:
        self._desk, self._stage = desk, desk.report.stage
        self.evidence = evidence_of(desk.report, desk.terms.corpus)
        self.rows_left = DRAFT_ROWS
        self._wrong = {digest(case.row.text): case for case in desk.report.cases}
        rows = desk.report.evaluation.rows
        self._right = {key: row for row in rows if (key := digest(row.text)) not in self._wrong}

    async def call(self, said: Any) -> str:
        """A call that cannot be made gets its cause as its result."""
        try:
            if not isinstance(said, dict):
                raise Unusable("a call must be an object")
            return await self._call(said)
        except (Unusable, InputError) as error:
            return say("failed", cause=str(error))

    async def _call(self, said: Mapping[str, Any]) -> str:
        page = _field(said, "page", 1) or 1
        match said.get("tool"):
            case "errors":
                wanted = _field(said, "category", ""), _field(said, "label", "")
                return say("errors", **self.evidence.errors(*wanted, page, ERRORS_A_PAGE))
            case "search":
                phrase = _field(said, "phrase", "")[:200]
                return say("search", **self.evidence.train.search(phrase, page, MATCHES_A_PAGE))
            case "read":
                rows = self._rows(said)
                return say("cases", errors=[self._as_now(r, room_for(len(rows))) for r in rows])
            case "draft":
                return await self._draft(said)
        raise Unusable("the tools are errors, search, read and draft")

    async def _draft(self, said: Mapping[str, Any]) -> str:
        edits, named = read_edits(said.get("edits"), self._stage), self._rows(said)
        if cause := fault(edits, self._desk):
            raise Unusable(cause)
        if not (rows := [*named, *self._guards(named, edits)][: self.rows_left]):
            raise Unusable("this round's draft rows are used up")
        cases = await self._desk.draft(edits, rows)
        self.rows_left -= len(rows)
        outcomes: dict[str, list[str]] = {}
        for case in cases:
            outcomes.setdefault(self._outcome(case), []).append(digest(case.row.text))
        wrong = [self.evidence.shown(case) for case in cases if case.mistakes]
        return say("draft", outcomes=outcomes, errors=wrong, skipped=len(rows) - len(cases))

    def _rows(self, said: Mapping[str, Any]) -> list[Row]:
        keys = [*dict.fromkeys(map(str, _field(said, "rows", list[str]())))][:NAMED_ROWS]
        known = self._stage.train_pool.by_hash
        if unknown := [key[:40] for key in keys if key not in known]:
            raise Unusable(f"no training text has the id {unknown[0]!r}")
        if not keys:
            raise Unusable('name at least one text in "rows"')
        return [known[key] for key in keys]

    def _guards(self, named: Sequence[Row], edits: Sequence[Edit]) -> list[Row]:
        """Half share the most words with the edits. The rest are even over the labels."""
        rows = [row for row in self._right.values() if all(row.text != n.text for n in named)]
        stratum, dice = self._stage.kind.stratum, Random(self.rows_left)
        rows = balanced(rows, lambda row: stratum(row.gold or ()), dice)
        texts = (edit.item.text or "" for edit in edits if isinstance(edit, Add | Replace))
        said = set(content_words(words(" ".join(texts))))
        akin = nlargest(GUARD_ROWS // 2, rows, key=lambda r: len(said.intersection(words(r.text))))
        return [*akin, *(row for row in rows if row not in akin)][:GUARD_ROWS]

    def _as_now(self, row: Row, size: int) -> dict[str, Any]:
        if case := self._wrong.get(digest(row.text)):
            return self.evidence.shown(case, size)
        return shown_row(self._stage.kind, row, size=size)

    def _outcome(self, case: Case) -> str:
        key, now = digest(case.row.text), len(case.mistakes)
        if key in self._right:
            return "broken" if now else "still right"
        if key not in self._wrong:
            return "wrong, not tried before" if now else "right, not tried before"
        before = len(self._wrong[key].mistakes)
        if now in (0, before):
            return "still wrong" if now else "fixed"
        return "better" if now < before else "worse"


def _field(said: Mapping[str, Any], name: str, default: Any) -> Any:
    value = said.get(name)
    if value is not None and not isinstance(value, type(default)):
        raise Unusable(f'"{name}" has the wrong type')
    return default if value is None else value
