"""Prints the results of `init`, `eval`, `score`, `check`, `freeze` and `export`."""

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


def show_init(result: Result) -> None:
    from promptopt.task.create import DEFAULT_MODEL

    task = result["task"]
    say(plain(f"Committed {task} v{result['version']}.", "bold"))
    positive = f" (positive: {result['positive']})" if result["positive"] else ""
    say(f"  kind       {result['kind']}")
    if terms := result["dictionary"]:
        say(f"  dictionary {terms['terms']:,} terms, {terms['names']:,} names")
    elif result["fields"]:
        for name, form in result["fields"].items():
            say(f"  field      {name}: {form}")
    else:
        say(f"  labels     {abridged(result['labels'])}{positive}")
    if result["style"] != "quotes":
        say(f"  style      {result['style']}")
    roles = result["columns"].items()
    named = (f"{r}={n}" if isinstance(n, str) else f"{r}=[{abridged(n)}]" for r, n in roles)
    say("  columns    ", ", ".join(named))
    say(f"  objective  {result['objective']}")
    for name, split in result["splits"].items():
        found = "unlabelled" if split["positives"] is None else f"{split['positives']:,} positive"
        found = "" if split["positives"] == split["rows"] else f", {found}"
        say(f"  {name:<10} {split['rows']:,} rows{found}; {split['source']}")
    if pool := result["pool"]:
        say(f"  pool       {pool['rows']:,} rows with no label, copied to {pool['file']}")
    if count := result["near_duplicates"]:
        say(
            f"  copies     {count:,} rows nearly duplicate another; drawn splits keep them together"
        )
    _show_shared(result["shared"])
    if result["has_prompts"]:
        say(f"  model      {result['model']}")
    _show_reading(result)
    if reach := result["cross_validation"]:
        say(
            f"No test split was drawn: scores are cross-validated over {reach['rows']:,} rows, "
            f"{reach['positives']:,} of them positive. That measures a score to about "
            f"±{reach['margin']:.2f}, and can show a gain of {reach['least_gain']:.2f} or more. It "
            "cannot give a score to publish, since the same rows choose the prompt. For one, label "
            "more rows: `review --random`, then `merge --into test`."
        )
    if result["has_prompts"]:
        if result["model"] == DEFAULT_MODEL:
            say("For a stronger model, pass --model PROVIDER:MODEL, such as openai:gpt-6-luna.")
        if result["agents_guide"]:
            say(f"{result['agents_guide']} tells a coding agent how to improve the prompt.")
    if result["needs_training"]:
        say(f"The stages are set in tasks/{task}.yaml. To fit them, run: promptopt train {task}")
    else:
        say(f"Read and edit the prompt in prompts/{task}/, then run: promptopt optimize {task}")


def _show_reading(result: Result) -> None:
    if result["unused_columns"]:
        say("  not used   ", ", ".join(name or "(unnamed)" for name in result["unused_columns"]))
    for note in result["notes"]:
        say(f"  note       {note}")
    if result["preview"]:
        say("Check that these rows were read as you meant them:")
    for row in result["preview"]:
        label = f"  → {row['label']}" if row["label"] else ""
        say("  ", plain(row["where"], "dim"), f"  {row['text']}", plain(label, "bold"))


def _show_shared(shared: dict[str, int]) -> None:
    for pair, count in shared.items():
        first, second = pair.split("/")
        if count:
            withheld = "; withheld from the prompt and its proposers" if first == "train" else ""
            say(f"  shared     {count:,} {first} rows are also in {second}, or nearly so{withheld}")


def show_scores(result: Result) -> None:
    if "split" in result:
        name = f"v{result['version']}" if result["version"] else "(edited working copy)"
        model = f", with {result['model']}" if result["model"] else ""
        say(f"{result['task']} {name} on {result['split']}{model}")
    headline = f"{result['objective']} {figure(result['score'])}"
    say(plain(headline, "bold"), f" (95%: {between(result['interval'])})")
    dropped = f", {_counted(result['dropped'], 'item')} dropped" if result["dropped"] else ""
    say(f"{result['rows']:,} rows, {result['failed']:,} failed{dropped}\n")
    metrics = result["metrics"].items()
    table(
        ["pooled", "value", "95% interval"],
        ([name, figure(value), between(result["intervals"][name])] for name, value in metrics),
    )
    if len(result["by_label"]) > 1:
        _show_labels(result["by_label"])
    if by := result.get("by_column"):
        _show_groups(by["column"], {**by["groups"], f"mean over {by['column']}": by["mean"]})
        if (metric := result["objective"].partition("/")[0]) in by["mean"]:
            ranges = ([name, between(own[metric])] for name, own in by["intervals"].items())
            say()
            table([by["column"], f"{metric}, 95% interval"], ranges, wrap=0)
    for title, lines in result.get("findings", {}).items():
        _show_finding(title, lines)
    if result.get("model"):
        say()
        show_usage(result)


def _show_labels(labels: dict[str, dict[str, float]]) -> None:
    """Of many labels, a small sample lacks most, and their zeros would bury the rest."""
    shown = {name: own for name, own in labels.items() if own["support"] or len(labels) <= 12}
    if shown:
        _show_groups("label", shown)
    if absent := len(labels) - len(shown):
        say(f"Left out: {_counted(absent, 'label')} that no gold row has.")


def _show_finding(title: str, lines: list[Result]) -> None:
    def cell(value: object) -> str:
        if value is None or isinstance(value, float):
            return figure(value)
        return f"{value:,}" if isinstance(value, int) else str(value)

    if lines:
        say("\n", plain(title, "bold"))
        table([*lines[0]], ([cell(value) for value in line.values()] for line in lines), wrap=0)


def _show_groups(title: str, groups: dict[str, dict[str, float]]) -> None:
    counts = ("support", "rows")
    names = [
        name
        for name in next(iter(groups.values()))
        if not name.startswith("relaxed_") or name == "relaxed_f1"
    ]
    say()
    table(
        [title, *(name.replace("strict_p", "p").replace("strict_r", "r") for name in names)],
        (
            [group, *(f"{v[n]:.0f}" if n in counts and n in v else figure(v.get(n)) for n in names)]
            for group, v in groups.items()
        ),
        wrap=0,
    )


def show_matches(result: Result) -> None:
    for match in result["matches"]:
        say(
            plain(match["where"], "bold"),
            f": {match['how']} match in {match['split']}, {match['row']}",
        )
        say(f"  {match['phrase']}")
    count = len(result["matches"])
    say(f"{count or 'No'} {'match' if count == 1 else 'matches'} with dev or test text.")
    _show_shared(result["shared"])


def show_verdict(result: Result) -> None:
    word = f"Accepted as v{result['version']}" if result["accepted"] else "Not accepted"
    say(plain(word, "bold"), f": {result['reason']}")
    show_usage(result)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def show_frozen(result: Result) -> None:
    model = f", for {result['model']}" if result["model"] else ""
    say(f"Froze {result['task']} v{result['version']} to {result['output']}{model}.")
    _show_embedded(result)


def show_exported(result: Result) -> None:
    what = f"{result['task']} v{result['version']}"
    say(f"Exported {what} to {result['output']}, for {result['model']}.")
    _show_embedded(result)


def _show_embedded(result: Result) -> None:
    phrases = f" and {result['train_phrases']} phrases" if result["train_phrases"] else ""
    if result["train_rows"] or phrases:
        say(f"It embeds {result['train_rows']:,} train rows{phrases}: guard it as you do the data.")
    else:
        say("It embeds 0 train rows.")
