"""Model-made rows: how they are marked, and which of them a mix of languages takes."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import median_low

from promptopt.data.rows import Row
from promptopt.stages.languages import language_column, language_of, without_region
from promptopt.stages.prompt.lora import Mix

MADE_BY = "model-made by"
"""The column that names the translator, or the labelled file."""
TRANSLATED_FROM = "translated from"


def marked(row: Row, maker: str) -> Row:
    return replace(row, columns={**row.columns, MADE_BY: maker})


def language(row: Row) -> str:
    """`en-GB` is `en`. Rows from different files may name the column differently."""
    return without_region(language_of(row, language_column([row])))


def by_language(rows: Sequence[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(language(row), []).append(row)
    return groups


def in_mix(rows: Sequence[Row], mix: Mix, seed: int) -> list[Row]:
    if mix == "all" or not rows:
        return list(rows)
    if mix == "original":
        return [row for row in rows if MADE_BY not in row.columns]
    if mix == "even":
        groups = by_language(rows).values()
        most, random = median_low(map(len, groups)), Random(seed)
        return [row for g in groups for row in (random.sample(g, most) if len(g) > most else g)]
    wanted = {without_region(name.casefold()) for name in mix}
    return [row for row in rows if language(row) in wanted]
