"""Prints the results of `log`, `show`, `diff`, `blame`, `restore` and `report`."""

import json
from itertools import chain, groupby

from promptopt.program.items import Item
from promptopt.report.terminal.evidence import show_row
from promptopt.report.terminal.printing import (
    Result,
    between,
    figure,
    plain,
    say,
    table,
    verbatim,
)

SHOWN_ROWS = 20
OLDER_GOLD = "Scored on other gold: `merge` has since changed the labelled rows."


def show_log(result: Result) -> None:
    versions = result["versions"]
    table(
        ["version", "hash", "dev", "test", "by", "gate", "why"],
        (
            [
                f"v{v['version']}",
                v["hash"][:8],
                _marked(v["dev"], v["older_gold"]),
                _marked(v["test"], v["older_gold"]),
                v["proposer"],
                v["gate"],
                v["reason"],
            ]
            for v in reversed(versions)
        ),
    )
    scored = [v for v in versions if v["scores"]]
    for basis, group in groupby(scored, key=lambda v: (v["scores"][-1]["objective"], v["model"])):
        numbers = [v["version"] for v in group]
        span = f"v{numbers[0]}" + (f" to v{numbers[-1]}" if len(numbers) > 1 else "")
        say(plain(f"{span}: {basis[0]} with {basis[1]}", "dim"))
    if any(v["older_gold"] for v in versions):
        say(plain(f"* {OLDER_GOLD}", "dim"))


def _marked(score: float | None, older_gold: bool) -> str:
    return figure(score) + "*" * (older_gold and score is not None)


def show_version(result: Result) -> None:
    if result["version"] is None:
        say(plain(f"{result['task']}: the edited working copy", "bold"))
    else:
        say(
            plain(f"{result['task']} v{result['version']}", "bold"),
            f" {result['hash'][:8]}, {result['created']}",
        )
        say(f"{result['reason']} ({result['proposer']}, {result['gate']})")
        for s in result["scores"]:
            say(f"{s['split']} {s['objective']} {figure(s['score'])} with {s['model']}")
        if result["older_gold"]:
            say(plain(OLDER_GOLD, "yellow"))
    for place, items in groupby(result["items"], key=_place):
        say("\n", plain(place, "bold"))
        for item in items:
            say(
                "  ",
                plain(item["id"] + " (locked)" * item.get("locked", False), "cyan"),
                f"  {_content(item)}",
            )


def show_messages(result: Result) -> None:
    for message in chain(result["messages"], *result["later_windows"]):
        say(plain(f"--- {message['role']}", "bold"))
        verbatim(message["content"] + "\n")


def show_diff(result: Result) -> None:
    say(plain(f"{result['task']} v{result['from']} -> v{result['to']}", "bold"))
    for split in ("dev", "test"):
        if moved := result[split]:
            change = f"{figure(moved['before'])} -> {figure(moved['after'])}"
            say(f"{split} {moved['objective']} {change} ({moved['after'] - moved['before']:+.3f})")
    if not result["dev"]:
        say("The two have no dev scores from the same model and data.")
    for name in ("fixed", "broken") if result["dev"] else ():
        rows = result[name]
        listed = ", ".join(map(str, rows[:SHOWN_ROWS])) + ", ..." * (len(rows) > SHOWN_ROWS)
        say(f"{len(rows)} dev rows {name}", f": {listed}" if rows else "")
    _show_changes(result)
    for name, rows in result.get("rows", {}).items():
        for row in rows:
            show_row(f"{name} {row['number']}", row["where"], row)


def show_candidate(result: Result) -> None:
    say("\n", plain(f"The {result['proposer']} proposes: ", "bold"), result["reason"])
    scores = f"{figure(result['before'])} -> {figure(result['after'])}"
    say(f"dev {result['objective']} {scores} (gain, 95%: {between(result['gain_interval'])})")
    _show_changes(result)


def _show_changes(result: Result) -> None:
    for change in result["items"]:
        before, after = change["before"], change["after"]
        place = _place({"stage": change["stage"], **(after or before)})
        say("\n", plain(f"{change['action']} {change['id']}", "bold"), f" in {place}")
        if before and change["action"] != "moved":
            say(plain(f"- {_content(before)}", "red"))
        if after and change["action"] != "moved":
            say(plain(f"+ {_content(after)}", "green"))
    for patch in result["files"].values():
        say("\n", patch.rstrip("\n"))


def show_unified(result: Result) -> None:
    verbatim(result["unified"])


def show_restored(result: Result) -> None:
    say(f"The working copy is now v{result['version']}, with the content of v{result['restored']}.")


def show_blame(result: Result) -> None:
    table(
        ["version", "by", "item", "content"],
        ([f"v{i['version']}", i["proposer"], i["id"], _content(i)] for i in result["items"]),
    )


def show_report(result: Result) -> None:
    say(f"Wrote {result['output']}, the report on {result['task']} v{result['version']}.")
    rows = " and ".join(f"{count:,} {split}" for split, count in result["rows"].items() if count)
    if result["corpus_text"]:
        holds = f"the text of {rows} rows, and any" if rows else "any"
        say(f"It holds {holds} train text that the prompts show. To share it, add --no-text.")
    else:
        say("It holds no corpus text.")
    for note in result["missing"]:
        say(plain(note, "dim"))


def _place(item: Result) -> str:
    stage = "" if item["stage"] == "main" else item["stage"]
    return "/".join(filter(None, (stage, item["section"], item["group"])))


def _content(item: Result) -> str:
    if drawn := Item(**{key: item[key] for key in Item.model_fields if key in item}).drawn:
        return drawn
    if "row" in item:
        return f"train row {item['row']}"
    answer = f" -> {json.dumps(item['answer'], ensure_ascii=False)}" if "answer" in item else ""
    return str(item["text"]).strip() + answer
