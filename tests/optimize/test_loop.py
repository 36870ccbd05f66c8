"""Whole runs: what is committed, what stays hidden, and what is said at the end."""

import io
import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

from promptopt.data.text import words
from promptopt.report.terminal.optimize import conclusion
from tests.conftest import add_rule, git
from tests.corpora import DECOY, FALSE_FRIEND, SYMPTOMS, labeller, posts, write_rows
from tests.fake_server import Reply
from tests.optimize.scripts import (
    ANALYST,
    EVERY_SYMPTOM,
    MINER,
    everything_in_git,
    files_of,
    has_symptom,
    hashes,
    investigating,
    is_analyst,
    label,
    rule,
    small,
    texts,
    trials,
    verdicts,
    with_analyst,
)

pytestmark = pytest.mark.slow

ROUND = (*ANALYST, "--rounds", 1)


@pytest.fixture
def mined(cli, server, start, once):
    """The result and the requests of a run with no analyst, on classes with groups."""

    def run():
        start("classify", "--group-column", "author")
        return cli.json(*MINER), [request.messages for request in server.requests]

    return once("mined", run)


def test_the_miner_raises_dev_and_test_and_commits_each_gain(cli, mined):
    result, _ = mined
    assert result["dev"]["after"] > result["dev"]["before"]
    assert result["gain_shown"] and result["test"]["gain_interval"][0] > 0
    low, high = result["test"]["interval"]
    assert low <= result["test"]["after"] <= high
    versions = cli.json("log", "t")["versions"]
    assert versions[-1]["version"] == result["version"] > 1
    assert all(v["gate"] == "accepted" and v["gain"] for v in versions[1:])
    assert all(a["dev"] <= b["dev"] for a, b in pairwise(versions))
    assert [versions[0]["test"], versions[-1]["test"]] == [
        result["test"][k] for k in ("before", "after")
    ]
    kept = [tried["version"] for tried in result["tried"] if tried["version"]]
    assert kept == [version["version"] for version in versions[1:]]
    assert cli.json("eval", "t")["score"] == result["dev"]["after"]
    assert git("status", "--porcelain", "tasks", "prompts") == ""


def test_test_rows_are_asked_only_after_the_last_choice(mined):
    test = texts("classify", "test")
    is_test = [any(text in messages[-1]["content"] for text in test) for messages in mined[1]]
    assert is_test == sorted(is_test)
    assert len(test) < sum(is_test) <= 2 * len(test)


def test_a_train_row_never_sees_itself_or_its_group(mined):
    author = {row["text"]: row["author"] for row in small("classify")["train"]}
    on_train = [messages for messages in mined[1] if messages[-1]["content"] in author]
    assert {2 + 2 * (8 + 4), 2 + 2 * (8 + 32)} < set(map(len, on_train))
    for *shown, asked in on_train:
        assert author[asked["content"]] not in {author.get(m["content"]) for m in shown}


def test_a_fresh_clone_shows_the_same_log(cli, mined, monkeypatch):
    before = cli("log", "t").out
    git("clone", ".", "../clone")
    monkeypatch.chdir("../clone")
    assert cli("log", "t").out == before


def test_the_closing_sentence_says_what_test_shows(mined):
    result, _ = mined
    assert re.fullmatch(r"Test f1 rose from .* with v\d, a gain of \+.*\)\.", conclusion(result))
    test = {"before": 0.5, "after": 0.55, "gain_interval": (-0.02, 0.12), "rows": 100}
    unsure = result | {"gain_shown": False, "test": test, "test_rows_needed": 400}
    assert conclusion(unsure) == (
        "No gain shown: test f1 went from 0.500 to 0.550, +0.050 (95%: -0.020 to +0.120); "
        "about 300 more test rows would show a gain of that size."
    )
    fell = unsure | {"test": test | {"after": 0.49}, "test_rows_needed": None}
    assert re.match(r"No gain shown: .*-0\.010.*stronger --model", conclusion(fell))


def test_a_gain_that_test_is_too_small_to_show_is_not_claimed(cli, server, start):
    start("classify")
    missed = small("classify")["test"][1]["text"]

    def better_when_told(messages, schema):
        text, told = messages[-1]["content"], "Heed" in messages[0]["content"]
        at_once = text != missed and text in texts("classify", "test")
        return label(has_symptom(messages) and (told or at_once))

    server.reply = with_analyst([rule("Heed.")], labels=better_when_told)
    result = cli.json(*ROUND)
    assert result["test"]["before"] < result["test"]["after"] == 1
    assert not result["gain_shown"] and result["test_rows_needed"] > 20


def test_a_labeller_with_one_answer_gets_no_edit_and_is_called_out(cli, server, start):
    start("classify")
    server.reply = lambda messages, schema: label(True)
    said = cli(*MINER).out
    assert "no better than always answering" in said
    assert "No gain shown: v1 stands, with a test f1 of 0.667" in said
    assert set(verdicts()) == {"rejected"}


def test_with_no_test_the_headline_is_dev_and_called_optimistic(cli, server):
    cli("init", "t", *files_of(small("classify"))[:4], "--no-test", "--model", "fake:m")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    assert re.search(r"No gain shown: dev chose v2, .* optimistic", cli(*ROUND).out)
    result = cli.json(*ROUND)
    assert (result["test"], result["gain_shown"]) == ({"before": None, "after": None}, False)


def test_a_good_edit_is_committed_a_harmful_one_is_not_and_both_are_kept(cli, server, start):
    start("spans")
    server.reply = with_analyst([rule(f"Mark {DECOY}.")], [rule(EVERY_SYMPTOM, "Name them")])
    result = cli.json(*ANALYST, "--rounds", 2)

    assert (result["version"], result["stopped"]) == (2, "rounds")
    assert verdicts() == ["rejected", "accepted"] and all(trial["why"] for trial in trials())
    assert DECOY not in Path("prompts/t/rules.yaml").read_text()
    [added] = [item for item in cli.json("blame", "t")["items"] if item["version"] == 2]
    assert (added["proposer"], added["reason"]) == ("analyst", "Name them")

    folder = Path("runs", result["run"])
    assert DECOY in (folder / "candidates/000/prompts/t/rules.yaml").read_text()
    sizes = {"v1-dev": 30, "v2-dev": 30, "v1-test": 20, "v2-test": 20}
    for name, size in (sizes | {"candidates/001/rows": trials()[1]["rows"]}).items():
        assert len((folder / f"{name}.jsonl").read_text().splitlines()) == size
    assert git("check-ignore", folder / "run.json")


def test_an_edit_is_judged_on_train_too_but_not_on_rows_that_its_author_read(cli, server, start):
    start("spans")
    server.reply = with_analyst([rule("Think it over.")])
    folder = Path("runs", cli.json(*ROUND)["run"])

    def places(name):
        return {json.loads(line)["row"] for line in (folder / name).read_text().splitlines()}

    judged = places("candidates/000/rows.jsonl")
    assert judged > places("v1-dev.jsonl") and judged.isdisjoint(places("rounds/01/train.jsonl"))


@pytest.mark.parametrize(("options", "rounds"), [(("--patience", 1), 1), ((), 3)])
def test_rounds_with_no_gain_end_the_run(cli, server, start, options, rounds):
    start("classify")
    server.reply = with_analyst()
    result = cli.json(*ANALYST, *options)
    assert (result["stopped"], result["rounds"], result["version"]) == ("plateau", rounds, 1)


def with_markers(kind):
    splits = small(kind)
    for split in ("dev", "test"):
        for number, row in enumerate(splits[split]):
            row["text"] += (
                f" Signed zq{split}marker{number} of the lighthouse, call 55501{number}9."
            )
    return splits


def test_a_guess_at_held_out_text_is_refused_and_never_confirmed(cli, server):
    cli("init", "t", *files_of(with_markers("classify")), "--model", "fake:m")
    leak = "Signed zqdevmarker3 of the lighthouse, call"
    guesses = [rule(f"{EVERY_SYMPTOM}. {leak}")], [rule("Ring 55501219.")]
    server.reply = with_analyst(*guesses, [rule(EVERY_SYMPTOM, leak)])
    shown = cli(*ANALYST, "--rounds", 3)
    assert verdicts() == ["refused", "refused", "accepted"]
    examples = [json.dumps(r.messages[:-1]) for r in server.requests]
    add_rule(leak)
    outputs = [shown, cli("errors", "t"), cli("submit", "t", "-m", "try", status=1)]

    analyst = [json.dumps(r.messages) for r in server.requests if is_analyst(r.schema)]
    assert len(analyst) == 3 and not any("55501" in text for text in analyst)
    for text in (*analyst, *examples, everything_in_git(), *(o.out + o.err for o in outputs)):
        assert not re.search("zq(dev|test)marker", text)


def test_held_out_text_stays_hidden_from_every_proposer_even_with_copies_in_train(cli, server):
    splits = with_markers("classify")
    for split in ("dev", "test"):
        splits["train"] += [row | {"text": row["text"].upper()} for row in splits[split][:10]]
    cli("init", "t", *files_of(splits), "--model", "fake:m")

    def reply(messages, schema):
        if "rules" in schema["properties"]:
            return json.dumps({"rules": ["Think it over."]})
        if "proposals" in schema["properties"]:
            return investigating(messages, f"Mark {DECOY}.")
        if "zqdevmarker7 " in messages[-1]["content"]:
            return messages[-1]["content"]  # An unusable answer that quotes its row.
        return labeller(messages, schema)

    server.reply = reply
    outputs = [cli("optimize", "t", "--rounds", 1, "--analyst", "fake:big")]
    add_rule(f"Mark {DECOY}.")
    outputs += [cli("errors", "t", "--json"), cli("errors", "t", "--search", "lighthouse")]
    outputs += [cli("submit", "t", "-m", "try", status=None)]

    asked = [json.dumps(r.messages) for r in server.requests if r.body["model"] != "m"]
    examples = [json.dumps(r.messages[:-1]) for r in server.requests]
    assert asked
    for text in (*asked, *examples, everything_in_git(), *(o.out + o.err for o in outputs)):
        assert "marker" not in text.lower()


def test_excluded_rows_are_in_no_error_report_and_judge_nothing(cli, server, start):
    start("spans")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    assert cli.json(*ROUND, "--exclude", "language=de")["version"] == 2
    cli("errors", "t")
    language = {row["text"]: row["language"] for rows in small("spans").values() for row in rows}
    assert {language.get(r.messages[-1]["content"]) for r in server.requests} == {"en", "fr", None}


def test_git_holds_no_five_words_of_the_corpus(cli, server, start):
    start("spans")
    text = posts("train")[9]["text"]
    example = {"action": "add_example", "category": "types", "text": text.upper(), "answer": {}}
    server.reply = with_analyst(
        [rule(f"{EVERY_SYMPTOM}. See: {text}")],
        [rule(EVERY_SYMPTOM, f"As in {text}"), example, rule(text)],
    )
    cli(*ANALYST, "--rounds", 2)
    assert verdicts() == ["refused", "accepted"]
    assert len(trials()[1]["edits"]) == 2  # The copy became a reference, and the quotation went.

    stored = " ".join(words(everything_in_git()))
    for post in (post for rows in small("spans").values() for post in rows):
        said = words(post["text"])
        assert not any(" ".join(said[at : at + 5]) in stored for at in range(len(said) - 4))


def test_a_cut_off_proposal_is_discarded_and_asked_for_again(cli, server, start):
    start("spans")
    fragment = Reply(
        '{"reason": "", "edits": [' + json.dumps(rule(EVERY_SYMPTOM)), finish="cut_off"
    )
    server.reply = with_analyst(*[fragment] * 4)
    assert (cli.json(*ROUND)["version"], trials()) == (1, [])
    assert sum(is_analyst(request.schema) for request in server.requests) > 1


def test_locked_items_and_the_template_are_beyond_a_proposer(cli, server, start):
    start("spans")
    path = Path("prompts/t/rules.yaml")
    path.write_text(path.read_text() + "mine:\n  - id: kept\n    text: Mine.\n    locked: true\n")
    template = Path("prompts/t/template.jinja").read_text()
    rewrite = {"action": "rewrite", "reason": "r", "id": "kept", "text": EVERY_SYMPTOM}
    server.reply = with_analyst([rewrite], [rule(EVERY_SYMPTOM + " {{ 7 * 7 }} {% endblock %}")])
    cli(*ANALYST, "--rounds", 2)

    assert verdicts() == ["refused", "accepted"] and "Mine." in path.read_text()
    assert Path("prompts/t/template.jinja").read_text() == template
    assert "{{ 7 * 7 }}" in cli("show", "t", "--messages").out


def test_a_prompt_cannot_grow_past_its_limits(cli, server, start):
    start("spans", settings="limits: {rules: 3, examples: 8}")
    example = {"action": "add_example", "category": "types", "text": "Hello.", "answer": {}}
    server.reply = with_analyst([rule(EVERY_SYMPTOM)], [example])
    cli(*ANALYST, "--rounds", 2)
    assert [trial["why"] for trial in trials()] == [
        "it would pass the limit of 3 rules",
        "it would pass the limit of 8 examples",
    ]


@pytest.mark.parametrize(("options", "version"), [((), 2), (("--confidence", 0.999), 1)])
def test_a_confidence_bar_turns_down_a_slight_gain(cli, server, start, options, version):
    start("classify")
    shown = cli("show", "t", "--messages").out
    missing = [symptom for symptom in SYMPTOMS[:15] if symptom not in shown][:3]
    server.reply = with_analyst([rule(f"Mark {', '.join(missing)}.")])
    assert cli.json(*ROUND, *options)["version"] == version
    assert trials()[0]["gain"] > 0


@pytest.mark.parametrize(("answer", "version"), [("y\n", 2), ("n\n", 1)])
def test_review_asks_before_each_commit(cli, server, start, monkeypatch, answer, version):
    start("spans")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    outcome = cli(*ROUND, "--review", "--json")
    assert outcome.json["version"] == version
    assert "+ Symptoms:" in outcome.err


def test_another_model_is_scored_anew_and_frozen_with_its_scores(cli, server, start):
    start("spans")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    assert cli.json(*ROUND, "--model", "fake:other")["version"] == 2
    assert {request.body["model"] for request in server.requests} == {"other"}
    assert cli.json("freeze", "t", "-o", "t.json")["model"] == "fake:other"

    add_rule(f"Skip {FALSE_FRIEND}.")
    cli("submit", "t", "-m", "try", "--model", "fake:m")
    rescored = cli.json("log", "t")["versions"][1]
    assert (rescored["model"], rescored["test"]) == ("fake:m", None) and rescored["dev"]


def test_hand_edits_become_an_ungated_version_and_rejected_ones_need_force(cli, server, start):
    start("spans")
    server.reply = with_analyst()
    add_rule("Be brief.")
    cli(*ROUND)
    second = cli.json("log", "t")["versions"][1]
    assert (second["proposer"], second["gate"]) == ("person", "ungated")

    add_rule(f"Mark {DECOY}.", id="decoy")
    cli("submit", "t", "-m", "try", status=1)
    assert "--force" in cli.refused(*ROUND, status=1)
    assert len(hashes(cli)) == 2
    cli(*ROUND, "--force")
    assert cli.json("log", "t")["versions"][2]["gate"] == "forced"


def test_submit_decides_by_the_race_and_not_on_rows_that_were_read(cli, server, start):
    start("spans")
    found = cli.json("errors", "t", "--search", "lunch", "--limit", 4)["matches"]
    cli("errors", "t", "--train-rows", 16)
    read = {r.messages[-1]["content"] for r in server.requests} | {row["text"] for row in found}
    server.requests.clear()
    add_rule("Think it over.")
    assert "did not help" in cli.json("submit", "t", "-m", "try", status=1)["reason"]
    asked = {request.messages[-1]["content"] for request in server.requests}
    assert asked & texts("spans", "train") and asked.isdisjoint(read)

    add_rule(EVERY_SYMPTOM, id="all")
    assert re.match(r"it gained \+.* on \d+ rows", cli.json("submit", "t", "-m", "All")["reason"])


def test_contaminated_hand_edits_stop_the_run_before_it_spends(cli, server, start):
    start("spans")
    add_rule(posts("dev")[3]["text"])
    assert "Contamination" in cli.refused(*MINER, status=1)
    assert (server.requests, len(hashes(cli))) == ([], 1)


def test_an_edit_made_while_the_run_goes_survives(cli, server, start):
    start("spans")

    def editing(messages, schema):
        if len(server.requests) == 20:
            add_rule("Typed meanwhile.")
        return labeller(messages, schema)

    server.reply = with_analyst([rule(EVERY_SYMPTOM)], labels=editing)
    assert "edited while" in cli.refused(*ROUND, status=1)
    assert "Typed meanwhile." in Path("prompts/t/rules.yaml").read_text()


def test_a_filter_stage_is_optimised_on_the_whole_tasks_score(cli, server, start):
    start("spans", "--recipe", "first-person")

    def timid_filter(messages, schema):
        if "their own life" in messages[0]["content"]:
            return label("Let all through" in messages[0]["content"])
        return labeller(messages, schema)

    server.reply = with_analyst([rule("Let all through.")], labels=timid_filter)
    result = cli.json(*ROUND, "--stage", "first-person")
    assert (result["objective"], result["dev"]["before"]) == ("strict_f1", 0)
    assert result["dev"]["after"] > 0.3
    assert "Let all through." in Path("prompts/t/first-person/rules.yaml").read_text()


def test_rare_positives_still_fill_the_error_report(cli):
    rows = [{"text": f"Errand number {n} went well.", "label": 0} for n in range(600)]
    rows += [{"text": row["text"], "label": 1} for row in posts("train")[:80] if row["label"]]
    cli("init", "t", "--train", write_rows("train.csv", rows), "--model", "fake:m")
    report = cli.json("errors", "t", "--train-rows", 30)
    assert report["counts"]["false_negative"] >= 3
