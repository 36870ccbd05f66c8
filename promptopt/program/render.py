"""Renders a program once. Items and rows are values, never templates."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.resources import files
from traceback import walk_tb
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from promptopt.data.columns import column_value
from promptopt.data.data_file import IF_MISREAD
from promptopt.data.inputs import first_input, join_inputs, split_inputs
from promptopt.data.rows import Row
from promptopt.errors import InputError, suggestion
from promptopt.kinds.base import Kind, Unusable
from promptopt.program.items import TEMPLATE, Item, Program, Section
from promptopt.program.references import expand, phrase_references


class MissingRows(InputError):
    """A program refers to train rows that are not to hand."""


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


_JINJA = ImmutableSandboxedEnvironment(
    undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_JINJA.filters["json"] = as_json


@lru_cache(maxsize=64)
def compile_template(source: str) -> Template:
    return _JINJA.from_string(source)


@lru_cache
def product_template(package: str, name: str) -> Template:
    """One of the product's own prompts."""
    return compile_template((files(package) / name).read_text(encoding="utf-8"))


def render_block(template: Template, block: str, **values: Any) -> str:
    """The block's text, less the line break that ends it."""
    return "".join(template.blocks[block](template.new_context(values))).removesuffix("\n")


class Prompt:
    """A program with its references resolved and its fixed part rendered.

    `train` holds rows by the hash of their text, and `context` names the only columns that the
    template can see, so that no gold column reaches a model. `inputs` names the parts of a row's
    text, if it has several.
    """

    def __init__(
        self,
        program: Program,
        kind: Kind,
        train: Mapping[str, Row],
        phrases: Mapping[str, str],
        context: Sequence[str] = (),
        inputs: Sequence[str] = (),
    ) -> None:
        self.program, self.kind, self.inputs = program, kind, inputs
        self._phrases, self._context = phrases, context
        self._template = self._compile()
        self._require(train)
        self.system = self._block(
            "system",
            instruction=self._texts("instruction").get("", []),
            ontology=self._ontology(),
            rules=self._texts("rules"),
        )
        items = [entry.item for entry in program.section("examples") if not entry.item.drawn]
        self.examples = {
            item.id: train[item.row] if item.row else self._written(item) for item in items
        }
        if self.ask(Row("a"), example=True) == self.ask(Row("b"), example=True):
            raise InputError(f"{program.folder}/{TEMPLATE}: the row block must show {{{{ text }}}}")

    def ask(self, row: Row, *, example: bool = False) -> str:
        """The user's message for a row. A written example has no columns."""
        columns = self._context if row.columns or not example else ()
        context = {name: column_value(row, name) for name in columns}
        if not self.inputs:
            return self._block("row", text=self.kind.show(row), context=context)
        given = {self.inputs[0]: self.kind.show(first_input(row)), **split_inputs(row.text)[1]}
        text = "\n".join(f"{name}: {value}" for name, value in given.items())
        inputs = dict.fromkeys(self.inputs, "") | given
        return self._block("row", text=text, inputs=inputs, context=context)

    def row_of(self, texts: Sequence[str], context: Mapping[str, str]) -> Row:
        """A row with one text for each input."""
        others = dict(zip(self.inputs[1:], texts[1:], strict=True))
        return Row(join_inputs(texts[0], others), columns=context)

    def reply(self, example: Row) -> str:
        """The assistant's message for an example."""
        assert example.gold is not None
        return as_json(self.kind.answer(example, example.gold))

    def _compile(self) -> Template:
        path = f"{self.program.folder}/{TEMPLATE}"
        try:
            template = compile_template(self.program.template)
        except TemplateSyntaxError as error:
            raise InputError(f"{path}:{error.lineno}: {error.message}") from None
        if not {"system", "row"} <= template.blocks.keys():
            raise InputError(f"{path}: needs a block named system and a block named row")
        return template

    def _block(self, name: str, **values: Any) -> str:
        template, values = self._template, {**self.kind.template_values, **values}
        try:
            return render_block(template, name, **values)
        except Exception as error:  # A user's template can raise anything.
            frames = walk_tb(error.__traceback__)
            own = [at for frame, at in frames if frame.f_code.co_filename == template.filename]
            line = f":{template.get_corresponding_lineno(own[-1])}" if own else ""
            unknown = re.fullmatch(r"'(\w+)' is undefined", str(error))
            close = suggestion(unknown[1], values) if unknown else ""
            raise InputError(
                f"{self.program.folder}/{TEMPLATE}{line}: block {name}: {error}{close}"
            ) from None

    def _require(self, train: Mapping[str, Row]) -> None:
        items = [entry.item for entry in self.program.entries.values()]
        missing = [f"{i.row} (item {i.id})" for i in items if i.row and i.row not in train]
        missing += sorted(phrase_references(self.program) - self._phrases.keys())
        if self.program.draws_on_train and not train:
            missing.append("all of train, which its examples are drawn from")
        if missing:
            raise MissingRows(
                f"{self.program.folder} refers to train rows that are missing: "
                f"{', '.join(missing)}. Put back the data that the task file names, or remove "
                f"those items. {IF_MISREAD}"
            )

    def _texts(self, section: Section) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for _, group, item in self.program.section(section):
            groups.setdefault(group, []).append(expand(item.text or "", self._phrases).strip())
        return groups

    def _ontology(self) -> dict[str, list[str]]:
        ontology = self._texts("ontology")
        if unknown := sorted(ontology.keys() - self.kind.shown_labels):
            label, known = unknown[0], self.kind.shown_labels
            raise InputError(
                f"{self.program.place('ontology', label)}: {label!r} is not one of the labels"
                f"{suggestion(label, known)}: {', '.join(known)}"
            )
        return ontology

    def _written(self, item: Item) -> Row:
        text = expand(item.text or "", self._phrases)
        try:
            return Row(text, self.kind.read_example(item.answer, text))
        except Unusable as error:
            raise InputError(
                f"{self.program.place('examples', item.id)}: example {item.id!r}: {error}"
            ) from None
