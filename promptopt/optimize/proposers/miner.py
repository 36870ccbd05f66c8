"""Proposes edits from train errors and train statistics alone, with no model."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

from promptopt.data.phrase_index import PhraseIndex, is_term
from promptopt.data.rows import Row
from promptopt.data.text import digest, words
from promptopt.kinds.cue_phrases import CuePhrases
from promptopt.optimize.error_report import ErrorReport
from promptopt.optimize.record import Trial, new_item
from promptopt.program.edits import Add, Edit, Replace
from promptopt.program.render import product_template, render_block
from promptopt.stages.prompt.stage import PromptStage

NEAREST = 6
PAIRS = 3
TERMS = 8
LONGEST_EXAMPLE = 600


class Miner:
    def __init__(
        self, stage: PromptStage, most_nearest: int, is_clean: Callable[[str], bool]
    ) -> None:
        self._most_nearest, self._is_clean = most_nearest, is_clean
        self._kind, self._lessons = stage.kind, stage.train_pool
        self._support = cache(self._count_support)  # The commonest words cost most, and recur.

    @cached_property
    def terms(self) -> CuePhrases:
        return CuePhrases(self._kind, self._lessons.rows)

    def propose(self, report: ErrorReport) -> list[Trial]:
        """At most one proposal for each strategy, the likeliest to help first."""
        if not report.cases:
            return []
        found = (
            *self._retrieval(report.stage),
            *self._examples(report),
            *self._missed_terms(report),
            *self._skips(report),
            *self._boundaries(report),
        )
        return [trial for trial in found if trial.edits]

    def opening(self, stage: PromptStage) -> Trial | None:
        """Retrieval needs no error report and gains most, so it is tried before any is paid for."""
        return None if stage.prompt.program.nearest else next(self._retrieval(stage), None)

    def _retrieval(self, stage: PromptStage) -> Iterator[Trial]:
        program = stage.prompt.program
        items = [entry.item for entry in program.section("examples") if entry.item.nearest]
        count = min(program.nearest + NEAREST, self._most_nearest)
        reason = f"Show the {count} train rows most like each text"
        if count <= program.nearest:
            return
        if not items:
            item = new_item("nearest", nearest=count)
            yield _trial(
                "retrieval", reason, [Add(section="examples", group="retrieved", item=item)]
            )
        elif not items[0].locked:
            more = items[0].model_copy(
                update={"nearest": (items[0].nearest or 0) + count - program.nearest}
            )
            yield _trial("more retrieval", reason, [Replace(item=more)])

    def _examples(self, report: ErrorReport) -> Iterator[Trial]:
        """Rows with the commonest errors, each beside a like row that is labelled otherwise.

        Examples that all lean one way teach a model that lean, and not where the line runs.
        """
        tally = Counter(mistake.category for mistake in report.mistakes)
        for category, _ in tally.most_common(2):
            cases = [c for c in report.cases if any(m.category == category for m in c.mistakes)]
            # A row with nothing else wrong teaches this lesson most plainly.
            cases.sort(key=lambda case: any(m.category != category for m in case.mistakes))
            rows = [case.row for case in cases if len(case.row.text) <= LONGEST_EXAMPLE][:PAIRS]
            items = (new_item("row", row=digest(row.text)) for row in self._contrasted(rows))
            shown = {entry.item.row for entry in report.stage.prompt.program.section("examples")}
            edits: list[Edit] = [
                Add(section="examples", group=category, item=item)
                for item in dict.fromkeys(items)
                if item.row not in shown
            ]
            name = category.replace("_", " ")
            reason = f"Add contrasting examples from train against {name} errors"
            yield _trial(f"{name} examples", reason, edits, _targets(report, category))

    def _contrasted(self, rows: Sequence[Row]) -> Iterator[Row]:
        stratum = self._kind.stratum
        for row, near in zip(rows, self._lessons.nearest(rows, 20, leave_out=True), strict=True):
            others = [n for n in near if stratum(n.gold or ()) != stratum(row.gold or ())]
            yield from [n for n in others if len(n.text) <= LONGEST_EXAMPLE][-1:]
            yield row

    def _missed_terms(self, report: ErrorReport) -> Iterator[Trial]:
        known = PhraseIndex([Row(report.stage.prompt.system)])
        missed: dict[str, dict[str, int]] = {}
        for row, _, mistakes in report.cases:
            wanted = {(m.gold_phrase, m.gold_label) for m in mistakes if m.category != "boundary"}
            for phrase, label in self._kind.mentions(row):
                if wanted.isdisjoint({(phrase, label), ("", label)}) or known.first(words(phrase)):
                    continue
                if times := self._support(phrase, label):
                    missed.setdefault(label, {})[phrase.lower()] = times
        edits: list[Edit] = []
        for label, support in missed.items():
            # A phrase that train labels just once says little about the next text.
            terms = (term for term, times in Counter(support).most_common(TERMS) if times > 1)
            if text := self._listing("terms", terms):
                item = new_item("terms", text=text)
                edits.append(Add(section="ontology", group=label, item=item))
        yield _trial(
            "missed terms",
            "Name terms that the model missed on train",
            edits,
            _targets(report, "false_negative", "type", "confusion"),
        )

    def _count_support(self, phrase: str, label: str) -> int:
        return self.terms.usage(phrase, label).labelled if self.terms.signals(phrase, label) else 0

    def _skips(self, report: ErrorReport) -> Iterator[Trial]:
        seen: dict[str, int] = {}
        for mistake in report.mistakes:
            if mistake.category == "false_positive" and is_term(phrase := mistake.predicted_phrase):
                labelled, rows = self.terms.usage(phrase, mistake.predicted_label)
                if rows > 1 and labelled <= rows // 5:
                    seen[phrase.lower()] = rows
        if text := self._listing("skips", (term for term, _ in Counter(seen).most_common(TERMS))):
            yield _rule(
                "skips",
                "Skip phrases that train leaves unmarked",
                text,
                _targets(report, "false_positive"),
            )

    def _listing(self, block: str, terms: Iterable[str]) -> str:
        """Terms side by side can match a row by chance, which would have the whole edit refused."""
        kept = list(terms)
        while kept and not self._is_clean(_say(block, terms=kept)):
            kept.pop()
        return _say(block, terms=kept) if kept else ""

    def _boundaries(self, report: ErrorReport) -> Iterator[Trial]:
        """Words that the model habitually takes in, or leaves off, at a span's edges."""
        extra, lacking = Counter[str](), Counter[str]()
        longer = shorter = 0
        for mistake in (m for m in report.mistakes if m.category == "boundary"):
            gold, given = words(mistake.gold_phrase), words(mistake.predicted_phrase)
            extra.update(word for word in given[:1] + given[1:][-1:] if word not in gold)
            lacking.update(word for word in gold[:1] + gold[1:][-1:] if word not in given)
            longer, shorter = longer + (len(given) > len(gold)), shorter + (len(given) < len(gold))
        text = _say(
            "boundaries",
            drop=[word for word, _ in (extra - lacking).most_common(TERMS) if extra[word] > 1],
            keep=[word for word, _ in (lacking - extra).most_common(TERMS) if lacking[word] > 1],
            too_long=longer >= max(3, 2 * shorter),
            too_short=shorter >= max(3, 2 * longer),
        )
        if text:
            yield _rule(
                "boundaries",
                "Correct the model's habits at span edges",
                text,
                _targets(report, "boundary"),
            )


def _say(block: str, **values: Any) -> str:
    template = product_template("promptopt.optimize.proposers", "miner.jinja")
    return " ".join(render_block(template, block, **values).split())


def _targets(report: ErrorReport, *categories: str) -> list[str]:
    cases = (case for case in report.cases if any(m.category in categories for m in case.mistakes))
    return [digest(case.row.text) for case in cases]


def _rule(group: str, reason: str, text: str, targets: Sequence[str]) -> Trial:
    edit = Add(section="rules", group=group, item=new_item("rule", text=text))
    return _trial(group, reason, [edit], targets)


def _trial(strategy: str, reason: str, edits: list[Edit], targets: Sequence[str] = ()) -> Trial:
    return Trial(
        proposer="miner", strategy=strategy, reason=reason, edits=edits, targets=[*targets]
    )
