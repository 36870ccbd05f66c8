"""Yes/no corpora, and the classifier that stands in for a labeller."""

import csv
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from promptopt.data.near_duplicates import near_duplicate_keys

type Rows = list[dict]
type Corpus = dict[str, Rows]


def read(path: Path) -> Rows:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def adverse_events(data: Path, language: str) -> Corpus:
    """PsyTAR for `en`, and RuDReC for `ru`."""
    return _distinct(
        {
            split: [
                {"text": row["text"], "label": int(row["label"])}
                for row in read(data / "ade-multilingual" / f"{split}.csv")
                if row["language"] == language
            ]
            for split in ("train", "dev", "test")
        }
    )


def banking(data: Path, word: str) -> Corpus:
    """Banking77, with the intents whose name holds this word as positive. Dev is cut from train."""
    train, test = (
        [
            {"text": row["text"], "label": int(word in row["category"])}
            for row in read(data / "banking77" / f"{split}.csv")
        ]
        for split in ("train", "test")
    )
    Random(0).shuffle(train)
    return _distinct({"train": train[:3000], "dev": train[3000:4500], "test": test})


def thinned(corpus: Corpus, keep: float) -> Corpus:
    """With only this share of each split's positives."""
    dice = Random(0)
    return {
        split: [row for row in rows if not row["label"] or dice.random() < keep]
        for split, rows in corpus.items()
    }


def _distinct(corpus: Corpus) -> Corpus:
    """One of each set of near-duplicates, so that promptopt withholds none of train."""
    rows = [(split, row) for split in ("train", "dev", "test") for row in corpus[split]]
    last = dict(zip(near_duplicate_keys([row["text"] for _, row in rows]), rows, strict=True))
    return {split: [row for own, row in last.values() if own == split] for split in corpus}


def gold(rows: Rows) -> np.ndarray:
    return np.array([row["label"] for row in rows])


def f1(true: np.ndarray, said: np.ndarray) -> float:
    return 2 * (true * said).sum() / max(true.sum() + said.sum(), 1)


class Labeller:
    """Learns from chosen train rows, and takes its threshold from dev."""

    def __init__(self, corpus: Corpus) -> None:
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=2, sublinear_tf=True)
        grams.fit(row["text"] for row in corpus["train"])
        self._features = {s: grams.transform(r["text"] for r in rows) for s, rows in corpus.items()}
        self._gold = {split: gold(rows) for split, rows in corpus.items()}

    def fit(self, chosen: Sequence[int]) -> None:
        self._model = LogisticRegression(alpha=0.1, class_weight="balanced", solver="newton-cg")
        self._model.fit(self._features["train"][chosen], self._gold["train"][chosen])
        scores = self._model.decision_function(self._features["dev"])
        cuts = np.quantile(scores, np.linspace(0.3, 0.995, 140))
        self._cut = max(cuts, key=lambda cut: f1(self._gold["dev"], scores > cut))

    def chances(self, split: str) -> np.ndarray:
        """Of being positive, shifted so that the threshold lies at one half."""
        return 1 / (1 + np.exp(self._cut - self._model.decision_function(self._features[split])))

    def f1(self, split: str) -> float:
        return f1(self._gold[split], self.chances(split) > 0.5)
