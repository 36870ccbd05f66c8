"""The end of a run: what was tried, what it costs to use, and what test shows."""

from shutil import get_terminal_size
from textwrap import fill

from promptopt.report.terminal.printing import (
    between,
    figure,
    plain,
    say,
    show_usage,
    table,
    usage_line,
)
from promptopt.results import OptimizeResult, RunEstimate, Tried

_STOPPED = {
    "rounds": "the analyst had all its rounds",
    "budget": "the budget ran out",
    "plateau": "nothing more was found to try",
}


def show_run(result: OptimizeResult) -> None:
    first, last = f"v{result['first_version']}", f"v{result['version']}"
    stopped = _STOPPED[result["stopped"] or "plateau"]
    say(f"The search ended because {stopped}.")
    say(f"Details are in runs/{result['run']}/.\n")
    if result["tried"]:
        headers = ["change", "to", "gain (95%)", "rows", "tokens/row", "$/1,000", "kept"]
        table(headers, map(_line, result["tried"]), wrap=0)
        say()
    splits = {"dev (optimistic)": result["dev"], "test": result["test"]}
    splits |= {"cross-validated (optimistic)": result["cv"]} if result["cv"] else {}
    scored = {name: split for name, split in splits.items() if split["after"] is not None}
    table(
        [result["objective"], first, last, "95% interval", "failed rows"],
        (
            [name, figure(s["before"]), figure(s["after"]), between(s["interval"]), s["failed"]]
            for name, s in scored.items()
        ),
    )
    looks = result["looks"]
    say(plain(f"Prompts scored so far: {looks['dev']} on dev, {looks['test']} on test.", "dim"))
    show_usage(result)
    say()
    width = get_terminal_size().columns
    if constant := result["no_better_than"]:
        answer = "nothing" if constant["answer"] is None else repr(constant["answer"])
        warning = f"The labeller does no better than always answering {answer}, which scores"
        say(fill(f"{warning} {figure(constant['score'])}.", width))
    say(plain(fill(conclusion(result), width), "bold"))


def conclusion(result: OptimizeResult) -> str:
    """What the run has shown, in one sentence."""
    test, name, last = result["test"], result["objective"], f"v{result['version']}"
    if cv := result["cv"]:
        return (
            f"No gain shown: {name} went from {figure(cv['before'])} to {figure(cv['after'])} "
            f"(95%: {between(cv['interval'])}) in cross-validation, but those {cv['rows']:,} rows "
            f"chose {last}; label a test split to find out."
        )
    if test["after"] is None:
        return (
            f"No gain shown: dev chose {last}, so its {name} of {figure(result['dev']['after'])} "
            "is optimistic; label a test split to find out."
        )
    low, high = test["gain_interval"]
    gain = f"{test['after'] - (test['before'] or 0):+.3f} (95%: {low:+.3f} to {high:+.3f})"
    scores = f"from {figure(test['before'])} to {figure(test['after'])}"
    if result["gain_shown"]:
        return f"Test {name} rose {scores} with {last}, a gain of {gain}."
    found = f"test {name} went {scores}, {gain}"
    if result["version"] == result["first_version"]:
        found = f"{last} stands, with a test {name} of {figure(test['after'])}"
    remedy = "more labelled rows, a stronger --model, or an encoder (`promptopt train`) may help"
    if needed := result["test_rows_needed"]:
        remedy = f"about {needed - test['rows']:,} more test rows would show a gain of that size"
    return f"No gain shown: {found}; {remedy}."


def _line(tried: Tried) -> list[str]:
    low, high = tried["gain_interval"] or (0, 0)
    cost, tokens = tried["cost_per_1000"], tried["tokens_per_row"]
    return [
        tried["name"],
        f"v{tried['parent']}",
        f"{tried['gain']:+.3f} ±{(high - low) / 2:.3f}",
        f"{tried['rows']:,}",
        f"{tokens or 0:,}",
        "-" if cost is None else f"{cost:,.2f}",
        f"v{tried['version']}" if tried["version"] else "",
    ]


def show_estimate(result: RunEstimate) -> None:
    say("Nothing was sent. A run would use:")
    say(f"  at most   {usage_line(result['estimate'])}")
    say(f"  at least  {usage_line(result['least'])}")
    if "max_calls" in result:
        say(f"It would stop before {result['max_calls']:,} calls.")
    if "max_cost" in result:
        say(f"It would stop before ${result['max_cost']:g}.")
