"""The overlapping windows in which an encoder reads a long post."""

import re
from collections.abc import Iterator
from itertools import pairwise

LONG, SHORT_PAIR, CHUNK = 300, 180, 150
"""In characters."""

_SENTENCE_END = re.compile(r"""[.!?؟؛۔…]["'”’»)]*\s+|[。！？｡]+[」』”）]*\s*|\n\s*""")
"""Only the last of a run of stops is matched, or a long run would take quadratic time."""


def post_windows(text: str) -> list[str]:
    """Two sentences each, or three if the pair is short, and one sentence on from the last."""
    if len(text) <= LONG:
        return [text]
    text = text.strip()
    ends = sorted({0, len(text), *(match.end() for match in _SENTENCE_END.finditer(text))})
    cuts = [0, *(cut for start, end in pairwise(ends) for cut in _chunk_ends(text, start, end))]
    if len(ends) <= 2:
        spans = list(pairwise(cuts))
    else:
        spans, last = [], len(cuts) - 1
        for first in range(last - 1):
            short = len(text[cuts[first] : cuts[first + 2]].rstrip()) < SHORT_PAIR
            stop = min(first + 2 + short, last)
            spans.append((cuts[first], cuts[stop]))
            if stop == last:
                break
    return [window for start, end in spans if (window := text[start:end].strip())] or [text]


def _chunk_ends(text: str, start: int, end: int) -> Iterator[int]:
    """A long run with no punctuation is cut into even chunks, at a space where one is near."""
    count = round((end - start) / CHUNK) if end - start > LONG else 1
    for number in range(1, count):
        at = start + (end - start) * number // count
        yield text.rfind(" ", at - CHUNK // 5, at) + 1 or at
    yield end
