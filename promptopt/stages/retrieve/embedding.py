"""Phrases as unit vectors, by any sentence-transformers model."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from promptopt.data.text import digest, plain
from promptopt.errors import InputError, Stopped
from promptopt.models.hf.weights import Weights, find_weights, install_command
from promptopt.stages.retrieve.index import Array, Phrases
from promptopt.stages.retrieve.lexical import Scores

log = logging.getLogger(__name__)

BLOCK = 4096
"""Phrases embedded between two saves."""
_BATCH_TOKENS, _PADDING = 2048, 64
"""The most tokens in a batch, and the padding at which a new batch becomes cheaper."""
_BAR = 20
_MODULES = "modules.json"


class Shifts(NamedTuple):
    """How far tuning has moved the names of some terms."""

    terms: Array
    by: Array

    def applied(self, vectors: Array, names: Phrases) -> Array:
        at, places = names.of_terms(self.terms)
        moved, shifted = vectors[at].astype(np.float32) + self.by[places], vectors.copy()
        shifted[at] = moved / np.linalg.norm(moved, axis=1, keepdims=True)
        return shifted


class Embedder:
    """Embeds phrases with one model, which loads on first use."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    @cached_property
    def model(self) -> Any:
        from promptopt.models.hf.cpu_layers import prepack_linear_layers
        from promptopt.models.hf.loading import fast_dtype

        model = load_model(self.weights)
        model.to(fast_dtype(model.device, getattr(model.transformers_model, "config", None))).eval()
        if model.device.type == "cpu":
            prepack_linear_layers(model)
        return model

    def vectors(self, texts: Sequence[str]) -> Array:
        import torch

        with torch.inference_mode():
            blocks = batched(texts, BLOCK, strict=False)
            found = np.concatenate([embed(self.model, b).half().cpu().numpy() for b in blocks])
        if np.isnan(found).any():
            raise Stopped(f"{self.weights.source} gives vectors that are not numbers (NaN).")
        return found

    async def indexed(
        self,
        phrases: Phrases,
        texts: Sequence[str],
        on_status: Callable[[str], None],
        about: str = "",
    ) -> Array:
        """The vectors of `texts`, kept with `phrases`. An interrupted build goes on later."""
        if (found := self.stored(phrases, about)) is not None:
            return found
        name = self._name(about)
        log.info("Indexing %s phrases with %s, once.", f"{len(texts):,}", self.weights.source)
        blocks = {}
        for at in range(0, len(texts), BLOCK):
            bar = "━" * (_BAR * at // len(texts))
            on_status(f"indexing {bar:·<{_BAR}} {at:,} of {len(texts):,}")
            part = f"{name}-{at}"
            blocks[part] = phrases.find(part) or phrases.store(
                part, {"vectors": self.vectors(texts[at : at + BLOCK])}
            )
            await asyncio.sleep(0)  # Lets the event loop notice Ctrl-C.
        vectors = np.concatenate([block["vectors"] for block in blocks.values()])
        phrases.store(name, {"vectors": vectors})
        for part in blocks:
            phrases.discard(part)
        return vectors

    def stored(self, phrases: Phrases, about: str = "") -> Array | None:
        return (phrases.find(self._name(about)) or {}).get("vectors")

    def _name(self, about: str) -> str:
        return f"vectors-{digest(self.weights.identity + about)}"

    def scorer(self, vectors: Array) -> Scores:
        import torch

        kept = torch.from_numpy(vectors).to(self.model.device, self.model.dtype)

        def scores(queries: Sequence[str]) -> Iterator[Array]:
            asked = torch.from_numpy(self._recent(tuple(queries))).to(kept)
            return (row.float().numpy() for row in (asked @ kept.T).cpu())

        return scores

    @cached_property
    def _recent(self) -> Callable[[tuple[str, ...]], Array]:
        """The dictionary and the train mentions are searched with the same queries."""
        return lru_cache(maxsize=32)(self.vectors)


def embedder(name: str, revision: str | None = None) -> Embedder:
    if find_spec("sentence_transformers") is None:
        raise InputError(
            "Embeddings need sentence-transformers. To go by spelling alone, use "
            "--set 'retrieve.retrievers=[exact, overlap, acronym, ngrams]'. "
            f"Or run: {install_command('train')}"
        )
    # A bare encoder has no modules.json, and a static model no config.json.
    if not (Path(name).expanduser() / _MODULES).is_file():
        with suppress(InputError):
            return _shared(find_weights(name, revision))
    return _shared(find_weights(name, revision, _MODULES))


_shared = lru_cache(maxsize=3)(Embedder)


def load_model(weights: Weights) -> Any:
    from sentence_transformers import SentenceTransformer

    from promptopt.models.hf.loading import no_bars

    try:
        with no_bars():
            return SentenceTransformer(
                weights.source,
                revision=weights.commit,
                trust_remote_code=False,
                model_kwargs={"dtype": "float32"},
            )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load {weights.source} as an embedding model: {error}") from error


def embed(model: Any, texts: Sequence[str]) -> Any:
    """A tensor of unit vectors. Texts run in batches of similar length, so little is padding."""
    import torch

    features = model.preprocess([plain(text) or text for text in texts])
    if (mask := features.get("attention_mask")) is None:  # A static model pads nothing.
        vectors = _forward(model, features)
    else:
        lengths, order = mask.sum(dim=1).sort(stable=True)
        parts = []
        for rows in order.split(_batch_sizes(lengths.tolist())):
            used = mask[rows].any(dim=0)
            padded = {k: v for k, v in features.items() if getattr(v, "shape", ()) == mask.shape}
            parts.append(
                _forward(model, {**features} | {k: v[rows][:, used] for k, v in padded.items()})
            )
        vectors = torch.cat(parts)[order.argsort()]
    return torch.nn.functional.normalize(vectors.float(), dim=1)


def _batch_sizes(lengths: list[int]) -> list[int]:
    sizes, tokens = [0], 0
    for length in lengths:
        if sizes[-1] * length > min(tokens + _PADDING, _BATCH_TOKENS):
            sizes, tokens = [*sizes, 0], 0
        sizes[-1] += 1
        tokens += length
    return sizes


def _forward(model: Any, features: Any) -> Any:
    from sentence_transformers.util import batch_to_device

    return model(batch_to_device(features, model.device))["sentence_embedding"]
