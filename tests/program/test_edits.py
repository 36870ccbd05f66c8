import re
from random import Random

import pytest

from promptopt.errors import InputError
from promptopt.program.changes import changes
from promptopt.program.edits import Add, Move, Remove, Replace, apply
from promptopt.program.items import Item, Program

RULES = """\
# note 1
decisions:  # note 2
  # note 3
  - id: a
    text: >-
      Folded text
      # with no comment in it
  # note 4

  - id: b
    text: 'Quoted #text'

# note 5
skips:
- {id: c, text: In flow style}
# note 6
-
  id: d
  text: Plain
# note 7
inline: [{id: e, text: One}, {id: f, text: Two}]  # note 8
empty: []  # note 9
bare:
# note 10
null_group: null
1:
    - id: kept
      text: Locked   # note 11
      locked: true
# note 12"""
TEXTS = [
    *("no", "1.0", "a: b", "# hash", "- dash", "*star", "{{ x }}", "'", '"', "頭痛", "2024-13-45"),
    *("two\nlines", " lead\n  more ", "gap\n\n# inside\n- x", "tab\there", "\x85a\u2028b", "x\n"),
    *("\ufeffa\x0cb\x00", "trailing \nspace", "😀\r\n😀"),
]


def rules(text):
    return Program("p", {"rules.yaml": text})


def content(program):
    return {key: (entry.group, entry.item.text) for key, entry in program.entries.items()}


def add(id, text="New", group="g", section="rules"):
    return Add(section=section, group=group, item=Item(id=id, text=text))


@pytest.mark.parametrize("seed", range(25))
def test_any_edits_do_what_they_say_and_keep_every_comment(seed):
    dice, program = Random(seed), rules(RULES)
    expected = content(program)
    groups = ["decisions", "skips", "inline", "empty", "bare", "null_group", "1", "new: one", "no"]
    for step in range(6):
        key, text = dice.choice(sorted(expected.keys() - {"kept"})), dice.choice(TEXTS)
        group, action = dice.choice(groups), dice.randrange(4)
        if action == 0:
            edit, expected[f"n{step}"] = add(f"n{step}", text, group), (group, text)
        elif action == 1:
            edit, expected[key] = Replace(item=Item(id=key, text=text)), (expected[key][0], text)
        elif action == 2:
            edit, expected[key] = Move(id=key, group=group), (group, expected[key][1])
        else:
            edit = Remove(id=key)
            del expected[key]
        program = apply(program, edit)
        assert content(program) == expected
    assert re.findall(r"# note (\d+)", program.files["rules.yaml"]) == [*map(str, range(1, 13))]


@pytest.mark.parametrize("text", TEXTS)
def test_any_text_comes_back_as_written(text):
    assert content(apply(rules(""), add("a", text), add("b", text))) == dict.fromkeys(
        "ab", ("g", text)
    )


def test_an_edit_leaves_other_lines_alone():
    before = "g:\n-   id: a   # why\n    text:   'A'\n\n# About h\nh:\n- id: b\n  text: B\n"
    after = apply(rules(before), add("c", "One\nTwo")).files["rules.yaml"]
    assert after == before.replace("'A'\n", "'A'\n- id: c\n  text: |-\n    One\n    Two\n")


def test_a_replaced_item_keeps_its_comments():
    program = rules('g:\n  - id: a  # why\n    text: "Old # text"  # more\n')
    after = apply(program, Replace(item=Item(id="a", text="New"))).files["rules.yaml"]
    assert after == "g:\n  # why\n  # more\n  - id: a\n    text: New\n"


@pytest.mark.parametrize("text", ["", "# note", "[]  # note", "---\n", "[{id: a, text: A}]"])
def test_an_instruction_joins_any_list(text):
    program = Program("p", {"instruction.yaml": text})
    after = apply(program, add("z", section="instruction"))
    assert list(after.entries) == [*program.entries, "z"]
    assert ("# note" in after.files["instruction.yaml"]) == ("# note" in text)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Remove(id="kept"), "locked"),
        (Move(id="kept", group="skips"), "locked"),
        (Replace(item=Item(id="kept", text="x")), "locked"),
        (Remove(id="absent"), "no item"),
        (add("a"), "taken"),
    ],
)
def test_an_edit_cannot_touch_locked_or_absent_items(edit, message):
    with pytest.raises(InputError, match=message):
        apply(rules(RULES), edit)


def test_changes_are_told_by_item():
    edits = Remove(id="a"), Replace(item=Item(id="b", text="x")), Move(id="c", group="bare")
    found = changes(rules(RULES), apply(rules(RULES), *edits, add("z")))
    assert {c.id: c.action for c in found} == {
        "a": "removed",
        "b": "changed",
        "c": "moved",
        "z": "added",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g:\n  - id: a\n    txet: A\n", r"rules.yaml:3: unknown key 'txet' .did you mean 'text'"),
        ("g:\n  - id: a\n    text: a: b\n", r"rules.yaml:3: mapping values"),
        ("g:\n  - {id: a, text: A}\n  - {id: a, text: B}\n", "used twice"),
        ("g:\n  - {id: a, text: A}\ng: []\n", "rules.yaml:3: .*duplicate"),
        ("g:\n  - id: a\n    text: 2024-13-45\n", "quotes"),
        ("g: &x [{id: a, text: A}]\nh: *x\n", "aliases"),
        ("g:\n  - Just a sentence\n", "rules.yaml:2"),
        ("- id: a\n  text: A\n", "rules.yaml"),
        ("g:\n  - {id: a, nearest: 3}\n", "must be a text"),
        ("- " * 2000, "rules.yaml"),
    ],
    ids=range(10),
)
def test_a_faulty_file_is_named_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        content(rules(text))
