import pytest

from promptopt.data.rows import Row, Span
from promptopt.data.text import digest
from promptopt.errors import InputError
from promptopt.kinds.spans.kind import Spans
from promptopt.kinds.starter import starter_template
from promptopt.program.items import Program
from promptopt.program.render import Prompt

KIND = Spans(["ache"], indexed=False)
JINJA = "{{ 7 * 7 }} {# {% endblock %} <b>&"


def prompt(template=None, train=(), **sections):
    files = {f"{name}.yaml": text for name, text in sections.items()}
    program = Program("p", {"template.jinja": template or starter_template(KIND), **files})
    return Prompt(program, KIND, {digest(row.text): row for row in train}, {})


def test_rows_and_rules_are_values_and_never_templates():
    rendered = prompt(rules=f"g: [{{id: a, text: '{JINJA}'}}]")
    assert f"- {JINJA}\n" in rendered.system
    assert rendered.ask(Row(JINJA + "\n")) == JINJA + "\n"


@pytest.mark.parametrize(
    ("system", "row", "message"),
    [
        ("{{ instrucion }}", "{{ text }}", "'instrucion' is undefined"),
        ("{{ text }}", "{{ text }}", "'text' is undefined"),
        ("{{ labels.__class__ }}", "{{ text }}", "unsafe"),
        ("{% include 'other' %}", "{{ text }}", "block system"),
        ("", "{{ text }} {{ gold }}", "'gold' is undefined"),
        ("", "Fixed", "must show"),
        ("{% if %}", "{{ text }}", "template.jinja:1"),
    ],
)
def test_a_faulty_template_is_refused(system, row, message):
    with pytest.raises(InputError, match=message):
        prompt(
            f"{{% block system %}}{system}{{% endblock %}}{{% block row %}}{row}{{% endblock %}}"
        )


@pytest.mark.parametrize("answer", ["{ache: [hip]}", "{ache: [toe, toe]}", "{pain: [toe]}", "toe"])
def test_an_example_must_fit_the_schema_and_its_text(answer):
    with pytest.raises(InputError, match=r"examples\.yaml:1: example 'a'"):
        prompt(examples=f"g: [{{id: a, text: my toe, answer: {answer}}}]")


def test_a_train_example_takes_the_current_gold_or_is_named_as_missing():
    examples = f"g: [{{id: a, row: '{digest('my toe')}'}}]"
    rendered = prompt(examples=examples, train=[Row("my toe", (Span(3, 6, "ache"),))])
    assert rendered.reply(rendered.examples["a"]) == '{"ache": ["toe"]}'
    with pytest.raises(InputError, match=rf"{digest('my toe')} \(item a\)"):
        prompt(examples=examples)


def test_the_ontology_cannot_add_a_label():
    with pytest.raises(InputError, match="'pain' is not one of the labels"):
        prompt(ontology="pain: [{id: a, text: Hurts}]")
