from collections import Counter

import pytest

from promptopt.data.rows import Row, Span
from promptopt.data.splits import make_splits
from promptopt.data.text import duplicate_key
from promptopt.errors import InputError

SHARES = {"dev": 0.15, "test": 0.2}


def placed(rows, group=None, seed=0):
    splits = make_splits(rows, SHARES, group=group, seed=seed)
    split_of = {key: split for split, keys in splits.items() for key in keys}
    assert len(split_of) == sum(map(len, splits.values()))
    return [split_of.get(duplicate_key(row.text), "train") for row in rows]


def test_each_class_is_shared_out_and_a_rare_one_reaches_every_split():
    labels = ["no"] * 200 + ["yes"] * 20 + ["rare"] * 3 + ["single"]
    rows = [Row(f"post {n}", label) for n, label in enumerate(labels)]
    counts = Counter(zip(labels, placed(rows), strict=True))
    assert {label: [counts[label, s] for s in ("train", "dev", "test")] for label in labels} == {
        "no": [130, 30, 40],
        "yes": [13, 3, 4],
        "rare": [1, 1, 1],
        "single": [1, 0, 0],
    }


def test_a_rare_span_type_reaches_every_split():
    common, rare = Span(0, 1, "common"), Span(1, 2, "rare")
    rows = [Row(f"post {n}", (common, rare) if n < 3 else (common,)) for n in range(60)]
    assert set(placed(rows)[:3]) == {"train", "dev", "test"}


def test_the_seed_matters_and_the_row_order_does_not():
    rows = [Row(f"post {n % 70}", str(n % 3), {"user": n // 2 % 35}) for n in range(100)]
    assert placed(rows, "user") == placed(rows[::-1], "user")[::-1]
    assert placed(rows, seed=1) != placed(rows, seed=2)


@pytest.mark.parametrize("seed", range(5))
def test_duplicates_and_groups_chain_together(seed):
    chained = [("first", "a"), ("Same text!", "a"), ("same  text", "b"), ("last", "b")]
    others = [(f"post {n}", "") for n in range(20)]
    rows = [Row(text, "x", {"User": user}) for text, user in chained + others]
    splits = placed(rows, "user", seed)
    assert len(set(splits[:4])) == 1
    assert set(splits[4:]) == {"train", "dev", "test"}


def test_a_split_may_not_be_empty():
    rows = [Row(f"post {n}", "x", {"user": n % 2}) for n in range(50)]
    with pytest.raises(InputError, match="would be empty: 50 rows make 2 'user' groups"):
        placed(rows, "user")
