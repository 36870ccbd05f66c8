import time
from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction
from promptopt.kinds.classify import Classify
from promptopt.scoring.scorer import Scorer
from promptopt.stages.encoder.windows import post_windows
from promptopt.training.encoder.sampling import EncoderExample, balanced_epoch, batches, downsampled
from promptopt.training.encoder.thresholds import fit_thresholds


@pytest.mark.parametrize("end", [". ", "! ", "؟ ", "。", "？", "！」", "\n"])
def test_windows_hold_two_sentences_or_three_short_ones(end):
    a, b, c, d, e = (
        letter * size + end for letter, size in zip("abcde", (100, 100, 40, 40, 90), strict=True)
    )
    assert post_windows(a + b + c + d + e) == [w.strip() for w in (a + b, b + c + d, c + d + e)]
    assert post_windows(a + b) == [a + b]


@pytest.mark.parametrize("word", ["word ", "字"])
def test_unpunctuated_text_becomes_chunks(word):
    chunks = post_windows(word * (900 // len(word)))
    assert len(chunks) == 6 and all(140 <= len(chunk) <= 160 for chunk in chunks)
    assert {piece for chunk in chunks for piece in chunk.split()} <= {word.strip(), word * 150}


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(1, 500), st.sampled_from([" ", ". ", "。", "\n\n ", "?"])),
        max_size=20,
    )
)
def test_windows_lose_no_character_and_stay_short(pieces):
    marks = iter(range(0x4E00, 0x9FFF))
    text = "".join("".join(chr(next(marks)) for _ in range(size)) + end for size, end in pieces)
    windows = post_windows(text)
    assert set("".join(windows).strip()) | {" ", "\n"} == set(text) | {" ", "\n"}
    assert all(window in text and len(window) <= 610 for window in windows)


@pytest.mark.parametrize("mark", [".", "?!", "。", '"', "\n "])
def test_a_long_run_of_marks_is_cut_in_linear_time(mark):
    began = time.process_time()
    post_windows(f"a{mark * 100_000}b")
    assert time.process_time() - began < 2


def examples(**cells):
    return [
        EncoderExample("", int(name[-1]), name[:2])
        for name, count in cells.items()
        for _ in range(count)
    ]


def test_the_balanced_sampler_is_even_but_learns_no_row_by_heart():
    pool = examples(en0=900, en1=200, ru0=790, ru1=100, ja0=8, ja1=2)
    drawn = balanced_epoch(pool, Random(0))
    cells = Counter(pool[at].language + str(pool[at].target) for at in drawn)
    assert cells == {"en0": 520, "en1": 520, "ru0": 520, "ru1": 400, "ja0": 32, "ja1": 8}
    planned = batches(drawn, range(len(pool)), 32, Random(0))
    assert Counter(at for batch in planned for at in batch) == Counter(drawn)


def test_downsampling_follows_each_languages_positives():
    kept = downsampled(examples(en0=900, en1=90, ru0=900, ru1=30, ja0=5, ja1=9), Random(0))
    cells = Counter(example.language + str(example.target) for example in kept)
    assert cells == {"en0": 210, "en1": 90, "ru0": 70, "ru1": 30, "ja0": 5, "ja1": 9}


@pytest.mark.parametrize("seed", range(3))
def test_only_a_language_that_gains_gets_a_threshold_of_its_own(seed):
    dice, rows, said, languages = Random(seed), [], [], ["en", "de", "ru"] * 100
    for n, language in enumerate(languages):
        chance = dice.uniform(*((0.6, 0.99) if n % 4 == 0 else (0.01, 0.4)))
        chance /= 10 if language == "de" else 1
        rows.append(Row(f"row {n}", str(int(n % 4 == 0))))
        said.append(Prediction("0", probabilities={"1": chance, "0": 1 - chance}))
    shared, own = fit_thresholds(Scorer(Classify("01", "1", {}), rows), said, languages)
    assert shared == 0.5 and list(own) == ["de"] and 0.04 <= own["de"] <= 0.06
