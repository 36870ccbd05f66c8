"""Train rows in other languages. A translation keeps its origin's label, group and place."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz.fuzz import ratio

from promptopt.data.rows import Row
from promptopt.data.text import byte_size, words
from promptopt.errors import InputError
from promptopt.models import Model
from promptopt.stages.languages import language_column, script_of, without_region
from promptopt.training.context import TrainingContext
from promptopt.training.synthetic.generate import wording, write
from promptopt.training.synthetic.provenance import TRANSLATED_FROM, by_language, language, marked

SAME = 90
"""From this similarity to its origin, out of 100, a text counts as untranslated."""
KNOWN = 0.8
"""A text is in a language if train has this share of its words there. Related ones share fewer."""
USUAL = 0.05
"""A script belongs to a language if this share of its train rows is mostly written in it."""


async def translations(
    job: TrainingContext, translator: str, languages: Sequence[str]
) -> tuple[list[Row], Counter[str]]:
    """The usable translations, and how many others there were for each reason."""
    if not (kind := job.pipeline.kind).choices:
        raise InputError(f"Only a class survives translation, and this is a {kind.name} task.")
    train = [row for row in job.dataset.train if row.text.strip()]
    known = by_language(train)
    if not (languages := languages or [name for name in known if name and len(known) > 1]):
        raise InputError("Train has no second language. Name one with --translate-into.")
    model, made, left_out = job.context.models.get(translator), [], Counter[str]()
    for target in dict.fromkeys(map(str.casefold, languages)):
        rows = [row for row in train if language(row) != without_region(target)]
        job.on_status(f"translating {len(rows):,} rows into {target}")
        check = LanguageCheck(train, target)
        for row, text in zip(rows, await translate(model, rows, target), strict=True):
            if fault := check.fault(row.text, text):
                left_out[fault] += 1
            else:
                made.append(marked(_translated(row, text, target), translator))
    return made, left_out


async def translate(model: Model, rows: Sequence[Row], target: str) -> list[str]:
    system = wording("translator", "system", language=target)
    questions = ((row.text, 64 + byte_size(row.text)) for row in rows)
    return await write(model, "translator", system, "translation", questions)


def _translated(row: Row, text: str, target: str) -> Row:
    columns = {language_column([row]) or "language": target, TRANSLATED_FROM: language(row)}
    return replace(row, text=text, given_tokens=None, columns={**row.columns, **columns})


class LanguageCheck:
    """Tells by train's own rows whether a text can be in the target language."""

    def __init__(self, train: Sequence[Row], target: str) -> None:
        known, target = by_language(train), without_region(target)
        self._scripts = _scripts(known.get(target, []))
        self._others = {
            name: {word for row in rows for word in words(row.text)}
            for name, rows in known.items()
            if name
        }
        self._own = self._others.pop(target, set())

    def fault(self, origin: str, text: str) -> str | None:
        if not (said := words(text)):
            return "empty or failed"
        if ratio(" ".join(words(origin)), " ".join(said)) >= SAME:
            return "untranslated"
        if self._scripts and script_of(Row(text)) not in self._scripts:
            return "in the wrong script"
        vocabularies = self._own, set(words(origin)), *self._others.values()
        own, *others = (sum(word in known for word in said) / len(said) for known in vocabularies)
        return "in the wrong language" if own < max(others) >= KNOWN else None


def _scripts(rows: Sequence[Row]) -> set[str]:
    counts = Counter(map(script_of, rows))
    return {script for script, count in counts.items() if count >= USUAL * len(rows)}
