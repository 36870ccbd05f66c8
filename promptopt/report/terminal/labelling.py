"""Prints the results of `label`, `summarize`, and `eval` of frozen files."""

from promptopt.report.terminal.printing import (
    Result,
    plain,
    say,
    show_breakdown,
    show_usage,
    table,
    usage_line,
)
from promptopt.report.terminal.scores import show_scores

MOST_GROUPS = 20
MOST_TERMS = 15


def show_estimate(result: Result) -> None:
    waiting = f"{result['rows'] - result['labelled']:,} of {result['rows']:,} rows"
    if result["model"] is None:
        say(f"{waiting} would be labelled on this machine, with no language model.")
        return
    say(f"{waiting} would take about {usage_line(result['estimate'])}")
    show_breakdown(result)
    say(f"Up to {result['llm_rows']:,} rows would reach a language model. Nothing was sent.")


def show_labelled(result: Result) -> None:
    rows, failed = result["rows"], result["failed"]
    say(f"Labelled {rows - failed:,} of {rows:,} rows in {result['output']}")
    _show_dictionary(result)
    for error, count in result["errors"].items():
        where = (result["first_failed"] or {}).get(error)
        first = f" ({'first: ' * (count > 1)}{where})" if where else ""
        say(plain(f"  {count:,} failed: {error}{first}", "yellow"))
    if dropped := result["dropped"]:
        why = "not in the text, overlapping, or of an unknown type"
        say(plain(f"  {dropped:,} item{'s' * (dropped > 1)} dropped from answers: {why}", "yellow"))
    if failed > result["empty"]:
        say("Run the same command again to retry the failed rows.")
    if result["model"]:
        show_usage(result)
    if result["total_usage"] != result["usage"]:
        say(plain(f"With earlier runs: {usage_line(result['total_usage'])}", "dim"))


def show_chain_scores(result: Result) -> None:
    tasks = " > ".join(f"{t['task']} v{t['version']}" for t in result.get("tasks", [result]))
    pairs = ", on (post, term) pairs" if result["findings"] else ""
    say(tasks, f", with {result['model']}" if result["model"] else "", pairs)
    _show_dictionary(result)
    for error, count in result["errors"].items():
        say(plain(f"  {count:,} failed: {error}", "yellow"))
    show_scores(result)


def show_summary(result: Result) -> None:
    posts = result["labelled"] + result["failed"]
    told = " and ".join(result["distinct"])
    say(f"{result['rows']:,} rows hold {posts:,} distinct posts, told apart by {told}.")
    _show_dictionary(result)
    groups = result["groups"]
    _show_group("All posts", result, result["level"])
    for group in groups[:MOST_GROUPS]:
        values = (f"{name}: {value or '(empty)'}" for name, value in group["values"].items())
        _show_group(", ".join(values), group, result["level"])
    if len(groups) > MOST_GROUPS:
        say(f"\n{len(groups) - MOST_GROUPS:,} smaller groups are not shown. -o FILE writes all.")
    if result["output"]:
        say(f"\nWrote the whole table to {result['output']}")


def _show_group(title: str, group: Result, level: str) -> None:
    labelled, terms = group["labelled"], group["terms"]
    failed = f"{group['failed']:,} failed"
    say("\n", plain(title, "bold"))
    say(
        f"{labelled:,} labelled, {group['with_events']:,} with events; ",
        plain(f"{failed}, left out", "yellow") if group["failed"] else failed,
    )
    if terms:
        lines = (
            [
                t["term"],
                t["id"] or "",
                f"{t['posts']:,} of {labelled:,}",
                f"{t['posts'] / labelled:.1%}",
            ]
            for t in terms[:MOST_TERMS]
        )
        table([level, "id", "posts", "share"], lines, wrap=0)
    if len(terms) > MOST_TERMS:
        say(plain(f"and {len(terms) - MOST_TERMS:,} more. -o FILE writes all.", "dim"))


def _show_dictionary(result: Result) -> None:
    if terms := result.get("dictionary"):
        release = f"release {terms['release']}, " if terms["release"] else ""
        say(f"Dictionary {terms['sha256'][:12]}: {release}{terms['terms']:,} terms")
