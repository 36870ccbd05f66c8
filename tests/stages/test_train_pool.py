import json

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from promptopt.data.columns import Columns
from promptopt.data.read import read_rows
from promptopt.data.rows import Row
from promptopt.stages.train_pool import TrainPool
from tests.corpora import posts

TEXTS = ["sore knee", "Sore knee!", "sore knees today", "a sore knee cap", "sore eye", "lunch"]
ROWS = [Row(t, "y", {"author": a}, where=t) for t, a in zip(TEXTS, "abacde", strict=True)]


def nearest(train_pool, row, count, leave_out):
    return [found.text for found in train_pool.nearest([row], count, leave_out=leave_out)[0]]


def test_the_likest_row_comes_last_and_duplicates_come_once():
    found = nearest(TrainPool(ROWS), Row("sore knee"), 9, leave_out=False)
    assert (found[0], found[-1], len(found)) == ("lunch", "sore knee", 5)


def test_a_train_row_is_not_shown_itself_its_duplicates_or_its_group():
    found = nearest(TrainPool(ROWS, "author"), ROWS[0], 9, leave_out=True)
    assert found == ["lunch", "sore eye", "a sore knee cap"]


def test_the_order_is_that_of_plain_character_tf_idf():
    texts = [
        f"{post['text']}\tΟΔΟΣ  a {'lunch ' * (n % 3)}" for n, post in enumerate(posts("train"))
    ]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    index, train_pool = vectorizer.fit_transform(texts).T, TrainPool([Row(text) for text in texts])
    for post in posts("dev")[:10]:
        [scores] = (vectorizer.transform([post["text"]]) @ index).toarray()
        found = nearest(train_pool, Row(post["text"]), 6, leave_out=False)
        assert [scores[texts.index(text)] for text in found] == pytest.approx(sorted(scores)[-6:])


def test_earlier_searches_do_not_change_later_ones(monkeypatch):
    monkeypatch.setattr("promptopt.stages.train_pool._REMEMBERED", 8)
    used = TrainPool(ROWS, "author")
    for count, leave_out in [(2, False), (2, False), (2, True), (3, False), (2, False)]:
        fresh = TrainPool(ROWS, "author").nearest(ROWS, count, leave_out=leave_out)
        assert used.nearest(ROWS[::-1] * 2, count, leave_out=leave_out) == fresh[::-1] * 2


def test_rows_on_one_line_of_a_json_array_share_no_leakage_key(tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps([{"text": text, "label": "y"} for text in TEXTS[2:]]))
    rows = list(read_rows(path, Columns()))
    assert len(nearest(TrainPool(rows), rows[0], 9, leave_out=True)) == 3
