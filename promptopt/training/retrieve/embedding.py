"""Fine-tunes the embedding of mentions against the fixed vectors of a dictionary's names.

At each step the whole dictionary is searched for the hardest negatives. Since the names' vectors
stay, that search is one product of matrices, and no index has to be built anew afterwards. Each
term also learns one shift: towards the ways in which people say it, and away from its look-alikes.
"""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import embedding, normalize
from transformers import get_linear_schedule_with_warmup

from promptopt.errors import Stopped
from promptopt.models.hf.loading import fast_dtype, no_bars
from promptopt.stages.retrieve.embedding import Embedder, embed, load_model
from promptopt.stages.retrieve.fitted import SHIFTS
from promptopt.stages.retrieve.index import Array, Phrases
from promptopt.stages.retrieve.spec import Tune
from promptopt.training.context import TrainingContext

BATCH, HARD_NEGATIVES = 80, 30
SHARPNESS, SHIFT_RATE = 20.0, 0.8
NOTICEABLE = 0.003
"""A smaller shift is lost in the rounding of the vectors, so it is not stored."""


class MentionExample(NamedTuple):
    """A phrase, and the terms that it should retrieve."""

    phrase: str
    terms: tuple[int, ...]
    itself: int = -1
    """If the phrase is a dictionary name, its index. It must match the term's other names."""


class EmbeddingTuner:
    """Trains the embedding of mentions, and one shift for each term."""

    def __init__(
        self, base: Embedder, names: Phrases, vectors: Array, pairs: Sequence[MentionExample]
    ) -> None:
        self._model, self._names, self._pairs = load_model(base.weights), names, pairs
        device = self._device = self._model.device
        self._fast = fast_dtype(device)
        self._vectors = torch.from_numpy(vectors).to(device, self._fast)
        self._owners = torch.from_numpy(names.terms).to(device)
        size = len(names.sizes), vectors.shape[1]
        self._shifts = torch.zeros(size, device=device, requires_grad=True)

    def run(self, settings: Tune, job: TrainingContext, title: str) -> None:
        torch.manual_seed(job.options.seed)
        weights = self._trainable()
        batches = list(self._batches(settings, Random(job.options.seed)))
        optimizer = torch.optim.AdamW(weights, settings.learning_rate, fused=True)
        schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))  # type: ignore[no-untyped-call]
        shifter = torch.optim.SGD([self._shifts], SHIFT_RATE)
        self._model.train()
        for step, batch in enumerate(batches, start=1):
            if job.stopping.is_set():
                raise Stopped("Tuning was interrupted. Run the same command to resume.")
            job.on_status(f"{title}: step {step:,}/{len(batches):,}")
            self._loss(batch).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            for stepper in (optimizer, shifter):
                stepper.step()
                stepper.zero_grad()
            schedule.step()

    def save(self, folder: Path) -> None:
        partial = folder.with_name(f".{folder.name}.partial")
        with no_bars():
            self._model.half().save(str(partial), create_model_card=False)
        shifts = self._shifts.detach().cpu().numpy()
        moved = np.flatnonzero(np.linalg.norm(shifts, axis=1) > NOTICEABLE)
        np.savez(partial / SHIFTS, terms=moved, by=shifts[moved].astype(np.float16))
        partial.rename(folder)

    def _trainable(self) -> list[torch.nn.Parameter]:
        """Word vectors stay as they are, so that the words that train lacks keep their meaning."""
        tables = (m.weight for m in self._model.modules() if isinstance(m, torch.nn.Embedding))
        for table in tables:
            table.requires_grad_(False)
        return [weight for weight in self._model.parameters() if weight.requires_grad]

    def _batches(self, settings: Tune, random: Random) -> Iterator[list[MentionExample]]:
        """A term's only name is paired with itself, which keeps unseen terms within reach."""
        names = self._names
        count = min(round(settings.synonyms * len(self._pairs)), len(names.texts))
        for _ in range(settings.epochs):
            pairs = list(self._pairs)
            for at in random.sample(range(len(names.texts)), count):
                term = int(names.terms[at])
                pairs.append(
                    MentionExample(names.texts[at], (term,), at if names.sizes[term] > 1 else -1)
                )
            random.shuffle(pairs)
            yield from map(list, batched(pairs, BATCH, strict=False))

    def _loss(self, batch: Sequence[MentionExample]) -> torch.Tensor:
        """The names of a mention's term should together outweigh all the other names."""
        # Gradients in float16 would need a loss scaler.
        with torch.autocast(self._device.type, torch.bfloat16, self._fast == torch.bfloat16):
            asked = embed(self._model, [pair.phrase for pair in batch])
        similarity = asked.detach().to(self._fast) @ self._vectors.T
        hardest = similarity.topk(min(HARD_NEGATIVES, len(self._vectors))).indices
        own, _ = self._names.of_terms(np.unique([term for pair in batch for term in pair.terms]))
        compared = torch.unique(torch.cat([hardest.flatten(), hardest.new_tensor(own)]))
        owners = self._owners[compared]
        shifts = embedding(owners, self._shifts, sparse=True)
        logits: torch.Tensor = (
            SHARPNESS * asked @ normalize(self._vectors[compared].float() + shifts, dim=1).T
        )
        itself = owners.new_tensor([pair.itself for pair in batch])
        logits = logits.masked_fill(compared == itself[:, None], -torch.inf)
        right = torch.stack([torch.isin(owners, owners.new_tensor(pair.terms)) for pair in batch])
        return (logits.logsumexp(1) - logits.masked_fill(~right, -torch.inf).logsumexp(1)).mean()
