"""The manual agrees with the product: its links, options, settings and command reference."""

import re

import pytest
from pydantic import TypeAdapter
from typer.main import get_command

from promptopt.cli import app
from promptopt.kinds.spec import KINDS
from promptopt.program import yaml_files
from promptopt.task.recipe import recipe_names
from promptopt.task.spec import TaskSpec
from tests.docs import reference
from tests.docs.pages import PAGES, ROOT, blocks, commands, prose

COMMANDS = get_command(app).commands
TASK_KEYS = {k: f for spec in (*KINDS.values(), TaskSpec) for k, f in spec.model_fields.items()}
TASK_KEYS.pop("kind")  # Each kind allows only its own name.

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def parse(name, *arguments):
    COMMANDS[name].make_context(name, [*arguments])


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference.page(), "Run `make docs`."


def test_every_help_fits_80_columns_and_has_an_example_that_parses():
    for name, text in reference.helps():
        example = re.search(r"Example: (promptopt .*?)\n\n", text, re.DOTALL)
        assert example, name
        [arguments] = commands(re.sub(r"\s+", " ", re.sub(r"(?<=\w-)\n\s+", "", example[1])))
        assert name in ("promptopt", arguments[0])
        parse(*arguments)
        assert max(map(len, text.splitlines())) <= 80, name
        assert name != "promptopt" or not re.search(r"\w\.\.\.", text), "A summary is cut short."


@every_page
def test_its_commands_and_settings_are_valid(page):
    for language, text in blocks(page):
        for arguments in commands(text) if language != "text" else ():
            parse(*arguments)
        if language == "yaml":
            for key, value in yaml_files.plain(yaml_files.load(text, page.name)).items():
                if field := TASK_KEYS.get(key):
                    TypeAdapter(field.rebuild_annotation()).validate_python(value)


@every_page
def test_its_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{name}#{anchor}"


def test_the_readme_lists_every_page_and_the_manual_every_recipe_and_benchmark():
    def absent(names, page):
        return [name for name in names if name not in (ROOT / page).read_text()]

    scripts = [p for p in ROOT.glob("benchmarks/*.py") if '"__main__"' in p.read_text()]
    assert not absent((f"docs/{page.name}" for page in ROOT.glob("docs/*.md")), "README.md")
    assert not absent((f"`{name}`" for name in recipe_names()), "docs/task-file.md")
    named = re.findall(r"`(\w+)[` ]", (ROOT / "docs/benchmarks.md").read_text())
    assert not {script.stem for script in scripts}.difference(named)
