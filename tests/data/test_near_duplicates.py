import json
from pathlib import Path
from random import Random

import pytest

from promptopt.api.task import Task
from promptopt.data import near_duplicates
from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.rows import Row
from promptopt.stages.train_pool import TrainPool
from tests.corpora import write_rows

WORDS = [a + b + c for a in "bdgklmprst" for b in "aeiou" for c in ("n", "lo", "ra", "x")]
HAN = [chr(0x4E00 + n) for n in range(300)]
COPIES = {
    "retweet": lambda text: f"RT @nurse_amy: {text}",
    "link": lambda text: f"{text} https://t.co/{len(text)}x?a=1",
    "prefix": lambda text: f"Fwd from ward {len(text)}: {text}",
    "signature": lambda text: f"{text}\n-- Sent from my phone, so please excuse any typos",
    "word": lambda text: f"{text[:10]}q{text[11:]}",
}


def texts(count, size=12, units=WORDS, space=" "):
    dice = Random(size)
    return [space.join(dice.choices(units, k=size)) for _ in range(count)]


@pytest.mark.parametrize("change", COPIES)
@pytest.mark.parametrize("originals", [texts(80), texts(80, 400), texts(80, 24, HAN, "")])
def test_each_copy_joins_its_original_and_nothing_else(change, originals):
    keys = near_duplicate_keys([*originals, *map(COPIES[change], originals)])
    assert keys[:80] == keys[80:]
    assert len(set(keys)) == 80


def test_a_short_text_is_a_copy_only_if_its_words_are_all_the_same():
    short = ["so dizzy", "RT @a: So dizzy!", "so dizzy www.example.org/1", "so tired", "dizzy"]
    links = ["https://t.co/a", "https://t.co/b", "😀", "😭", ""]
    keys = near_duplicate_keys([*short, *links, *texts(20)])
    assert len(set(keys[:3])) == 1
    assert len(set(keys)) == len(keys) - 2


def test_a_shared_disclaimer_makes_no_copies():
    disclaimer = texts(1, 60)[0]
    assert len(set(near_duplicate_keys([f"{t} {disclaimer}" for t in texts(100, 6)]))) == 100


def test_short_texts_that_share_only_a_stock_phrase_are_not_copies():
    asked = [f"{opening} my {word}" for opening in texts(8, 4) for word in WORDS[:8]]
    assert len(set(near_duplicate_keys([*asked, *texts(300)]))) == 364


def test_the_order_of_texts_does_not_matter():
    given = [*texts(30), *map(COPIES["word"], texts(30))]
    assert near_duplicate_keys(given) == near_duplicate_keys(given[::-1])[::-1]


def test_a_large_search_is_cached_and_a_damaged_cache_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(near_duplicates, "CACHED_FROM", 10)
    keys = near_duplicate_keys(texts(10), tmp_path)
    [file] = tmp_path.glob("*.txt")
    file.write_text("cut short")
    assert near_duplicate_keys(texts(10), tmp_path) == keys
    monkeypatch.delattr(near_duplicates, "_keys")
    assert near_duplicate_keys(texts(10), tmp_path) == keys


def test_a_train_row_is_never_shown_its_near_copy():
    given = [*texts(20), *map(COPIES["prefix"], texts(20))]
    rows = [Row(text, "x", where=f"f:{n}") for n, text in enumerate(given)]
    pool = TrainPool(rows)
    assert rows[20] in pool.nearest(rows[:1], 2, leave_out=False)[0]
    for n, shown in enumerate(pool.nearest(rows, 40, leave_out=True)):
        assert len(shown) == 38
        assert rows[n - 20] not in shown


def labelled(given):
    return [{"text": text, "label": n % 2, "source": n} for n, text in enumerate(given)]


def test_drawn_splits_keep_copies_together(cli):
    rows = [*labelled(texts(100)), *labelled(map(COPIES["retweet"], texts(100)))]
    made = cli.json("init", "t", "--train", write_rows("all.jsonl", rows), "--model", "fake:m")
    assert (made["near_duplicates"], made["withheld"]) == (100, 0)
    splits = Task("t")._session().dataset.splits.values()
    assert [len({row.columns["source"] for row in rows}) for rows in splits] == [60, 20, 20]


def test_copies_of_given_splits_are_withheld_and_not_drawn(cli, server):
    test = write_rows("test.jsonl", labelled(map(COPIES["word"], texts(20))))
    train = write_rows("train.jsonl", labelled(texts(100)))
    made = cli.json("init", "t", "--train", train, "--test", test, "--model", "fake:m")
    assert made["shared"] == {"train/dev": 0, "train/test": 20, "dev/test": 0}
    cli("errors", "t")
    sent = json.dumps([seen.messages for seen in server.requests])
    assert server.requests
    assert not any(text in sent for text in texts(20))


def test_a_version_whose_example_is_now_withheld_still_opens_and_is_flagged(cli):
    test = labelled(texts(10, 9))
    files = write_rows("train.jsonl", labelled(texts(60))), write_rows("test.jsonl", test)
    cli("init", "t", "--train", files[0], "--test", files[1], "--model", "fake:m")
    shown = cli("show", "t", "--messages").out
    example = next(text for text in texts(60) if text in shown)
    write_rows("test.jsonl", [*test, {"text": COPIES["retweet"](example), "label": 1}])
    assert "inflated" in cli("eval", "t").err
    assert [match["split"] for match in cli.json("check", "t", status=1)["matches"]] == ["test"]
    cli("freeze", "t", "-o", "t.json")
    assert example in Path("t.json").read_text()
