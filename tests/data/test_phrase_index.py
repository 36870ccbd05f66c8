from random import Random

from promptopt.data.phrase_index import PhraseIndex
from promptopt.data.rows import Row


def test_a_phrase_is_found_once_a_row_wherever_it_lies_in_a_long_text():
    dice = Random(0)
    texts = [[f"w{dice.randrange(40)}" for _ in range(size)] for size in (1500, 3, 1500)]
    corpus = PhraseIndex([Row(" ".join(said)) for said in texts])
    for size in (1, 2, 5, 700):
        for at in range(0, 1500 - size, 1 if size == 5 else 97):
            phrase = texts[2][at : at + size]
            wanted = [row for row in corpus.rows if f" {' '.join(phrase)} " in f" {row.text} "]
            assert list(corpus.holding(phrase)) == wanted
            assert corpus.count(phrase) == len(wanted)
