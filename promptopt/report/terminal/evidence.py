"""Prints the results of `errors`, `compare` and `audit`."""

import json

from promptopt.report.terminal.printing import (
    Result,
    abridged,
    between,
    figure,
    plain,
    say,
    show_usage,
    table,
)


def show_errors(result: Result) -> None:
    say(
        plain(f"{result['wrong']} of {result['rows']} sampled train rows are wrong", "bold"),
        f" ({result['objective']} {figure(result['score'])}; rare labels are oversampled)",
    )
    patterns = ([p["count"], p["category"], p["gold"], p["predicted"]] for p in result["patterns"])
    table(["count", "category", "gold", "predicted"], patterns)
    _show_habits(result["habits"])
    for case in result["errors"]:
        categories = ", ".join(dict.fromkeys(mistake["category"] for mistake in case["mistakes"]))
        show_row(categories, f"row {case['row']}", case)
        say(f"  predicted  {case['error'] or _json(case['predicted'])}")
        if "feedback" in case:
            say(f"  feedback   {_json(case['feedback'])}")
        for mistake in (mistake for mistake in case["mistakes"] if "train" in mistake):
            phrase = mistake.get("gold_phrase") or mistake["predicted_phrase"]
            say(plain(f"  in train   {_json(phrase)}: {_tally(mistake['train'])}", "dim"))
    _show_page(result)
    say()
    show_usage(result)


def _show_habits(habits: Result) -> None:
    if edges := habits["edges"]:
        say()
        lines = ([edge["count"], edge["way"], _tally(edge["words"])] for edge in edges)
        table(["count", "the predicted span", "at the word"], lines)
    if recurring := habits["recurring"]:
        say()
        lines = ([h["count"], h["category"], h["phrase"], _tally(h["train"])] for h in recurring)
        table(["count", "category", "recurring phrase", "in all of train"], lines)


def show_search(result: Result) -> None:
    found = f"{result['rows']:,} train rows hold {_json(result['phrase'])}"
    say(plain(found, "bold"), f": {_tally(result['treatments'])}" if result["rows"] else "")
    for match in result["matches"]:
        show_row(match["treatment"], f"row {match['row']}", match)
    _show_page(result)


def show_comparison(result: Result) -> None:
    say(f"{result['task']} on {result['rows']:,} {result['split']} rows")
    table(
        ["", "version", "model", result["objective"], "95% interval", "failed", "1,000 rows"],
        (
            [
                key.upper(),
                f"v{side['version']}" if side["version"] else "working",
                side["model"],
                figure(side["score"]),
                between(side["interval"]),
                side["failed"],
                _price(side),
            ]
            for key, side in (("a", result["a"]), ("b", result["b"]))
        ),
        wrap=2,
    )
    better = result["better"]
    verdict = f"{better.upper()} is better" if better else "These rows cannot tell them apart"
    gain = f"B less A is {result['gain']:+.3f} (paired 95%: {between(result['gain_interval'])})"
    say("\n", plain(verdict, "bold"), f": {gain}")
    say(f"B fixes {result['fixed']:,} rows and breaks {result['broken']:,}.")
    if result["split"] == "dev" and result["a"]["version"] != result["b"]["version"]:
        say("The versions were chosen on dev, so the later one's dev score is optimistic.")
    show_usage(result)


def _price(side: Result) -> str:
    if cost := side["cost_per_1000"]:
        return f"~${cost:,.2f}" if cost >= 0.1 else f"~${cost:.3f}"
    return f"~{side['tokens_per_row']:,}k tokens"


def show_audit(result: Result) -> None:
    found = f"{result['flagged']:,} of {result['rows']:,} train rows are worth a second look"
    say(plain(found, "bold"), f": {_tally(result['counts'])}" if result["flagged"] else "")
    for suspect in result["suspects"]:
        show_row(suspect["where"], f"row {suspect['row']}", suspect)
        for sign in suspect["signs"]:
            others = f" (see {sign['compare'][0]})" if sign["compare"] else ""
            say(f"  {sign['check']:<10} {sign['why']}", plain(others, "dim"))
    if more := result["flagged"] - len(result["suspects"]):
        say(f"\nA higher --limit lists the other {more:,}.")
    if "usage" in result:
        say()
        show_usage(result)


def show_row(title: str, place: str, row: Result) -> None:
    say("\n", plain(title, "bold"), plain(f"  {place}", "dim"))
    say(f"  text       {_json(row['text'])}")
    say(f"  gold       {_json(row['gold'])}")


def _show_page(result: Result) -> None:
    if result["pages"] > 1:
        say(f"\nPage {result['page']} of {result['pages']}; --page gives the others.")


def _tally(counts: dict[str, int]) -> str:
    return abridged([f"{name} {count:,}" for name, count in counts.items()], room=100)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
