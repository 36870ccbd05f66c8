"""Prints docs/commands.md, from the command line's own help."""

import re
import textwrap
from collections import Counter

from typer.main import get_command

from promptopt.cli import app

WIDTH = 100
SHARED_BY = 3
"""An option that reads the same in this many commands is described once."""

HEAD = """\
# Commands

`make docs` writes this page from `--help`, which also gives an example of each command. Progress
goes to stderr. `--json` puts one object on stdout, and `--debug` shows a traceback.

| Exit status | Meaning |
|---|---|
| 0 | The command is done. |
| 1 | It stopped, and the same command resumes it; or a check was not met. |
| 2 | The input or an option is wrong. |
| 3 | It is done, but some rows failed. |
"""


def contexts():
    """The program's context, and then each command's, for a terminal of 80 columns."""
    root = get_command(app)
    yield (top := root.context_class(root, info_name="promptopt", terminal_width=78))
    for name, command in root.commands.items():
        yield command.context_class(command, top, name)


def helps():
    """Each command's name and help."""
    return [(context.info_name, context.get_help()) for context in contexts()]


def parameters(context):
    """The form and help of each, less `--json` and those whose help says nothing."""
    for parameter in context.command.params:
        record = parameter.get_help_record(context)
        if record and parameter.help and "--json" not in parameter.opts:
            form = re.sub(r"<(int|float) range>", r"<\1>", record[0])
            yield form, re.sub(r" +", " ", record[1])
        elif record and parameter.param_type_name == "option" and not parameter.help:
            yield record


def listing(context, records):
    formatter = context.formatter_class(width=WIDTH)
    if records:
        with formatter.indentation():
            formatter.write_dl(records, col_max=32)
    return formatter.getvalue()


def fill(text, indent=""):
    indents = {"initial_indent": indent, "subsequent_indent": indent * 2}
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, **indents)


def section(context, shared):
    records = list(parameters(context))
    about = " ".join(context.command.help.split("Example:")[0].split())
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
    body = f"{usage}\n{listing(context, [record for record in records if record not in shared])}"
    if names := [record[0].split()[0].rstrip(",") for record in records if record in shared]:
        body += fill(f"Shared: {' '.join(names)}", "  ") + "\n"
    return f"\n## {context.info_name}\n\n{fill(about)}\n```text\n{body}```\n"


def page():
    top, *commands = contexts()
    uses = Counter(record for context in commands for record in parameters(context))
    shared = [
        record for record, count in uses.items() if count >= SHARED_BY and record[0][0] == "-"
    ]
    common = f"\n## Shared options\n\n```text\n{listing(top, shared)}```\n"
    return HEAD + common + "".join(section(context, shared) for context in commands)


if __name__ == "__main__":
    print(page(), end="")
