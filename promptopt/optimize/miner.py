"""Proposes edits from train errors and train statistics alone, with no model."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from promptopt.data.corpus import Corpus, is_term
from promptopt.data.rows import Row
from promptopt.data.text import digest, words
from promptopt.optimize.error_report import ErrorReport
from promptopt.optimize.run import Trial, new_item
from promptopt.program.edits import Add, Edit, Replace
from promptopt.program.render import product_template, render_block
from promptopt.stages.prompt import PromptStage
from promptopt.task.terms import Terms

NEAREST = 6
EXAMPLES = 4
TERMS = 8
LONGEST_EXAMPLE = 600


class Miner:
    def __init__(self, stage: PromptStage) -> None:
        self._kind, self._lessons = stage.kind, stage.lessons

    @cached_property
    def terms(self) -> Terms:
        return Terms(self._kind, self._lessons.rows)

    def propose(self, report: ErrorReport) -> list[Trial]:
        """At most one proposal for each strategy, the likeliest to help first."""
        if not report.cases:
            return []
        found = (
            *self._retrieval(report),
            *self._examples(report),
            *self._missed_terms(report),
            *self._skips(report),
            *self._boundaries(report),
        )
        return [trial for trial in found if trial.edits]

    def _retrieval(self, report: ErrorReport) -> Iterator[Trial]:
        program = report.stage.prompt.program
        items = [entry.item for entry in program.section("examples") if entry.item.nearest]
        count = program.nearest + NEAREST
        reason = f"Show the {count} train rows most like each text"
        if not items:
            item = new_item("nearest", nearest=NEAREST)
            yield _trial(
                "retrieval", reason, [Add(section="examples", group="retrieved", item=item)]
            )
        elif not items[0].locked:
            more = items[0].model_copy(update={"nearest": (items[0].nearest or 0) + NEAREST})
            yield _trial("more retrieval", reason, [Replace(item=more)])

    def _examples(self, report: ErrorReport) -> Iterator[Trial]:
        cases = [case for case in report.cases if len(case.row.text) <= LONGEST_EXAMPLE]
        categories = {digest(case.row.text): case.mistakes[0].category for case in cases[:EXAMPLES]}
        edits: list[Edit] = [
            Add(section="examples", group=category, item=new_item("row", row=key))
            for key, category in categories.items()
        ]
        yield _trial("examples", f"Add {len(edits)} train rows that the model got wrong", edits)

    def _missed_terms(self, report: ErrorReport) -> Iterator[Trial]:
        known = Corpus([Row(report.stage.prompt.system)])
        missed: dict[str, dict[str, int]] = {}
        for row, _, mistakes in report.cases:
            wanted = {(m.gold_phrase, m.gold_label) for m in mistakes if m.category != "boundary"}
            for phrase, label in self._kind.mentions(row):
                if wanted.isdisjoint({(phrase, label), ("", label)}) or known.first(words(phrase)):
                    continue
                if self.terms.signals(phrase, label):
                    missed.setdefault(label, {})[phrase.lower()] = self.terms.usage(
                        phrase, label
                    ).labelled
        edits: list[Edit] = []
        for label, support in missed.items():
            # A phrase that train labels just once says little about the next text.
            if terms := [term for term, times in Counter(support).most_common(TERMS) if times > 1]:
                item = new_item("terms", text=_say("terms", terms=terms))
                edits.append(Add(section="ontology", group=label, item=item))
        yield _trial("missed terms", "Name terms that the model missed on train", edits)

    def _skips(self, report: ErrorReport) -> Iterator[Trial]:
        seen: dict[str, int] = {}
        for mistake in report.mistakes:
            if mistake.category == "false_positive" and is_term(phrase := mistake.predicted_phrase):
                labelled, rows = self.terms.usage(phrase, mistake.predicted_label)
                if rows > 1 and labelled <= rows // 5:
                    seen[phrase.lower()] = rows
        if terms := [term for term, _ in Counter(seen).most_common(TERMS)]:
            yield _rule(
                "skips", "Skip phrases that train leaves unmarked", _say("skips", terms=terms)
            )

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
            yield _rule("boundaries", "Correct the model's habits at span edges", text)


def _say(block: str, **values: Any) -> str:
    template = product_template("promptopt.optimize", "prompts/miner.jinja")
    return " ".join(render_block(template, block, **values).split())


def _rule(group: str, reason: str, text: str) -> Trial:
    return _trial(
        group, reason, [Add(section="rules", group=group, item=new_item("rule", text=text))]
    )


def _trial(strategy: str, reason: str, edits: list[Edit]) -> Trial:
    return Trial(proposer="miner", strategy=strategy, reason=reason, edits=edits)
