"""Prints the results of `train` and `ablate`."""

from promptopt.report.terminal.printing import (
    Result,
    between,
    figure,
    plain,
    say,
    show_usage,
    table,
)

_SHOWN = ("precision", "recall", "acc_at_5", "acc_at_10")


def show_training(result: Result) -> None:
    extra = {"model-made rows": result["extra"]} if result["extra"] else {}
    for name, summary in (extra | result["stages"]).items():
        say(plain(name, "bold"))
        for note in summary["notes"]:
            say(f"  {note}")
    headline = plain(f"{result['task']} v{result['version']}", "bold")
    if dev := result["dev"]:
        score = f"dev {dev['objective']} {figure(dev['score'])} (95%: {between(dev['interval'])})"
        say("\n", headline, f": {score}; optimistic, since dev chose the fit")
        say(f"{dev['failed']:,} of {dev['rows']:,} rows failed.")
    else:
        say("\n", headline, ": it learnt from dev, so only test can score it" * result["final"])
    if result["usage"]["calls"]:
        show_usage(result)


def show_ablation(result: Result) -> None:
    lines = result["variants"]
    name = f"v{result['version']}" if result["version"] else "(edited working copy)"
    model = f", with {result['model']}" if result["model"] else ""
    say(f"{result['task']} {name} on {result['rows']:,} {result['split']} rows{model}\n")
    metrics = [metric for metric in _SHOWN if metric in lines[0]["metrics"]]
    table(
        ["", lines[0]["objective"], "95%", *metrics, "LLM", "calls", "cost"],
        (
            [
                _title(line, result["rows"]),
                figure(line["score"]),
                "{:.2f}-{:.2f}".format(*line["interval"]),
                *(figure(line["metrics"][metric]) for metric in metrics),
                f"{line['llm_share']:.0%}",
                f"{line['estimate']['calls']:,}",
                "?" if (cost := line["estimate"]["cost"]) is None else f"${cost:,.2f}",
            ]
            for line in lines
        ),
        wrap=0,
    )
    if by := lines[0].get("by_column"):
        _show_groups(by["column"], lines)
    say(plain("\nCalls and cost are estimates for each line alone, with nothing cached.", "dim"))
    show_usage(result)


def _title(line: Result, rows: int) -> str:
    scored = f" ({line['rows']:,} rows)" if line["rows"] < rows else ""
    return str(line["name"]) + scored + (f" ({line['failed']:,} failed)" if line["failed"] else "")


def _show_groups(column: str, lines: list[Result]) -> None:
    metric = lines[0]["objective"].partition("/")[0]
    metric = metric if metric in lines[0]["metrics"] else next(iter(lines[0]["metrics"]))
    groups = list(lines[0]["by_column"]["groups"])
    say()
    table(
        [f"{metric} by {column}", *groups, "mean"],
        (
            [
                line["name"],
                *(figure(line["by_column"]["groups"].get(g, {}).get(metric)) for g in groups),
                figure(line["by_column"]["mean"][metric]),
            ]
            for line in lines
        ),
        wrap=0,
    )
