import asyncio
import re
from itertools import pairwise
from random import Random

import pytest

from promptopt.data.rows import Row, Span
from promptopt.kinds.base import Prediction
from promptopt.kinds.spans.kind import Spans
from promptopt.stages.compose.each import Each
from promptopt.stages.compose.windows import windows

ACHE = re.compile("sore knee|頭痛")


class Finder:
    """Quotes each ache in the text that it is shown, and fails on "boom"."""

    kind = Spans(["ache"], indexed=False)

    async def predict(self, rows, context):
        self.seen = [row.text for row in rows]
        return [
            Prediction(None, "boom")
            if "boom" in row.text
            else self.kind.read({"ache": ACHE.findall(row.text)}, row, None)
            for row in rows
        ]


def predict(stage, *rows, size=60):
    return asyncio.run(Each(stage, size).predict(rows, None))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(
    "parts",
    [
        ["sore knee ", "and ", "😀 ", "then. ", "\r\n", "   "],
        ["sore knee ", "with no full stop "],
        ["頭痛", "がする", "。", "今日も"],
        [" sore knee ", "x" * 150, " " * 150],
    ],
    ids=["sentences", "run-on", "unspaced", "long words and gaps"],
)
def test_offsets_map_back_to_the_whole_text(seed, parts):
    dice, finder = Random(seed), Finder()
    row, size = Row("".join(dice.choices(parts, k=120))), dice.randint(48, 200)
    [found] = predict(finder, row, size=size)
    assert found.value == tuple(Span(*match.span(), "ache") for match in ACHE.finditer(row.text))
    assert max(map(len, finder.seen)) <= size
    cuts = list(windows(row, size))
    assert (cuts[0].start, cuts[-1].end) == (0, len(row.text))
    assert all(a.stop == b.start <= a.end for a, b in pairwise(cuts))


def test_a_files_own_tokens_move_with_the_window():
    text = " ".join(["my sore knees-ish ."] * 20)
    tokens = tuple(match.span() for match in re.finditer(r"\S+", text))
    [found] = predict(Finder(), Row(text, given_tokens=tokens))
    assert [text[start:end] for start, end, _ in found.value] == ["sore knees-ish"] * 20


def test_one_failed_window_fails_its_row_alone():
    long = "A sore knee again today. " * 10
    failed, fine = predict(Finder(), Row(long + "boom"), Row(long))
    assert (failed.value, failed.error, len(fine.value)) == (None, "boom", 10)
