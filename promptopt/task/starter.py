"""The first version of a prompt program: the best that labels, guideline and train allow."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

from promptopt.data.rows import Row
from promptopt.data.text import byte_size, digest, words
from promptopt.kinds.base import Kind
from promptopt.kinds.cue_phrases import CuePhrases
from promptopt.kinds.starter import starter_template, starter_wording
from promptopt.program import yaml_files
from promptopt.program.edits import Add
from promptopt.program.items import TEMPLATE, Item, Program
from promptopt.program.render import compile_template
from promptopt.stages.train_pool import TrainPool
from promptopt.task.recipe import Wording, recipe_file
from promptopt.task.sampling import balanced

EXAMPLES, MOST_EXAMPLES = 8, 16
EXAMPLE_BYTES = 12_000
"""In all: half of what a prompt may grow to, which leaves a small model room for the text."""
TERMS_IN_ALL, TERMS_A_LABEL = 240, 10
DENSE = 0.9
"""Past this share of texts with something to find, the model is not told to expect nothing."""

VETTED = 3
"""This many times the examples needed are checked against the rest of train."""
_GENERIC = {
    *("yes", "y", "true", "t", "positive", "pos", "label", "labels", "class", "category"),
    *("gold", "target", "answer", "annotation", "output"),
}

HEADINGS = {
    "instruction.yaml": "# The request. `locked: true` keeps proposers off any item.\n",
    "ontology.yaml": "# What each label means: a list of items under each label.\n",
    "rules.yaml": "# Rules, in groups of your choosing.\n",
    "examples.yaml": (
        "# Examples, in categories of your choosing. Each has `text` and `answer`; or `row`, the\n"
        "# hash of a train row; or a number of train rows, as `nearest` (retrieved for each text)\n"
        "# or `train` (the same for every text); or `phrases`, to say how train labels them.\n"
    ),
}


def starter_program(
    folder: str,
    kind: Kind,
    train_pool: TrainPool,
    *,
    own: Wording,
    task: str,
    question: str | None,
    gold_column: str | None,
    guideline: str,
    prompt: str,
    descriptions: Mapping[str, str],
    inputs: Sequence[str],
    seed: int,
    is_clean: Callable[[str], bool],
    list_terms: bool = True,
) -> Program:
    """`is_clean` vets the lists of terms, which can match a corpus row by chance.

    A `prompt` of the user's gets no wording or examples of ours, since it is the baseline to beat.
    """
    template = recipe_file(own.template) if own.template else starter_template(kind)
    described = [
        Add(section="ontology", group=label, item=Item(id=f"meaning-{number}", text=text))
        for number, (label, text) in enumerate(descriptions.items(), start=1)
        if label in kind.shown_labels
    ]
    if prompt:
        edits = [*_paragraphs("prompt", prompt), *_paragraphs("guideline", guideline, locked=True)]
        return _program(folder, template, edits + described)
    wording = yaml_files.load(starter_wording(kind), "starter")
    values: dict[str, Any] = {
        **kind.template_values,
        "task": _spaced(task),
        "question": question,
        "inputs": inputs,
        "labels": kind.shown_labels,
        "dense": sum(row.gold != kind.nothing for row in train_pool.rows)
        > DENSE * len(train_pool.rows),
    }
    for label, shown in zip(kind.labels, kind.shown_labels, strict=True):
        values["negative" if label == kind.nothing else "positive"] = shown
    names = values.get("positive"), gold_column
    values["subject"] = _spaced(next((n for n in names if n and _says_something(n)), task))
    instruction = Item(id="task", text=_say(own.instruction or wording["instruction"], **values))
    edits = [Add(section="instruction", item=instruction), *described]
    if own.guideline or own.from_train:
        edits += _paragraphs("guideline", guideline, locked=True)
    for group, rules in (own.rules if own.instruction else wording["rules"] | own.rules).items():
        items = (Item(id=key, text=_say(text, **values)) for key, text in rules.items())
        edits += [Add(section="rules", group=group, item=item) for item in items]
    if own.from_train:
        phrases = CuePhrases(kind, train_pool.rows)
        edits += _terms(kind, phrases, wording, is_clean) if list_terms else ()
        edits += _examples(kind, train_pool, phrases, Random(seed))
    return _program(folder, template, edits)


def _paragraphs(stem: str, text: str, *, locked: bool = False) -> Iterator[Add]:
    for number, part in enumerate(filter(str.strip, re.split(r"\n\s*\n", text)), start=1):
        item = Item(id=f"{stem}-{number}", text=part.strip(), locked=locked)
        yield Add(section="instruction", item=item)


def _program(folder: str, template: str, additions: Sequence[Add]) -> Program:
    """Each file is written once: applying the edits would read it again for every item."""
    sections: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for add in additions:
        sections.setdefault(add.section, {}).setdefault(add.group, []).append(add.item.written())
    files = {TEMPLATE: template, **HEADINGS}
    for name, groups in sections.items():
        files[f"{name}.yaml"] += yaml_files.dump(groups[""] if name == "instruction" else groups)
    return Program(folder, files)


def _spaced(name: str) -> str:
    return name.replace("_", " ").replace("-", " ")


def _says_something(name: str) -> bool:
    """Whether a label's or a column's name tells what the task is about."""
    return not all(word.isdigit() or word in _GENERIC for word in words(_spaced(name)))


def _say(template: str, **values: Any) -> str:
    return compile_template(template).render(**values)


def _terms(
    kind: Kind, terms: CuePhrases, wording: Any, is_clean: Callable[[str], bool]
) -> Iterator[Add]:
    count = min(TERMS_A_LABEL, TERMS_IN_ALL // len(kind.labels))
    for number, (label, shown) in enumerate(zip(kind.labels, kind.shown_labels, strict=True), 1):
        typical = terms.typical(shown, count) if label != kind.nothing else []
        if typical and not is_clean(_say(wording["terms"], terms=typical)):
            offered, typical = typical, []
            for term in offered:
                typical += [term] * is_clean(_say(wording["terms"], terms=[*typical, term]))
        if typical:
            item = Item(id=f"terms-{number}", text=_say(wording["terms"], terms=typical))
            yield Add(section="ontology", group=shown, item=item)


def _examples(
    kind: Kind, train_pool: TrainPool, phrases: CuePhrases, random: Random
) -> Iterator[Add]:
    """Of ordinary length, spread over the labels, and labelled as the rest of train would have it.

    At least half of train stays to be scored.
    """

    def stratum(row: Row) -> str:
        return kind.stratum(row.gold or ())

    rows: list[Row] = sorted(train_pool.by_hash.values(), key=lambda row: (len(row.text), row.text))
    ordinary = rows[len(rows) // 8 : len(rows) * 3 // 4]
    count = min(max(EXAMPLES, len(kind.labels)), MOST_EXAMPLES, len(rows) // 2)
    drawn = balanced(ordinary, stratum, random)
    chosen = []
    for name, wanted in Counter(map(stratum, drawn[:count])).items():
        vetted = [row for row in drawn if stratum(row) == name][: VETTED * wanted]
        chosen += sorted(vetted, key=phrases.contradictions)[:wanted]
    while sum(byte_size(row.text) for row in chosen) > EXAMPLE_BYTES:
        chosen.remove(max(chosen, key=lambda row: len(row.text)))
    random.shuffle(chosen)
    for number, row in enumerate(chosen, start=1):
        item = Item(id=f"example-{number}", row=digest(row.text))
        yield Add(section="examples", group="typical", item=item)
