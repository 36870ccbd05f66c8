"""Train rows in other languages. A translation keeps its origin's label, group and place."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz.fuzz import ratio

from promptopt.data.rows import Row
from promptopt.data.text import byte_size, words
from promptopt.errors import InputError
from promptopt.stages.languages import language_column
from promptopt.training.job import Job
from promptopt.training.made import TRANSLATED_FROM, by_language, language, marked
from promptopt.training.writing import wording, write

SAME = 90
"""From this likeness to its origin, out of 100, a text counts as untranslated."""
USUAL = 0.05
"""A script belongs to a language if this share of its train rows is mostly written in it."""


async def translations(
    job: Job, translator: str, languages: Sequence[str]
) -> tuple[list[Row], Counter[str]]:
    """The usable translations, and how many others there were for each reason."""
    if not (kind := job.pipeline.kind).choices:
        raise InputError(f"Only a class survives translation, and this is a {kind.name} task.")
    train = [row for row in job.dataset.train if row.text.strip()]
    known = by_language(train)
    if not (languages := languages or [name for name in known if name and len(known) > 1]):
        raise InputError("Train has no second language. Name one with --translate-into.")
    model, made, left_out = job.asking.models.get(translator), [], Counter[str]()
    for target in dict.fromkeys(map(str.casefold, languages)):
        rows = [row for row in train if language(row) != target]
        job.say(f"translating {len(rows):,} rows into {target}")
        system = wording("translator", "system", language=target)
        questions = ((row.text, 64 + byte_size(row.text)) for row in rows)
        texts = await write(model, "translator", system, "translation", questions)
        scripts = _scripts(known.get(target, []))
        for row, text in zip(rows, texts, strict=True):
            if fault := _fault(row.text, text, scripts):
                left_out[fault] += 1
            else:
                made.append(marked(_translated(row, text, target), translator))
    return made, left_out


def _translated(row: Row, text: str, target: str) -> Row:
    columns = {language_column([row]) or "language": target, TRANSLATED_FROM: language(row)}
    return replace(row, text=text, given_tokens=None, columns={**row.columns, **columns})


def _fault(origin: str, text: str, scripts: set[str]) -> str | None:
    if not words(text):
        return "empty or failed"
    if ratio(" ".join(words(origin)), " ".join(words(text))) >= SAME:
        return "untranslated"
    return "in the wrong script" if scripts and _script(text) not in scripts else None


def _scripts(rows: Sequence[Row]) -> set[str]:
    counts = Counter(_script(row.text) for row in rows)
    return {script for script, count in counts.items() if count >= USUAL * len(rows)}


def _script(text: str) -> str:
    """That of most of its letters: the first word of their Unicode names, such as LATIN."""
    names = Counter(unicodedata.name(c, "").partition(" ")[0] for c in text if c.isalpha())
    script = max(names, key=names.__getitem__, default="")
    return "CJK" if script.startswith(("HIRAGANA", "KATAKANA")) else script
