"""One loaded copy of each encoder, shared by every pipeline and chunk of rows that uses it."""

import asyncio
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np

from promptopt.data.text import digest
from promptopt.kinds.counts import Counts
from promptopt.models.hf.gpu_memory import Resident
from promptopt.models.hf.weights import require_extra

POOLED = 1024
"""Texts that are sorted by length together. More would save little padding, and delay Ctrl-C."""

_CACHED_TEXTS = 30_000
"""Results are cached, since `optimize` scores the same dev rows often. This bounds the memory."""

_THREAD = ThreadPoolExecutor(1, "encoder")


class SharedClassifier:
    """Batches the texts of concurrent callers for one encoder, and caches the results."""

    def __init__(self, folder: Path, max_tokens: int) -> None:
        require_extra("local", "torch", "transformers")
        from promptopt.stages.encoder.engine import Classifier, gpu_share

        self._classifier = Resident(
            lambda: Classifier.load(folder, max_tokens), Classifier.close, lambda: gpu_share(folder)
        )
        weakref.finalize(self, self._classifier.close).atexit = False
        self._known: dict[str, Counts] = {}
        self._wanted: dict[str, str] = {}

    async def probabilities(self, texts: Sequence[str]) -> Counts:
        """Texts from calls that overlap in time go into the same batches."""
        keys, found = [digest(text) for text in texts], dict[str, Counts]()
        wanted = dict(zip(keys, texts, strict=True))
        self._wanted |= {key: text for key, text in wanted.items() if key not in self._known}
        await asyncio.sleep(0)
        while True:
            found |= {key: self._known[key] for key in wanted if key in self._known}
            if not (wanted := {key: text for key, text in wanted.items() if key not in found}):
                return np.array([found[key] for key in keys])
            await asyncio.wrap_future(_THREAD.submit(self._read, wanted))

    def _read(self, own: dict[str, str]) -> None:
        """The caller's texts first, topped up with those that other callers wait for."""
        if not (batch := {key: own[key] for key in own if key not in self._known}):
            return
        batch = dict(list((batch | self._wanted.copy()).items())[:POOLED])
        with self._classifier.use() as classifier:
            found = classifier.probabilities([*batch.values()])
        recent = list(self._known.items())[-_CACHED_TEXTS:]
        self._known = dict([*recent, *zip(batch, found, strict=True)])
        for key in batch:
            self._wanted.pop(key, None)


shared_classifier = lru_cache(maxsize=8)(SharedClassifier)
