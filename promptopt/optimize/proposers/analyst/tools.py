"""The agent's tools. They read train and score drafts, and they change no file."""

from collections.abc import Mapping
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.kinds.base import Unusable, closed_object
from promptopt.optimize.error_report import ErrorReport, room_for
from promptopt.optimize.proposers.analyst.briefing import say, view_of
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

ERRORS_A_PAGE, MATCHES_A_PAGE, GOLD_A_PAGE = 24, 8, 60
NAMED_ROWS = 8
DRAFTS, DRAFT_ROWS = 2, 64
"""How many drafts a round may try, and on how many rows each."""


def call_schema(edits: Schema) -> Schema:
    page = {"type": "integer"}
    tools = {
        "errors": {"category": TEXT, "label": TEXT, "page": page},
        "browse": {"label": TEXT, "page": page},
        "search": {"phrase": TEXT, "page": page},
        "read": {"rows": list_of(TEXT, NAMED_ROWS)},
        "draft": {"edits": edits},
    }
    return {"anyOf": [closed_object({"tool": choice([name]), **t}) for name, t in tools.items()]}


class Tools:
    """Answers one round's calls, and notes each train row that it shows."""

    def __init__(self, report: ErrorReport, context: ProposerContext) -> None:
        self._context, self._stage = context, report.stage
        self.view = view_of(report)
        self.drafts_left = DRAFTS
        self._wrong = {digest(case.row.text): case for case in report.cases}

    async def call(self, said: Any) -> str:
        """A call that cannot be made gets its cause as its result."""
        try:
            if not isinstance(said, dict):
                raise Unusable("a call must be an object")
            return await self._call(said)
        except (Unusable, InputError) as error:
            return say("failed", cause=str(error))

    async def _call(self, said: Mapping[str, Any]) -> str:
        page, label, train = (
            _field(said, "page", 1) or 1,
            _field(said, "label", ""),
            self.view.train,
        )
        match said.get("tool"):
            case "errors":
                category = _field(said, "category", "")
                return self._show("errors", self.view.errors(category, label, page, ERRORS_A_PAGE))
            case "browse":
                return self._show("browse", train.browse(label, page, GOLD_A_PAGE))
            case "search":
                phrase = _field(said, "phrase", "")[:200]
                return self._show("search", train.search(phrase, page, MATCHES_A_PAGE))
            case "read":
                rows = self._rows(said)
                shown = [self._as_now(row, room_for(len(rows))) for row in rows]
                return self._show("cases", {"errors": shown})
            case "draft":
                return await self._draft(said)
        raise Unusable("the tools are errors, browse, search, read and draft")

    def _show(self, block: str, found: Mapping[str, Any]) -> str:
        rows = found.get("errors") or found.get("matches") or ()
        self._context.notebook.note_reading(row["row"] for row in rows)
        return say(block, **found)

    async def _draft(self, said: Mapping[str, Any]) -> str:
        edits = read_edits(said.get("edits"), self._stage)
        if cause := fault(edits, self._context):
            raise Unusable(cause)
        if not self.drafts_left:
            raise Unusable("this round's drafts are used up")
        self.drafts_left -= 1
        return say("draft", gain=await self._context.try_draft(edits))

    def _rows(self, said: Mapping[str, Any]) -> list[Row]:
        keys = [*dict.fromkeys(map(str, _field(said, "rows", list[str]())))][:NAMED_ROWS]
        known = self._stage.train_pool.by_hash
        if unknown := [key[:40] for key in keys if key not in known]:
            raise Unusable(f"no training text has the id {unknown[0]!r}")
        if not keys:
            raise Unusable('name at least one text in "rows"')
        return [known[key] for key in keys]

    def _as_now(self, row: Row, size: int) -> dict[str, Any]:
        if case := self._wrong.get(digest(row.text)):
            return self.view.shown(case, size)
        return shown_row(self._stage.kind, row, size=size)


def _field(said: Mapping[str, Any], name: str, default: Any) -> Any:
    value = said.get(name)
    if value is not None and not isinstance(value, type(default)):
        raise Unusable(f'"{name}" has the wrong type')
    return default if value is None else value
