"""Code outside `kinds/` must work for any kind, and a kind must be able to store its values."""

import ast
import json
from pathlib import Path

import pytest

import promptopt
from promptopt.data.rows import Event, Span
from promptopt.errors import InputError
from promptopt.kinds.classify import Classify
from promptopt.kinds.link.kind import Link
from promptopt.kinds.spans.kind import Spans
from promptopt.kinds.spec import KINDS
from promptopt.task.spec import parse_task

SOURCE = Path(promptopt.__file__).parent
KIND_CLASSES = {"Classify", "Spans", "Link", "Events", "Naming", "Describing"}
KIND_CLASSES |= {"MultiLabel", "RecordKind", "CorrectableRecord"}
KIND_CLASSES |= {spec.__name__ for spec in KINDS.values()}


def questions(source):
    """The lines that import a kind's class, compare with a kind's name, or test a value's type."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.ImportFrom(module, names) if (module or "").startswith("promptopt.kinds"):
                if KIND_CLASSES & {alias.name for alias in names}:
                    yield node.lineno
            case ast.Compare() | ast.Match():
                texts = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                if "kind" in ast.unparse(getattr(node, "subject", node)) and texts & KINDS.keys():
                    yield node.lineno
            case ast.Call(ast.Name("isinstance"), [ast.Attribute(attr="gold" | "value"), types]):
                if ast.unparse(types) in ("str", "tuple"):
                    yield node.lineno


@pytest.mark.parametrize(
    "source",
    [
        "from promptopt.kinds.spans.kind import Spans",
        "kind.name == 'spans'",
        "spec.kind_spec.kind in ('link', 'classify')",
        "match kind.name:\n    case 'link': pass",
        "isinstance(row.gold, str)",
    ],
)
def test_the_check_sees_each_way_of_asking(source):
    assert list(questions(source)) == [1]


def test_nothing_outside_kinds_asks_which_kind_it_holds():
    # `data` holds no kind: it reads the gold from which `init` infers one.
    paths = (p.relative_to(SOURCE) for p in SOURCE.rglob("*.py"))
    outside = [path for path in paths if path.parts[0] not in ("kinds", "data")]
    assert len(outside) > 100
    assert not [f"{p}:{line}" for p in outside for line in questions((SOURCE / p).read_text())]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Classify(["0", "1"], "1", {}), "1"),
        (Spans(["ADE"]), (Span(0, 4, "ADE"), Span(6, 9, "ADE"))),
        (Spans(["ADE"]), ()),
        (Link(None), ("10022437", "10019211")),
        (
            Link(None).events(),
            (Event(0, 4, "ADE", "10022437", 0.5), Event(5, 6, "ADE", None, None)),
        ),
        (Link(None).describing(), "trouble sleeping"),
    ],
)
def test_a_value_survives_json(kind, value):
    assert repr(kind.load(json.loads(json.dumps(kind.dump(value))))) == repr(value)


def task(keys):
    return parse_task(f"format: 1\n{keys}\nmodel: m\ndata: {{train: t.csv}}\n", "t.yaml")


def test_another_kinds_keys_are_allowed_where_they_ask_for_nothing():
    plain = "kind: classify\nlabels: [a, b]"
    assert task(f"{plain}\nstyle: quotes\ndictionary: null") == task(plain)
    assert task("kind: spans\nlabels: [a]\npositive: a") == task("kind: spans\nlabels: [a]")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("kind: span\nlabels: [a]", "t.yaml:2: no kind 'span'.*spans"),
        ("kind: spans\nlables: [a]", "t.yaml:3: unknown key 'lables'.*labels"),
        ("kind: spans\nlabels: [a]\nanalist: m", "t.yaml:4: unknown key 'analist'.*analyst"),
        ("kind: classify\nlabels: [a, b]\npositive: c", "t.yaml:4: positive: 'c' is not among"),
        ("kind: classify\nlabels: [a]", "t.yaml: a classify task needs at least two labels"),
        ("kind: classify\nlabels: [a, b]\nstyle: indices", "only a spans task has a style"),
        ("kind: spans\nlabels: [a]\nlevel: pt", "only a link task has a dictionary"),
        ("kind: link", "t.yaml: dictionary: Field required"),
    ],
)
def test_a_wrong_key_is_named_with_its_line(keys, message):
    with pytest.raises(InputError, match=message):
        task(keys)
