"""The model-made rows that a task's `extra:` block asks for. Every trainer gets the same ones."""

from collections import Counter
from collections.abc import Sequence

from promptopt.data.columns import column_value
from promptopt.data.near_duplicates import near_duplicate_keys
from promptopt.data.rows import Row
from promptopt.data.text import duplicate_key
from promptopt.errors import InputError
from promptopt.stages.encoder.spec import EncoderSpec
from promptopt.task.dataset import Dataset
from promptopt.training.context import Summary, TrainingContext
from promptopt.training.synthetic.distillation import distilled
from promptopt.training.synthetic.translation import translations

HELD_OUT = "matching dev or test"


async def extra_rows(job: TrainingContext) -> tuple[list[Row], Summary]:
    """The summary is empty if the task asks for none."""
    extra = job.snapshot.spec.extra
    if extra.languages and not extra.translator:
        raise InputError("Languages to translate into need a model. Name one with --translator.")
    if (extra.translator or extra.distil) and not _has_learner(job):
        raise InputError(
            "Only an encoder or a stage with `lora` learns from model-made rows, and this task has "
            "neither. `--set STAGE.lora.rank=8` fine-tunes a prompt."
        )
    # Files come first, so that a fault in one is found before a translation is paid for.
    found = {f"Labelled in {source}": distilled(job, source) for source in extra.distil}
    if name := extra.translator:
        found[f"Translated by {name}"] = await translations(job, name, extra.languages)
    row_filter, rows, notes, counts = _NewRowFilter(job.dataset), [], [], {}
    for source, (made, left_out) in found.items():
        kept = row_filter.new(made, left_out)
        rows += kept
        counts[source] = {"rows": len(kept), "left_out": dict(left_out)}
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        notes.append(f"{source}: {len(kept):,} rows. Left out: {reasons or 'none'}.")
    return rows, {"notes": notes, "sources": counts} if found else {}


def _has_learner(job: TrainingContext) -> bool:
    specs = (node.spec for node in job.snapshot.spec.pipeline.walk(job.pipeline.kind, []))
    return any(isinstance(spec, EncoderSpec) or getattr(spec, "lora", None) for spec in specs)


class _NewRowFilter:
    """Passes each text once, and none that a split has or whose group is held out."""

    def __init__(self, dataset: Dataset) -> None:
        self._known = {duplicate_key(r.text): "already in train" for r in dataset.splits["train"]}
        self._column = dataset.spec.data.columns.group
        held_out = dataset.splits["dev"] + dataset.splits["test"]
        self._held_out = [row.text for row in held_out]
        self._groups = {*map(self._group, held_out)} - {"", *map(self._group, dataset.train)}

    def new(self, rows: Sequence[Row], left_out: Counter[str]) -> list[Row]:
        kept, clusters = [], near_duplicate_keys([*(row.text for row in rows), *self._held_out])
        held_out = set(clusters[len(rows) :])
        for row, cluster in zip(rows, clusters, strict=False):
            key = duplicate_key(row.text)
            leaks = cluster in held_out or self._group(row) in self._groups
            if reason := HELD_OUT if leaks else self._known.get(key):
                left_out[reason] += 1
            else:
                kept.append(row)
                self._known[key] = "repeated"
        return kept

    def _group(self, row: Row) -> str:
        return column_value(row, self._column) if self._column else ""
