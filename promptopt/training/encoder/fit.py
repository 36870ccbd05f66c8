"""Fine-tunes a Hugging Face encoder with the transformers Trainer."""

import json
import logging
import math
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

import torch
import transformers
from torch.nn.functional import cross_entropy

from promptopt.errors import InputError
from promptopt.models.hf.loading import pick_device, pretrained
from promptopt.models.hf.weights import find_weights
from promptopt.stages.encoder.engine import GPU_TOKENS, Classifier
from promptopt.stages.encoder.spec import EncoderSpec
from promptopt.training.context import TrainingContext
from promptopt.training.encoder.sampling import EncoderExample, balanced_epoch, batches
from promptopt.training.trainer import run_trainer, training_arguments, whole_gpu
from promptopt.util.files import read_text, write_text

CHECKS_PER_EPOCH = 2

_CPU_TOKENS = 1024
"""The most tokens in one pass on a CPU, padding included. A larger batch takes several."""


@whole_gpu()
def tune(
    job: TrainingContext,
    spec: EncoderSpec,
    examples: Sequence[EncoderExample],
    outputs: int,
    work: Path,
    evaluate: Callable[[Classifier], float] | None,
    stop_at: float | None = None,
) -> tuple[Path, float]:
    """The folder of the checkpoint with the best `evaluate` score, and its epoch.

    Without `evaluate`, it is the one at `stop_at` epochs.
    """
    transformers.set_seed(job.options.seed)
    classifier = _untrained(spec, outputs)
    ids = classifier.encode([example.text for example in examples])
    plan = _plan(spec, examples, [len(row) for row in ids], Random(job.options.seed))
    steps_per_check = len(plan) / spec.epochs / CHECKS_PER_EPOCH
    marks = {
        math.ceil(steps_per_check * n - 1e-9) for n in range(1, spec.epochs * CHECKS_PER_EPOCH + 1)
    }
    last = max(1, round(len(plan) * (stop_at or spec.epochs) / spec.epochs))
    best = _BestCheckpoint(work)
    tokens = _CPU_TOKENS if pick_device("auto").type == "cpu" else GPU_TOKENS

    def collate(some: list[list[int]]) -> dict[str, Any]:
        members = [at for batch in some for at in batch]
        targets = torch.tensor([examples[at].target for at in members])
        pieces = classifier.batches([ids[at] for at in members], tokens)
        return {"pieces": [inputs | {"labels": targets[at]} for at, inputs in pieces]}

    def check(step: int) -> None:
        classifier.model.eval()
        best.offer(classifier, step, evaluate(classifier) if evaluate else 0)
        classifier.model.train()

    warmup = math.ceil(len(plan) * spec.warmup)
    arguments = training_arguments(
        work,
        job.options.seed,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        learning_rate=spec.learning_rate,
        weight_decay=spec.weight_decay,
    )
    trainer = _AccumulatingTrainer(
        classifier.model,
        arguments,
        data_collator=collate,
        train_dataset=plan[:last],
        compute_loss_func=_loss(
            spec, [examples[at].target for batch in plan for at in batch], outputs
        ),
    )
    # The learning rate is scheduled over all planned steps, even if training stops earlier.
    trainer.lr_scheduler = transformers.get_scheduler(
        "linear", trainer.create_optimizer(), warmup, len(plan)
    )
    run_trainer(trainer, job, spec.name, marks if evaluate else {last}, check)
    return best.folder, round(best.step / len(plan) * spec.epochs, 2)


class _AccumulatingTrainer(transformers.Trainer):
    """Adds up the gradients of a batch's pieces."""

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        step, rows = super().training_step, sum(len(p["labels"]) for p in inputs["pieces"])
        return sum(step(model, piece, rows) for piece in inputs["pieces"])


def _untrained(spec: EncoderSpec, outputs: int) -> Classifier:
    weights, verbosity = find_weights(spec.model), transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(logging.ERROR)  # It would report that the head is new.
    try:
        model = pretrained(
            transformers.AutoModelForSequenceClassification,
            weights,
            num_labels=outputs,
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
        )
    finally:
        transformers.logging.set_verbosity(verbosity)
    on_cpu = pick_device("auto").type == "cpu"
    if on_cpu if spec.freeze_embeddings is None else spec.freeze_embeddings:
        model.get_input_embeddings().requires_grad_(False)
    return Classifier(model, pretrained(transformers.AutoTokenizer, weights), spec.max_tokens)


def _plan(
    spec: EncoderSpec, examples: Sequence[EncoderExample], lengths: list[int], random: Random
) -> list[list[int]]:
    """Every batch of every epoch, so that a resumed fit sees just what an unbroken one would."""
    plan = []
    for _ in range(spec.epochs):
        balance = spec.sampling == "balanced"
        epoch = balanced_epoch(examples, random) if balance else range(len(examples))
        plan += batches(epoch, lengths, spec.batch_size, random)
    return plan


def _loss(spec: EncoderSpec, targets: list[int], outputs: int) -> Callable[..., torch.Tensor]:
    """Class weights make up for whatever imbalance the sampling has left."""
    counts = torch.bincount(torch.tensor(targets), minlength=outputs).clamp(min=1)
    weights = len(targets) / outputs / counts if spec.class_weights else torch.ones(outputs)

    def loss(found: Any, labels: torch.Tensor, num_items_in_batch: int) -> torch.Tensor:
        logits, smoothing = found.logits.float(), spec.label_smoothing
        total = cross_entropy(
            logits, labels, weights.to(logits.device), reduction="sum", label_smoothing=smoothing
        )
        if not total.isfinite():
            raise InputError(f"Training {spec.name} diverged. Lower its `learning_rate`.")
        return total / num_items_in_batch

    return loss


class _BestCheckpoint:
    """The best checkpoint so far. It is on disk, in bfloat16, so it survives an interruption."""

    def __init__(self, work: Path) -> None:
        self._work, self._note = work, work / "best.json"
        self.step, self._score = 0, -1.0
        if self._note.exists():
            self.step, self._score = json.loads(read_text(self._note))

    @property
    def folder(self) -> Path:
        return self._work / f"best-{self.step}"

    def offer(self, classifier: Classifier, step: int, score: float) -> None:
        if score < self._score or step == self.step:
            return
        earlier, self.step, self._score = self.folder, step, score
        halved = {
            name: value.bfloat16() if value.is_floating_point() else value
            for name, value in classifier.model.state_dict().items()
        }
        classifier.model.save_pretrained(self.folder, state_dict=halved)
        classifier.tokenizer.save_pretrained(self.folder)
        write_text(self._note, json.dumps([step, score]))
        shutil.rmtree(earlier, ignore_errors=True)
