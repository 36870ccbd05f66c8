"""The analyst for small models. Given a briefing, they write about editing, not about the task.

So each request asks one plain question about the texts and never mentions a prompt. The model
names what some mistakes share, or rewords a text; the edit is built around its answer.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from promptopt.data.phrase_index import is_term
from promptopt.data.text import digest, words
from promptopt.gate.contamination import content_words
from promptopt.kinds.base import Mistake, Unusable, closed_object
from promptopt.kinds.cue_phrases import CuePhrases
from promptopt.models import Message, Model, Request
from promptopt.optimize.error_report import Case, ErrorReport, excerpt
from promptopt.optimize.proposers.analyst import suggestions
from promptopt.optimize.proposers.analyst.validation import fault
from promptopt.optimize.proposers.base import ProposerContext
from promptopt.optimize.record import Trial
from promptopt.program.render import product_template, render_block

QUESTIONS = 7
"""More than the proposals of a round, since some answers are of no use."""
SHOWN = 6
"""Mistakes in one question."""
LONGEST_TEXT = 240
THEME_WORDS = 8


class Question(NamedTuple):
    request: Request
    edit: Callable[[str, CuePhrases], dict[str, Any]]
    """From the answer to an edit, as a larger model would have written it."""


async def propose(model: Model, desk: ProposerContext) -> list[Trial] | None:
    questions = _questions(desk.report)
    answers = await model.ask_all(question.request for question in questions)
    trials = []
    for question, answer in zip(questions, answers, strict=True):
        with suppress(Unusable):
            said = suggestions.said_in(answer)
            text = next(iter(said.values()), None) if isinstance(said, dict) else None
            if not isinstance(text, str):
                raise Unusable("the answer holds no text")
            edit = question.edit(text.strip(), desk.terms)
            trial = suggestions.read_trial(edit, [edit], desk.report.stage)
            trials += [] if fault(trial.edits, desk) else [trial]
    return trials[: suggestions.EDITS]


def typical(report: ErrorReport) -> list[Request]:
    """From the rows alone, since a run is estimated before its errors are known."""
    cases = report.cases[:QUESTIONS]
    return [_example(case, report).request for case in cases]


def _questions(report: ErrorReport) -> list[Question]:
    both = chain.from_iterable(zip_longest(_examples(report), islice(_rules(report), 2)))
    return list(islice(filter(None, both), QUESTIONS))


def _rules(report: ErrorReport) -> Iterator[Question]:
    """A boundary is left to the miner, which counts the words at the edges."""
    told = (m for m in report.mistakes if m.category not in ("boundary", "unusable"))
    for pattern, _ in Counter(mistake[:3] for mistake in told).most_common():
        found = {
            m.gold_phrase or m.predicted_phrase or excerpt(case.row.text)[:LONGEST_TEXT]: (case, m)
            for case in report.cases
            for m in case.mistakes
            if m[:3] == pattern
        }
        if len(found) > 1:
            yield _rule(dict(islice(found.items(), SHOWN)))


def _rule(found: dict[str, tuple[Case, Mistake]]) -> Question:
    mistake = next(iter(found.values()))[1]
    phrases = bool(mistake.gold_phrase or mistake.predicted_phrase)

    def edit(theme: str, train: CuePhrases) -> dict[str, Any]:
        if not content_words(words(theme)) or len(theme.split()) > THEME_WORDS:
            raise Unusable("not a theme")
        terms = [shown for shown in found if phrases and _is_typical(shown, mistake, train)][:2]
        text = _say("rule", theme=theme.rstrip("."), terms=terms, phrases=phrases, mistake=mistake)
        return {
            "action": "add_rule",
            "reason": _say("rule_reason", theme=theme.rstrip("."), mistake=mistake),
            "targets": [digest(case.row.text) for case, _ in found.values()],
            "group": "decisions" if mistake.gold_label else "skips",
            "text": " ".join(text.split()),
        }

    return Question(_request("theme", 80, 0.0, _say("theme", texts=found)), edit)


def _is_typical(phrase: str, mistake: Mistake, train: CuePhrases) -> bool:
    """Whether the phrase recurs in train, and is labelled there as the rule would have it."""
    labelled, rows = train.usage(phrase, mistake.gold_label or mistake.predicted_label)
    agrees = train.signals(phrase, mistake.gold_label) if mistake.gold_label else not labelled
    return is_term(phrase) and rows > 1 and agrees


def _examples(report: ErrorReport) -> Iterator[Question]:
    """Not of a row whose gold quotes more than a term, since the example would quote it too."""
    for case in report.cases:
        short = all(is_term(phrase) for phrase, _ in report.stage.kind.mentions(case.row))
        if short and len(case.row.text) <= LONGEST_TEXT and case.prediction.value is not None:
            yield _example(case, report)


def _example(case: Case, report: ErrorReport) -> Question:
    """The text is reworded and keeps its gold, since a small model would mislabel its own."""
    kind, row = report.stage.kind, case.row
    keep = [phrase for phrase, _ in kind.mentions(row) if phrase in row.text]
    answer = kind.example(row, row.gold or ())

    def edit(text: str, _: CuePhrases) -> dict[str, Any]:
        return {
            "action": "add_example",
            "reason": _say("example_reason", mistake=case.mistakes[0]),
            "targets": [digest(row.text)],
            "category": "boundaries" if case.mistakes[0].category == "boundary" else "decisions",
            "text": text,
            "answer": answer,
        }

    question = _say("reworded", text=row.text, keep=keep[:4])
    return Question(_request("reworded", 2 * LONGEST_TEXT, 0.7, question), edit)


def _request(name: str, characters: int, temperature: float, question: str) -> Request:
    """The block NAME_lesson holds the system message and some worked turns, a paragraph each."""
    system, *worked = _say(f"{name}_lesson").split("\n\n")
    turns = (Message("assistant" if at % 2 else "user", text) for at, text in enumerate(worked))
    return Request(
        (Message("system", system), *turns),
        (Message("user", question),),
        schema=closed_object({name: suggestions.text_of(characters)}),
        max_tokens=characters // 2,
        temperature=temperature,
        stage="analyst",
    )


def _say(block: str, **values: Any) -> str:
    template = product_template("promptopt.optimize.proposers.analyst", "small_analyst.jinja")
    return render_block(template, block, **values).strip()
