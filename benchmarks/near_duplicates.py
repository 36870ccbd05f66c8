"""CPU time, memory and accuracy of the search for near-duplicates, on generated posts.

python -m benchmarks.near_duplicates [--rows 100000]

A fifth of the rows are copies of another, each with a retweet mark, a link, a prefix, a signature
or a changed word. Words are drawn by Zipf's law, 8 to 40 a post. In the last corpus, every post
ends with the same 40-word disclaimer.
"""

import argparse
import resource
import time
from itertools import accumulate
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from promptopt.data.near_duplicates import near_duplicate_keys

SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvw" for vowel in "aeiou"]
HAN = [*map(chr, range(0x4E00, 0x5600))]


def corpus(rows: int, letters: list[str], space: str, disclaimer: int) -> tuple[list[str], int]:
    """The texts, and how many are originals. Copy N comes after them, and is of original N."""
    dice = Random(0)
    vocabulary = ["".join(dice.choices(letters, k=dice.randint(1, 3))) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def draw(count: int) -> list[str]:
        return dice.choices(vocabulary, cum_weights=weights, k=count)

    def copy(post: list[str]) -> list[str]:
        at = dice.randrange(len(post))
        return dice.choice(
            [
                [f"RT @user{at}: ", *post],
                [*post, f" https://t.co/{dice.getrandbits(40):x} "],
                [*draw(3), *post],
                [*post, *draw(6)],
                [*post[:at], *draw(1), *post[at + 1 :]],
            ]
        )

    posts, ending = [draw(dice.randint(8, 40)) for _ in range(rows * 4 // 5)], draw(disclaimer)
    copies = map(copy, posts[: rows - len(posts)])
    return [space.join([*post, *ending]) for post in (*posts, *copies)], len(posts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    for name, *shape in (
        ("spaced", SYLLABLES, " ", 0),
        ("unspaced", HAN, "", 0),
        ("with a disclaimer", SYLLABLES, " ", 40),
    ):
        texts, originals = corpus(rows, *shape)
        with TemporaryDirectory() as cache:
            start = time.process_time()
            keys = near_duplicate_keys(texts, Path(cache))
            searched = time.process_time()
            near_duplicate_keys(texts, Path(cache))
            again = time.process_time() - searched
        found = sum(a == b for a, b in zip(keys, keys[originals:], strict=False))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(
            f"{name}: {searched - start:.1f} CPU s, {again:.1f} s from the cache, peak so far "
            f"{peak} MB; {found / (rows - originals):.1%} of copies found, "
            f"{originals - len(set(keys[:originals]))} originals wrongly joined"
        )


if __name__ == "__main__":
    main()
