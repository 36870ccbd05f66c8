"""The result of `prevalence`, on the terminal and as the lines of a table."""

from collections.abc import Iterator
from typing import Any

from promptopt.report.terminal.printing import plain, say, table, usage_line
from promptopt.results import Estimate, Estimates, PrevalenceResult

MOST_LABELS, MOST_LINES = 20, 120
_HEADERS = ["label", "count", "raw", "corrected", "95% interval"]


def show_prevalence(result: PrevalenceResult) -> None:
    failed = f", of which {result['failed']:,} failed" * bool(result["failed"])
    basis = f"{result['basis_rows']:,} {result['basis']} rows"
    say(f"{result['rows']:,} rows{failed}. Corrected with {basis}.")
    estimates = result["estimates"][:MOST_LABELS]
    lines = (
        [*_line(e), "-" if e["more_rows"] is None else f"{e['more_rows']:,}"] for e in estimates
    )
    table([*_HEADERS, "more checks to halve it"], lines, wrap=0)
    grouped = [
        [*(value or "(empty)" for value in group["values"].values()), f"{group['rows']:,}", *line]
        for at in range(len(estimates))
        for group in result["groups"]
        for line in [_line(group["estimates"][at])]
    ]
    if grouped:
        say()
        table([*result["by"], "rows", *_HEADERS], grouped[:MOST_LINES], wrap=len(result["by"]) + 1)
    if len(result["estimates"]) > MOST_LABELS or len(grouped) > MOST_LINES:
        say(plain("Not every line is shown. -o FILE writes them all.", "dim"))
    if any(e["share"] is None for part in (result, *result["groups"]) for e in part["estimates"]):
        say("A dash means that the error rates are too poor, or do not fit the count.")
    for assumption in result["assumptions"]:
        say(plain(f"Assumed: {assumption}", "yellow"))
    if result["basis"] != "checked":
        command = f"promptopt review {result['task']} {result['labelled']} --random -o sample.xlsx"
        say(f"To measure the errors in this file itself: {command}")
    if result["usage"]["calls"]:
        say(plain(f"Used {usage_line(result['usage'])}", "dim"))


def table_lines(result: PrevalenceResult) -> Iterator[dict[str, Any]]:
    """A line for each group and label, or for each label if there are no groups."""
    groups: list[tuple[dict[str, str], Estimates]]
    groups = [(group["values"], group) for group in result["groups"]]
    for values, part in groups or [({}, result)]:
        for estimate in part["estimates"]:
            low, high = estimate["interval"]
            figures = {
                **{key: estimate[key] for key in ("label", "count", "raw", "share")},
                **{"low": low, "high": high},
                **{key: part[key] for key in ("rows", "failed", "checked", "method")},
            }
            yield {f"by_{k}" if k in figures else k: v for k, v in values.items()} | figures


def _line(estimate: Estimate) -> list[str]:
    low, high = map(_percent, estimate["interval"])
    shares = map(_percent, (estimate["raw"], estimate["share"]))
    return [estimate["label"], f"{estimate['count']:,}", *shares, f"{low} to {high}"]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"
