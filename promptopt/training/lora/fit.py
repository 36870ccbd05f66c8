"""Trains one LoRA adapter with peft and the transformers Trainer."""

import json
import logging
import math
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from transformers.pytorch_utils import Conv1D

from promptopt.errors import InputError
from promptopt.models import Message
from promptopt.models.adapter import CONFIG, ON_4BIT
from promptopt.models.engines.tokens import ChatTokenizer, common_length
from promptopt.models.hf.loading import (
    context_length,
    end_tokens,
    fast_dtype,
    load_chat_model,
    load_chat_tokenizer,
    pick_device,
    pretrained,
)
from promptopt.models.hf.weights import EngineSettings, Weights
from promptopt.stages.prompt.lora import Lora
from promptopt.training.context import TrainingContext
from promptopt.training.lora.loss import TokenizedExample, answer_loss, enable_packing, passes
from promptopt.training.lora.plan import ChatExample, TrainingPlan
from promptopt.training.trainer import run_trainer, training_arguments, whole_gpu
from promptopt.util.files import read_text, write_text

log = logging.getLogger(__name__)

WARMUP = 0.05
"""The share of steps over which the learning rate rises. It then falls to zero."""
_CHECKPOINTING = next(  # By release.
    name
    for name in ("activation_checkpointing", "gradient_checkpointing")
    if hasattr(transformers.TrainingArguments, name)
)


def fit_adapter(
    job: TrainingContext,
    base: Weights,
    engine: EngineSettings,
    lora: Lora,
    plan: TrainingPlan,
    folder: Path,
    name: str,
) -> list[Path]:
    """The adapter after each epoch of the last phase. Work already in `folder` is reused."""
    made = [
        [folder / f"step-{number}" / f"epoch-{epoch + 1}" for epoch in range(phase.epochs)]
        for number, phase in enumerate(plan.phases, 1)
    ]
    if made[-1][-1].exists():
        return made[-1]
    with whole_gpu():
        _AdapterTrainer(job, base, engine, lora, plan.run.seed).fit(plan, made, name)
    return made[-1]


class _AdapterTrainer:
    """Loads a base model, and trains a new adapter through a plan's phases."""

    def __init__(
        self, job: TrainingContext, base: Weights, engine: EngineSettings, lora: Lora, seed: int
    ) -> None:
        self._job, self._lora, self._seed = job, lora, seed
        job.on_status(f"loading {base.source} to train it")
        self._chat = ChatTokenizer(load_chat_tokenizer(base))
        model = _load(base, lora)
        self._limit = context_length(model, self._chat.tokenizer, engine.max_model_len)
        self._end = _end_of_turn(self._chat, end_tokens(model, self._chat.tokenizer))
        transformers.set_seed(seed)
        self._model = _with_adapter(model, lora)

    def fit(self, plan: TrainingPlan, made: list[list[Path]], name: str) -> None:
        for number, (phase, epochs) in enumerate(zip(plan.phases, made, strict=True), 1):
            if epochs[-1].exists():
                peft.set_peft_model_state_dict(self._model, peft.load_peft_weights(str(epochs[-1])))
            else:
                title = f"{name}, part {number}" if len(made) > 1 else name
                self._train(self._fitting(phase.examples, title), epochs, title)

    def _train(self, examples: list[ChatExample], epochs: list[Path], name: str) -> None:
        lora, on_cpu = self._lora, self._model.device.type == "cpu"
        arguments = training_arguments(
            epochs[0].parent,
            self._seed,
            num_train_epochs=len(epochs),
            per_device_train_batch_size=lora.batch_size,
            learning_rate=lora.learning_rate,
            warmup_steps=WARMUP,
            fp16=self._model.dtype == torch.float16,
            **{_CHECKPOINTING: not on_cpu},
        )
        trainer = _PackedTrainer(
            self._model,
            arguments,
            data_collator=lambda batch: {"samples": [*map(self._sample, batch)]},
            train_dataset=examples,
        )
        trainer.max_tokens = lora.max_tokens or (1024 if on_cpu else 4096)
        steps = math.ceil(len(examples) / lora.batch_size)
        marks = {steps * epoch: folder for epoch, folder in enumerate(epochs, 1)}
        run_trainer(trainer, self._job, name, marks, lambda step: trainer.export(marks[step]))

    def _fitting(self, examples: Sequence[ChatExample], name: str) -> list[ChatExample]:
        """Tokens are not kept: each row's would repeat the whole prompt, gigabytes in all."""
        fitting = [e for e in examples if len(self._sample(e).read) < self._limit]
        if not fitting:
            raise InputError(f"No row of {name} fits in the model's {self._limit:,} tokens.")
        if too_long := len(examples) - len(fitting):
            log.warning("%s leaves out %d rows that are too long for the model.", name, too_long)
        return fitting

    def _sample(self, example: ChatExample) -> TokenizedExample:
        """An answer is tokenised apart from its prompt and its rationale, as labelling does."""
        chat, (messages, answer, rationale) = self._chat, example
        why = chat.text(f"\n{rationale}") if rationale else ()
        return TokenizedExample(chat.prompt(messages), (*chat.text(answer), *why, self._end))


class _PackedTrainer(transformers.Trainer):
    """A Trainer whose loss covers the answers alone, and which saves only the adapter."""

    max_tokens: int

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Left to decide about the embeddings, peft would ask the Hub at every save."""
        model: Any = self.model
        model.save_pretrained(output_dir, save_embedding_layers=False)

    def export(self, folder: Path) -> None:
        """Saves the adapter atomically, and with no local path in it, since it may be shared."""
        partial = folder.with_name("partial")
        self.save_model(str(partial))
        (partial / "README.md").unlink(missing_ok=True)
        config = json.loads(read_text(partial / CONFIG))
        if Path(base := config["base_model_name_or_path"]).is_absolute():
            config["base_model_name_or_path"] = Path(base).name
        write_text(partial / CONFIG, json.dumps(config, indent=2))
        if getattr(self.model, "is_loaded_in_4bit", False):
            write_text(partial / ON_4BIT, "Trained on a base model quantised to 4-bit NF4.\n")
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)

    def training_step(
        self, model: Any, inputs: Any, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """The mean loss over the batch's answer tokens, however many passes it takes."""
        model.train()
        samples, total = inputs["samples"], torch.zeros((), device=self.args.device)
        answer_tokens = sum(len(sample.answer) for sample in samples)
        for part in passes(samples, self.max_tokens):
            loss = answer_loss(model, part) / answer_tokens
            self.accelerator.backward(loss)
            total += loss.detach()
        if not self.args.fp16 and not total.isfinite():
            raise InputError("Training has diverged. Lower `learning_rate` in the `lora` block.")
        return total


def _load(base: Weights, lora: Lora) -> Any:
    device = pick_device("auto")
    config = pretrained(transformers.AutoConfig, base)
    dtype = torch.float32 if device.type == "mps" else fast_dtype(device, config)
    try:
        model = load_chat_model(base, config, device, dtype, in_4bit=lora.load_in_4bit)
    except torch.OutOfMemoryError:
        raise InputError(
            f"{base.source} does not fit on the GPU. Set `load_in_4bit` in the `lora` block, or "
            "name a smaller model."
        ) from None
    enable_packing(model)
    return model


def _with_adapter(model: Any, lora: Lora) -> Any:
    """On every linear layer of the text decoder. A vision tower and the output layer get none."""
    inside = {id(module) for module in model.get_decoder().modules()}
    inside.discard(id(model.get_output_embeddings()))
    layers = {
        re.sub(r"\d+", r"\\d+", re.escape(name)): module
        for name, module in model.named_modules()
        if id(module) in inside and isinstance(module, torch.nn.Linear | Conv1D)
    }
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules="|".join(layers),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in layers.values()),
    )
    adapted = peft.get_peft_model(model, config)
    for module in adapted.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            # peft would widen each input to 32 bits, only for mixed precision to narrow it again.
            module.cast_input_dtype_enabled = False
    return adapted


def _end_of_turn(chat: ChatTokenizer, ends: list[int]) -> int:
    """The end token with which the chat template closes an answer. Gemma's is not its EOS."""
    question = Message("user", "a")
    longer = chat.prompt([question, Message("assistant", "b"), question])
    after = longer[common_length(chat.prompt([question]), longer) :]
    return next((token for token in after if token in ends), ends[0])
