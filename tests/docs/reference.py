"""Prints docs/commands.md, from the command line's own help."""

from typer.main import get_command

from promptopt.cli import app

HEAD = """\
# Commands

`make docs` writes this page from `--help`. Progress and notices go to stderr, and `--json` puts
one object on stdout. Add `--debug` to see a traceback.

| Exit status | Means |
|---|---|
| 0 | Done |
| 1 | Stopped, and the same command resumes it; or a check was not met |
| 2 | Bad input or usage |
| 3 | Done, but some rows failed |
"""


def helps():
    """Each command's name and help, as a terminal of 80 columns shows it."""
    root = get_command(app)
    top = root.context_class(root, info_name="promptopt", terminal_width=78)
    yield "promptopt", root.get_help(top)
    for name, command in root.commands.items():
        yield name, command.get_help(command.context_class(command, top, name))


def page():
    return HEAD + "".join(f"\n## {name}\n\n```text\n{text}\n```\n" for name, text in helps())


if __name__ == "__main__":
    print(page(), end="")
