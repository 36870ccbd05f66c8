"""Gives the windows of positive train rows labels of their own: negative, positive or ambiguous."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from promptopt.data.rows import Row
from promptopt.errors import InputError
from promptopt.stages.encoder.spec import EncoderSpec
from promptopt.stages.encoder.stage import windows_of
from promptopt.training.context import Trainee, TrainingContext
from promptopt.util.files import write_text

NEGATIVE, POSITIVE, AMBIGUOUS = range(3)
_NAMES = ("negative", "positive", "ambiguous")

type Labelled = list[tuple[Row, int]]


async def categorised(
    job: TrainingContext, trainee: Trainee[EncoderSpec], rows: Sequence[Row]
) -> tuple[Labelled, list[str]]:
    """The rows to train on, and notes for the user.

    The gold always stands. A negative row's windows are all negative. A positive row is trained
    on whole if it was not asked about, an answer failed, or no window of it was flagged.
    """
    spec, nothing, random = trainee.spec, trainee.kind.nothing, Random(job.options.seed)
    assert spec.categories
    windows = {id(r): [replace(r, text=text) for text in windows_of(spec, r)] for r in rows}
    positives = [row for row in rows if row.gold != nothing]
    negatives = [window for row in rows if row.gold == nothing for window in windows[id(row)]]
    asked: list[Row] = []
    for row in random.sample(positives, len(positives)):
        if len(asked) + len(windows[id(row)]) <= (spec.categories.limit or float("inf")):
            asked += windows[id(row)]
    sampled = random.sample(negatives, min(spec.categories.negatives, len(negatives)))
    answers = dict(
        zip(map(id, [*asked, *sampled]), await _ask(job, spec, [*asked, *sampled]), strict=True)
    )
    labelled = [(window, NEGATIVE) for window in negatives]
    for row in positives:
        own = [(w, found[0]) for w in windows[id(row)] if (found := answers.get(id(w)))]
        usable = len(own) == len(windows[id(row)]) and any(target for _, target in own)
        labelled += own if usable else [(row, POSITIVE)]
    listing = job.folder / f"{spec.name}-windows.jsonl"
    write_text(listing, "".join(_line(w, answers[id(w)]) for w in (*asked, *sampled)))
    counts = Counter(_NAMES[found[0]] if (found := answers[id(w)]) else "failed" for w in asked)
    suspects = sum(found[0] == POSITIVE for w in sampled if (found := answers[id(w)]))
    lacking = "" if counts["ambiguous"] else " None is ambiguous, so that label cannot be learnt."
    return labelled, [
        f"Model-labelled {len(asked):,} windows of positive rows: "
        f"{', '.join(f'{count:,} {name}' for name, count in counts.most_common())}.{lacking}",
        f"{suspects:,} of {len(sampled):,} negative windows look positive; they stay negative.",
        f"Each is listed in {listing.relative_to(job.dataset.root)}.",
    ]


async def _ask(
    job: TrainingContext, spec: EncoderSpec, windows: list[Row]
) -> list[tuple[int, list[str]] | None]:
    """Each window's label and the prompts that said yes; None if any of them failed."""
    assert spec.categories
    flags: list[list[str] | None] = [[] for _ in windows]
    for stage in job.pipeline.stages[spec.name].inner:
        if stage.kind.nothing is None:
            raise InputError(f"The category {stage.name!r} must ask for two labels, one positive.")
        job.on_status(f"asking {stage.name} about {len(windows):,} windows")
        for at, prediction in enumerate(await stage.predict(windows, job.context)):
            if (found := flags[at]) is None or prediction.value is None:
                flags[at] = None
            elif prediction.value != stage.kind.nothing:
                found.append(stage.name)
    clear = {prompt.name for prompt in spec.categories.positive}
    return [
        None if f is None else (POSITIVE if clear & {*f} else AMBIGUOUS if f else NEGATIVE, f)
        for f in flags
    ]


def _line(window: Row, answers: tuple[int, list[str]] | None) -> str:
    line = {
        "row": window.where,
        "text": window.text,
        "row_label": window.gold,
        "window_label": answers and _NAMES[answers[0]],
        "categories": answers and answers[1],
        "labelled_by": "model",
    }
    return json.dumps(line, ensure_ascii=False) + "\n"
