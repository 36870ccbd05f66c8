"""Frozen tasks scored on labelled rows: on (post, term) pairs, if they code spans."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from promptopt.data.columns import Columns, column_value
from promptopt.data.gold_check import warn_of_doubtful_gold
from promptopt.data.read import read_rows, unify_labels
from promptopt.data.rows import Row
from promptopt.data.terminology.coded_posts import coded_posts
from promptopt.kinds.base import LinkKind, Prediction
from promptopt.kinds.infer import warn_of_unusable_codes
from promptopt.labelling.chain import Chain
from promptopt.stages.base import Findings


def gold_rows(chain: Chain, source: str | Path, text_column: str | None) -> list[Row]:
    spec = chain.tasks[-1].pipeline.spec
    columns: Columns = chain.columns if chain.codes_spans else spec.data.columns
    if text_column:
        columns = columns.model_copy(update={"text": text_column})
    if chain.codes_spans:
        rows = list(coded_posts(source, columns, chain.span_types))
    else:
        rows = unify_labels(read_rows(source, columns), spec.labels)
    warn_of_doubtful_gold(rows)
    for row in rows:
        for name in filter(None, (*chain.context, text_column)):
            column_value(row, name)  # A missing column is refused before anything is spent.
    if isinstance(chain.kind, LinkKind):
        warn_of_unusable_codes(chain.kind.dictionary(), chain.kind.level, rows)
    return [chain.kind.fit(row) for row in rows]


def losses(chain: Chain, rows: Sequence[Row], predictions: Sequence[Prediction]) -> Findings:
    """Where each post left the chain, and what that cost. It shows which task to improve."""
    if not chain.codes_spans:
        return {}
    *detectors, finder, linker = chain.names
    ends = {name: f"turned down by {name}" for name in detectors}
    ends |= {finder: f"no span from {finder}", linker: f"coded by {linker}"}
    tallies = {end: Counter[str]() for end in (*ends.values(), "failed")}
    for row, found in zip(rows, predictions, strict=True):
        end = "failed" if found.value is None else ends[found.stage.partition("/")[0]]
        right, said, gold = map(int, chain.kind.counts(row, found.value)[0])
        tallies[end].update(posts=1, right=right, missed=gold - right, wrong=said - right)
    lines = [
        {"end": end, **{name: tally[name] for name in ("posts", "right", "missed", "wrong")}}
        for end, tally in tallies.items()
    ]
    return {"pairs, by where the post ended": lines}
