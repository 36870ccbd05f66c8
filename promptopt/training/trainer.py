"""What every fit with the transformers Trainer shares: precision, progress, saving and resuming."""

import gc
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from promptopt.errors import InputError, Stopped
from promptopt.models.hf.gpu_memory import GPU
from promptopt.models.hf.loading import fast_dtype, no_bars, pick_device
from promptopt.training.context import TrainingContext

SAVE_SECONDS = 300


@contextmanager
def whole_gpu() -> Iterator[None]:
    """Unloads the engines that are idle on the GPU, and leaves it empty for them afterwards."""
    GPU.claim(owner := object(), float(pick_device("auto").type == "cuda"), _empty_gpu)
    try:
        yield
    finally:
        GPU.release(owner)


def _empty_gpu() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        gc.collect()
        torch.cuda.empty_cache()


def training_arguments(folder: Path, seed: int, **settings: Any) -> TrainingArguments:
    """In mixed precision wherever the hardware has a quicker one."""
    device = pick_device("auto")
    dtype = fast_dtype(device)
    usual: dict[str, Any] = {
        "use_cpu": device.type == "cpu",
        "bf16": dtype == torch.bfloat16,
        "fp16": dtype == torch.float16 and device.type == "cuda",
        "dataloader_pin_memory": device.type == "cuda",
        "save_strategy": "no",
        "save_total_limit": 1,
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
        "remove_unused_columns": False,
    }
    found = TrainingArguments(output_dir=str(folder), seed=seed, **usual | settings)
    found._n_gpu = min(found.n_gpu, 1)  # A planned batch is not split over GPUs.
    return found


def run_trainer(
    trainer: Trainer,
    job: TrainingContext,
    name: str,
    marks: Collection[int] = (),
    at_mark: Callable[[int], None] = lambda step: None,
) -> None:
    """Resumes from the last complete checkpoint. `at_mark` is called after each step in `marks`."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Progress(job, name, marks, at_mark))
    # The Trainer writes its state last, so a checkpoint that has one is whole.
    states = Path(str(trainer.args.output_dir)).glob("checkpoint-*/trainer_state.json")
    whole = (state.parent for state in states if state.read_text().endswith("}\n"))
    last = max(whole, key=lambda folder: int(folder.name.partition("-")[2]), default=None)
    try:
        with no_bars():
            trainer.train(resume_from_checkpoint=str(last) if last else None)
    except torch.OutOfMemoryError:
        raise InputError(
            f"Training {name} ran out of GPU memory. Lower its `batch_size` or `max_tokens`."
        ) from None
    if job.stopping.is_set():
        raise Stopped(f"Training {name} was interrupted. Run the same command to resume.")


class _Progress(TrainerCallback):
    """Reports progress, saves now and then, and stops the Trainer on an interrupt."""

    def __init__(
        self,
        job: TrainingContext,
        name: str,
        marks: Collection[int],
        at_mark: Callable[[int], None],
    ) -> None:
        self._job, self._name, self._marks, self._at_mark = job, name, marks, at_mark

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._first_step = state.global_step
        self._began = self._saved = time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, steps = state.global_step, state.max_steps
        if step in self._marks:
            self._at_mark(step)
        now = time.monotonic()
        left = (now - self._began) / (step - self._first_step) * (steps - step)
        self._job.on_status(
            f"training {self._name}: step {step:,}/{steps:,}, {left / 60:.0f} min left"
        )
        if self._job.stopping.is_set():
            control.should_training_stop = True
        if step < steps and (control.should_training_stop or now - self._saved > SAVE_SECONDS):
            control.should_save, self._saved = True, now
