"""Results of `review` and `merge`."""

from collections import defaultdict

from promptopt.report.terminal.printing import abridged, plain, say, table
from promptopt.results import MergeResult, ReviewResult

SHOWN = 15
_PURPOSES = {"hard": "worth checking", "random": "drawn at random", "doubted": "of doubtful gold"}


def show_review(result: ReviewResult, labelled: str | None) -> None:
    task, output = result["task"], result["output"]
    if not output:
        say("No new row to list." if labelled else "No train row is in doubt.", " Wrote no sheet.")
        return
    say(f"Wrote {result['rows']:,} rows {_PURPOSES[result['purpose']]} to {output}")
    for reason, rows in result["reasons"].items():
        say(f"  {rows:,}: {reason}")
    if result["interface"]:
        say(
            f"In Label Studio, paste {result['interface']} as the labelling set-up, then import it."
        )
        output = "EXPORT.json"
    else:
        agree = "" if result["purpose"] == "random" else " Write ok to accept the suggestion."
        for column, hint in result["answers"].items():
            say(f"Fill in the column {column!r}. {hint}{agree}")
    if result["purpose"] == "random":
        say(f"Next: promptopt prevalence {task} {labelled} --checked {output}")
    else:
        say(f"Next: promptopt merge {task} {output}")


def show_merge(result: MergeResult) -> None:
    added, changed = result["added"], result["changed"]
    if result["undone"]:
        say(
            f"Undid the merge of {result['sheet']}: removed {added:,} rows from {result['into']}, "
            f"and put back the gold of {changed:,}."
        )
    else:
        say(
            plain(f"Added {added:,} rows to {result['into']}, changed {changed:,}", "bold"),
            f", confirmed {result['unchanged']:,} and skipped {result['skipped']:,}.",
        )
    if corrections := result["corrections"]:
        lines = ([c["where"], c["split"], c["before"], c["after"]] for c in corrections[:SHOWN])
        table(["changed", "split", "from", "to"], lines)
    places = defaultdict(list)
    for row in result["skipped_rows"]:
        places[row["reason"]].append(row["where"])
    for reason in [*places][:SHOWN]:
        say(plain(f"Skipped {abridged(places[reason])}: {reason}", "yellow"))
    if max(len(places), len(corrections)) > SHOWN:
        say(plain("--json lists every row.", "dim"))
    if result["older_scores"]:
        say(f"`log` marks the {result['older_scores']:,} scores that were made on other gold.")
    if (added or changed) and not result["undone"]:
        say(f"Next: promptopt optimize {result['task']}")
        say(plain(f"To take this back: promptopt merge {result['task']} --undo", "dim"))
