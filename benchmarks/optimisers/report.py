"""The table and the plot for one results folder."""

from pathlib import Path
from statistics import fmean

from benchmarks.optimisers.job import METHODS, OURS, PEER_OPTIMISERS
from benchmarks.optimisers.runs import Result

Runs = list[Result]

HEAD = (
    *("Method", "Test F1", "By seed", "95% interval", "Search calls"),
    *("Calls to the final prompt", "Search tokens", "Labelling tokens a row", "Failed rows"),
)


def by_method(results: Runs) -> dict[str, Runs]:
    ordered = sorted(results, key=lambda r: r["seed"])
    return {m: runs for m in METHODS if (runs := [r for r in ordered if r["method"] == m])}


def final(runs: Runs) -> float:
    return fmean(run["test"]["f1"] for run in runs)


def spent(runs: Runs, unit: str) -> float:
    names = ("calls",) if unit == "calls" else ("input", "output")
    return fmean(sum(run["search"][name] for name in names) for run in runs)


def held(run: Result, cost: float, unit: str = "calls") -> float:
    """The test F1 of the latest tested prompt that the search had at this cost."""
    return float([point["f1"] for point in run["curve"] if point[unit] <= cost][-1])


def mean_curve(runs: Runs, unit: str) -> list[tuple[int, float]]:
    costs = sorted({point[unit] for run in runs for point in run["curve"]})
    return [(cost, fmean(held(run, cost, unit) for run in runs)) for cost in costs]


def calls_to_reach(runs: Runs, target: float) -> int | None:
    """From here the mean stays at the target or above, so a lucky peak on test does not count."""
    reached = None
    for calls, f1 in reversed(mean_curve(runs, "calls")):
        if f1 < target:
            break
        reached = calls
    return reached


def table(results: Runs) -> str:
    methods, setting = by_method(results), results[0]["setting"]
    sizes = " / ".join(map(str, setting["sizes"]))
    title = (
        f"{setting['corpus']} ({sizes} rows), {setting['model']}, start: {setting['start']}, "
        f"scored on {setting['scored_on']} rows. Means over seeds."
    )
    rows = [HEAD, ("---",) * len(HEAD), *(_row(name, runs) for name, runs in methods.items())]
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in rows), *_race(methods)])


def _row(method: str, runs: Runs) -> tuple[str, ...]:
    low, high = (fmean(run["test"]["interval"][end] for run in runs) for end in (0, 1))
    a_row = fmean(r["labelling_a_row"]["input"] + r["labelling_a_row"]["output"] for r in runs)
    return (
        method,
        f"{final(runs):.3f}",
        ", ".join(f"{run['test']['f1']:.3f}" for run in runs),
        f"{low:.2f} to {high:.2f}",
        f"{spent(runs, 'calls'):,.0f}",
        f"{fmean(run['curve'][-1]['calls'] for run in runs):,.0f}",
        f"{spent(runs, 'tokens'):,.0f}",
        f"{a_row:,.0f}",
        f"{fmean(run['test']['failed'] for run in runs):,.0f}",
    )


def _race(methods: dict[str, Runs]) -> list[str]:
    if missing := [name for name in PEER_OPTIMISERS if name not in methods]:
        return ["", f"The better peer is not known: no run of {' or '.join(missing)} has finished."]
    peer = max(PEER_OPTIMISERS, key=lambda m: (final(methods[m]), -spent(methods[m], "calls")))
    target, budget = final(methods[peer]), spent(methods[peer], "calls")
    lines = ["", f"The better peer is {peer}: {target:.3f} after {budget:,.0f} search calls."]
    for name in (name for name in OURS if name in methods):
        calls = calls_to_reach(methods[name], target)
        if calls is None:
            lines.append(f"{name} ends below that.")
        elif calls == 0:
            lines.append(f"{name} is at that or above from the start, before any search.")
        else:
            lines.append(f"{name} is at that or above from {calls:,} calls ({calls / budget:.0%}).")
        start, then = (fmean(held(run, cost) for run in methods[name]) for cost in (0, budget))
        lines[-1] += f" It starts at {start:.3f}, and has {then:.3f} at the peer's budget."
    compared = [runs for name, runs in methods.items() if name in (*OURS, *PEER_OPTIMISERS)]
    if len({tuple(run["seed"] for run in runs) for runs in compared}) > 1:
        lines.append("Provisional: the optimisers have not all finished the same seeds.")
    return lines


def plot(results: Runs, path: Path) -> None:
    from matplotlib.figure import Figure

    figure, setting = Figure(figsize=(11, 4.2), layout="constrained"), results[0]["setting"]
    panels = figure.subplots(1, 2, sharey=True)
    for panel, unit in zip(panels, ("calls", "tokens"), strict=True):
        for name, runs in by_method(results).items():
            colour = f"C{METHODS.index(name)}"
            if name not in (*OURS, *PEER_OPTIMISERS):
                panel.axhline(final(runs), color=colour, linestyle=":", label=name)
                continue
            for run in runs:
                panel.step(*_line([run], unit), where="post", color=colour, alpha=0.2)
                tested = zip(*mean_curve([run], unit), strict=True)
                panel.scatter(*tested, color=colour, s=10, alpha=0.5)
            panel.step(*_line(runs, unit), where="post", color=colour, linewidth=2, label=name)
        panel.set_xlabel(f"Search {unit}")
    panels[0].set_ylabel(f"F1 on {setting['scored_on']} rows")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(f"{setting['corpus']}, {setting['model']}: tested prompts, and the mean")
    figure.savefig(path, dpi=130)


def _line(runs: Runs, unit: str) -> tuple[list[float], list[float]]:
    """Drawn on to where the longest search ended."""
    costs, scores = zip(*mean_curve(runs, unit), strict=True)
    return [*costs, max(spent([run], unit) for run in runs)], [*scores, scores[-1]]
