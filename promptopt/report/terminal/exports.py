"""`log` as a Markdown or CSV table, in which a reason stays text."""

import csv
import re
from io import StringIO
from operator import itemgetter

from promptopt.data.formulas import escape
from promptopt.report.terminal.printing import Result, between, figure, plain, verbatim

_ABOUT = ("objective", "model", "by", "gate", "why")

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)
"""What can start emphasis, code, a link, HTML, an entity, mathematics or a new cell."""


def log_as_markdown(result: Result) -> None:
    """Newest first, for reading."""
    lines = [["version", "hash", "dev (95%)", "test (95%)", *_ABOUT]]
    lines.append(["---"] * len(lines[0]))
    for v in reversed(result["versions"]):
        scores = (_last(v, split) for split in ("dev", "test"))
        figures = [s and f"{figure(s['score'])} ({between(s['interval'])})" for s in scores]
        cells = [f"v{v['version']}", v["hash"][:8], *figures, *_about(v)]
        lines.append([_MARKUP.sub(r"\\\g<0>", _line(cell or "-")) for cell in cells])
    verbatim("".join(f"| {' | '.join(cells)} |\n" for cells in lines))


def log_as_csv(result: Result) -> None:
    """Oldest first and unrounded, for plotting."""
    figures = [f"{split}{end}" for split in ("dev", "test") for end in ("", "_low", "_high")]
    table = csv.writer(text := StringIO(), lineterminator="\n")
    table.writerow(["version", "hash", "created", *figures, *_ABOUT])
    for v in result["versions"]:
        scores = (_last(v, split) for split in ("dev", "test"))
        numbers = [n for s in scores for n in ((s["score"], *s["interval"]) if s else [""] * 3)]
        words = [escape(_line(cell)) for cell in (v["hash"], v["created"], *_about(v))]
        table.writerow([v["version"], *words[:2], *numbers, *words[2:]])
    verbatim(text.getvalue())


def _last(version: Result, split: str) -> Result | None:
    """A line names one model and one objective, so it leaves out a score by any other."""
    scores, basis = version["scores"], itemgetter("model", "objective")
    alike = (score for score in reversed(scores) if basis(score) == basis(scores[-1]))
    return next((score for score in alike if score["split"] == split), None)


def _about(version: Result) -> list[str]:
    objective = version["scores"][-1]["objective"] if version["scores"] else ""
    why = version["reason"] + " (scored on older gold)" * version["older_gold"]
    return [objective, *(version[key] or "" for key in ("model", "proposer", "gate")), why]


def _line(text: str) -> str:
    return str(plain(" ".join(text.split())))
