import io
import json
import re
from itertools import pairwise
from pathlib import Path

import pytest

from promptopt.data.text import words
from tests.conftest import add_rule, git
from tests.corpora import DECOY, FALSE_FRIEND, SYMPTOMS, labeller, posts, rows_of, write_rows
from tests.fake_server import Reply
from tests.optimize.scripts import (
    SINGLE,
    everything_in_git,
    hashes,
    investigating,
    is_analyst,
    rule,
    trials,
    with_analyst,
)

ANALYST = ("optimize", "t", "--only", "analyst", "--rounds", 1, *SINGLE)
MINER = ("optimize", "t", "--only", "miner")
EVERY_SYMPTOM = "Symptoms: " + ", ".join(sorted(SYMPTOMS))


@pytest.mark.parametrize("kind", ["spans", "classify"])
def test_the_miner_raises_dev_and_test_and_commits_each_gain(cli, kind):
    cli.init(kind)
    result = cli.json(*MINER, "--rounds", 3)

    assert result["dev"]["after"] > result["dev"]["before"]
    assert result["test"]["after"] > result["test"]["before"]
    low, high = result["test"]["interval"]
    assert low <= result["test"]["after"] <= high
    versions = cli.json("log", "t")["versions"]
    assert versions[-1]["version"] == result["version"] > 1
    assert all(v["gate"] == "accepted" and v["gain"] for v in versions[1:])
    assert all(a["dev"] <= b["dev"] for a, b in pairwise(versions))
    assert [versions[0]["test"], versions[-1]["test"]] == [
        result["test"][k] for k in ("before", "after")
    ]
    assert cli.json("eval", "t")["score"] == result["dev"]["after"]
    assert git("status", "--porcelain", "tasks", "prompts") == ""


def test_a_good_edit_is_committed_and_a_harmful_one_is_not(cli, server):
    cli.init("spans")
    server.reply = with_analyst([rule(f"Mark {DECOY}."), rule(EVERY_SYMPTOM, "Name the symptoms")])
    result = cli.json(*ANALYST)

    assert result["version"] == 2
    assert [trial["verdict"] for trial in trials()] == ["rejected", "accepted"]
    assert DECOY not in Path("prompts/t/rules.yaml").read_text()
    [added] = [item for item in cli.json("blame", "t")["items"] if item["version"] == 2]
    assert (added["proposer"], added["reason"]) == ("analyst", "Name the symptoms")


def test_an_edit_that_fails_on_train_never_sees_dev(cli, server):
    cli.init("spans")
    server.reply = with_analyst([rule("Think it over carefully.")])
    result = cli.json(*ANALYST)

    asked = [
        r.messages[-1]["content"]
        for r in server.requests
        if "Think it over" in r.messages[0]["content"]
    ]
    assert asked
    assert not {row["text"] for row in posts("dev")} & set(asked)
    assert result["looks"] == {"dev": 1, "test": 1}


def test_edits_that_win_apart_are_combined(cli, server):
    cli.init("spans")
    server.reply = with_analyst([rule(EVERY_SYMPTOM), rule(f"Skip {FALSE_FRIEND}.")])
    result = cli.json(*ANALYST)

    assert result["version"] == 3
    assert result["dev"]["after"] == 1


def test_the_run_folder_keeps_every_candidate_verdict_and_prediction(cli, server):
    cli.init("spans")
    server.reply = with_analyst([rule(f"Mark {DECOY}."), rule(EVERY_SYMPTOM)])
    folder = Path("runs", cli.json(*ANALYST)["run"])

    assert DECOY in (folder / "candidates/000/prompts/t/rules.yaml").read_text()
    assert (folder / "candidates/000/train.jsonl").exists()
    for name, size in (
        ("candidates/001/dev", 60),
        ("v1-dev", 60),
        ("v2-dev", 60),
        ("v1-test", 40),
        ("v2-test", 40),
    ):
        assert len((folder / f"{name}.jsonl").read_text().splitlines()) == size
    assert all(trial["why"] for trial in trials())
    assert git("check-ignore", folder / "run.json")


@pytest.mark.parametrize(
    ("options", "stopped", "rounds"),
    [(("--rounds", 2), "rounds", 2), (("--patience", 1), "plateau", 1), ((), "plateau", 3)],
)
def test_it_says_why_it_stopped(cli, server, options, stopped, rounds):
    cli.init("classify")
    server.reply = with_analyst()
    result = cli.json("optimize", "t", "--only", "analyst", *SINGLE, *options)
    assert (result["stopped"], result["rounds"], result["version"]) == (stopped, rounds, 1)


def test_with_no_test_the_headline_is_dev_and_called_optimistic(cli):
    train = write_rows("train.csv", rows_of("classify", "train"))
    cli("init", "t", "--train", train, "--no-test", "--model", "fake:m")
    assert re.search(r"t v\d: dev f1 .*optimistic", cli(*MINER, "--rounds", 1).out)
    assert cli.json(*MINER, "--rounds", 1)["test"] == {"before": None, "after": None}


def test_test_rows_are_asked_only_after_the_last_choice(cli, server):
    cli.init("spans")
    cli(*MINER, "--rounds", 2)
    test = {row["text"] for row in posts("test")}
    is_test = [request.messages[-1]["content"] in test for request in server.requests]
    assert is_test == sorted(is_test)
    assert sum(is_test) == 2 * len(test)


def test_held_out_text_reaches_no_proposer_no_commit_and_no_report(cli, server):
    files = []
    for split in ("train", "dev", "test"):
        rows = rows_of("classify", split)
        for number, row in enumerate(rows if split != "train" else ()):
            row["text"] += f" Signed zq{split}marker{number} of the lighthouse keepers."
        files += [f"--{split}", write_rows(f"data/{split}.csv", rows)]
    cli("init", "t", *files, "--model", "fake:m")
    leak = "Signed zqdevmarker3 of the lighthouse keepers"
    server.reply = with_analyst([rule(f"{EVERY_SYMPTOM}. {leak}")], [rule(EVERY_SYMPTOM, leak)])

    shown = cli("optimize", "t", "--only", "analyst", "--rounds", 2, *SINGLE)
    assert [trial["verdict"] for trial in trials()] == ["refused", "accepted"]
    shown_too = cli("optimize", "t", "--rounds", 1, *SINGLE)
    examples = [json.dumps(r.messages[:-1]) for r in server.requests]
    add_rule(leak)
    outputs = [shown, shown_too, cli("errors", "t"), cli("submit", "t", "-m", "try", status=1)]

    analyst = [json.dumps(r.messages) for r in server.requests if is_analyst(r.schema)]
    for text in (*analyst, *examples, everything_in_git(), *(o.out + o.err for o in outputs)):
        assert not re.search("zq(dev|test)marker", text)


@pytest.mark.parametrize("analyst", ["fake:big", "fake:tiny-1b"])
def test_markers_stay_hidden_from_every_analyst_even_with_copies_in_train(cli, server, analyst):
    rows = {split: rows_of("spans", split) for split in ("train", "dev", "test")}
    for split in ("dev", "test"):
        for number, row in enumerate(rows[split]):
            row["text"] += f" Signed zq{split}marker{number} of the lighthouse keepers."
        rows["train"] += [row | {"text": row["text"].upper()} for row in rows[split][:20]]
    files = [p for s in rows for p in (f"--{s}", write_rows(f"data/{s}.jsonl", rows[s]))]
    cli("init", "t", *files, "--model", "fake:m")

    def reply(messages, schema):
        if plain := schema["properties"].keys() & {"theme", "reworded"}:
            return json.dumps(dict.fromkeys(plain, "aches and pains"))
        if "zqdevmarker7 " in messages[-1]["content"]:
            return messages[-1]["content"]  # An unusable answer that quotes its row.
        return investigating(messages, schema)

    server.reply = reply
    outputs = [cli("optimize", "t", "--rounds", 2, "--analyst", analyst)]
    for text in (f"Mark {DECOY}.", EVERY_SYMPTOM):
        add_rule(text, id=text[0])
        outputs += [cli("errors", "t", "--json"), cli("errors", "t", "--search", "lighthouse")]
        outputs += [
            cli("submit", "t", "-m", "try", *form, status=None) for form in (["--json"], [])
        ]

    asked = [json.dumps(r.messages) for r in server.requests if r.body["model"] != "m"]
    examples = [json.dumps(r.messages[:-1]) for r in server.requests]
    assert len(asked) >= 2
    for text in (*asked, *examples, everything_in_git(), *(o.out + o.err for o in outputs)):
        assert not re.search("(?i)zq(dev|test)marker", text)


def test_excluded_rows_are_in_no_error_report(cli):
    cli.init("spans")
    Path("tasks/t.yaml").write_text(Path("tasks/t.yaml").read_text() + "limits: {nearest: 0}\n")
    folder = Path("runs", cli.json(*MINER, "--rounds", 1, "--exclude", "language=de")["run"])
    reports = [json.loads((folder / "rounds/01/report.json").read_text()), cli.json("errors", "t")]
    language = {row["text"]: row["language"] for row in posts("train")}
    for report in reports:
        assert {language[error["text"]] for error in report["errors"]} == {"en", "fr"}
        assert report["rows"] <= 80


def test_git_holds_no_five_words_of_the_corpus(cli, server):
    cli.init("spans")
    row = posts("train")[9]
    example = {
        "action": "add_example",
        "category": "types",
        "text": row["text"].upper(),
        "answer": {},
    }
    server.reply = with_analyst(
        [rule(f"{EVERY_SYMPTOM}. See: {row['text']}"), rule(EVERY_SYMPTOM, f"As in {row['text']}")],
        [example | {"reason": "A copy"}],
    )
    cli("optimize", "t", "--only", "analyst", "--rounds", 2, *SINGLE)
    assert [trial["verdict"] for trial in trials()][:2] == ["refused", "accepted"]
    cli(*MINER, "--rounds", 2)

    stored = " ".join(words(everything_in_git()))
    for post in (post for split in ("train", "dev", "test") for post in posts(split)):
        said = words(post["text"])
        assert not any(" ".join(said[at : at + 5]) in stored for at in range(len(said) - 4))


def test_a_fresh_clone_shows_the_same_log(cli, monkeypatch):
    cli.init("spans")
    cli(*MINER, "--rounds", 2)
    before = cli("log", "t").out
    git("clone", ".", "../clone")
    monkeypatch.chdir("../clone")
    assert cli("log", "t").out == before


def test_a_cut_off_proposal_is_discarded_and_asked_for_again(cli, server):
    cli.init("spans")
    fragment = Reply('{"edits": [' + json.dumps(rule(EVERY_SYMPTOM)), finish="cut_off")
    server.reply = with_analyst(*[fragment] * 4)
    outcome = cli(*ANALYST, "--json")
    assert (outcome.json["version"], trials()) == (1, [])
    assert sum(is_analyst(request.schema) for request in server.requests) > 1


def test_locked_items_and_the_template_are_beyond_a_proposer(cli, server):
    cli.init("spans")
    path = Path("prompts/t/rules.yaml")
    path.write_text(path.read_text() + "mine:\n  - id: kept\n    text: Mine.\n    locked: true\n")
    template = Path("prompts/t/template.jinja").read_text()
    rewrite = {"action": "rewrite", "reason": "r", "id": "kept", "text": EVERY_SYMPTOM}
    server.reply = with_analyst([rewrite, rule(EVERY_SYMPTOM + " {{ 7 * 7 }} {% endblock %}")])
    cli(*ANALYST)

    assert "Mine." in path.read_text()
    assert Path("prompts/t/template.jinja").read_text() == template
    assert "{{ 7 * 7 }}" in cli("show", "t", "--messages").out


def test_a_prompt_cannot_grow_past_its_limits(cli, server):
    cli.init("spans")
    path = Path("tasks/t.yaml")
    path.write_text(path.read_text() + "limits: {rules: 3, nearest: 0, examples: 8}\n")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    cli("optimize", "t", "--rounds", 1, *SINGLE)

    refused = [trial["why"] for trial in trials() if trial["verdict"] == "refused"]
    assert any("limit of 3 rules" in why for why in refused)
    assert any("limit of 8 examples" in why for why in refused)
    assert "nearest-" not in json.dumps(trials())


def test_pruning_removes_what_later_edits_made_idle(cli, server):
    cli.init("spans")
    some = "Some symptoms: " + ", ".join(sorted(SYMPTOMS[-9:]))
    server.reply = with_analyst([rule(some)], [rule(EVERY_SYMPTOM)])
    result = cli.json("optimize", "t", "--only", "analyst", "--rounds", 2, *SINGLE)

    versions = cli.json("log", "t")["versions"]
    assert result["version"] == 4
    assert versions[3]["dev"] == versions[2]["dev"]
    rules = Path("prompts/t/rules.yaml").read_text()
    assert "Some symptoms" not in rules
    assert "only-stated" in rules


def test_a_confidence_bar_turns_down_a_slight_gain(cli, server):
    cli.init("spans")
    missing = next(s for s in SYMPTOMS[2:] if s not in cli("show", "t", "--messages").out)
    server.reply = with_analyst([rule(f"Mark {missing}.")])
    assert cli.json(*ANALYST, "--confidence", 0.99, "--train-rows", 120)["version"] == 1
    assert "confidence" in trials()[0]["why"]


@pytest.mark.parametrize(("answer", "version"), [("y\n", 2), ("n\n", 1)])
def test_review_asks_before_each_commit(cli, server, monkeypatch, answer, version):
    cli.init("spans")
    server.reply = with_analyst([rule(EVERY_SYMPTOM)])
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    outcome = cli(*ANALYST, "--review", "--json")
    assert outcome.json["version"] == version
    assert "+ Symptoms:" in outcome.err


def test_another_model_is_scored_anew_and_frozen_with_its_scores(cli, server):
    cli.init("spans")
    result = cli.json(*MINER, "--rounds", 1, "--model", "fake:other")
    assert {request.body["model"] for request in server.requests} == {"other"}
    assert result["version"] > 1
    assert cli.json("freeze", "t", "-o", "t.json")["model"] == "fake:other"


def test_the_log_never_pairs_one_models_dev_score_with_anothers_test_score(cli, server):
    cli.init("spans")
    server.reply = with_analyst()
    cli(*ANALYST)
    add_rule(EVERY_SYMPTOM)
    cli("submit", "t", "-m", "try", "--model", "fake:other")
    first = cli.json("log", "t")["versions"][0]
    assert (first["model"], first["test"]) == ("fake:other", None)
    assert first["dev"] > 0


def test_hand_edits_become_an_ungated_version_and_rejected_ones_need_force(cli):
    cli.init("spans")
    add_rule("Be brief.")
    cli(*MINER, "--rounds", 1)
    second = cli.json("log", "t")["versions"][1]
    assert (second["proposer"], second["gate"]) == ("person", "ungated")

    add_rule(f"Mark {DECOY}.", id="decoy")
    cli("submit", "t", "-m", "try", status=1)
    before = hashes(cli)
    assert "--force" in cli.refused(*MINER, status=1)
    assert hashes(cli) == before
    cli(*MINER, "--rounds", 1, "--force")
    assert cli.json("log", "t")["versions"][len(before)]["gate"] == "forced"


def test_contaminated_hand_edits_stop_the_run_before_it_spends(cli, server):
    cli.init("spans")
    add_rule(posts("dev")[3]["text"])
    assert "Contamination" in cli.refused(*MINER, status=1)
    assert (server.requests, len(hashes(cli))) == ([], 1)


def test_an_edit_made_while_the_run_goes_survives(cli, server):
    cli.init("spans")

    def editing(messages, schema):
        if len(server.requests) == 100:
            add_rule("Typed meanwhile.")
        return labeller(messages, schema)

    server.reply = editing
    assert "edited while" in cli.refused(*MINER, status=1)
    assert "Typed meanwhile." in Path("prompts/t/rules.yaml").read_text()


def test_a_merge_is_refused_before_anything_is_spent(cli, server):
    cli.init("spans")
    Path(".git/MERGE_HEAD").write_text(git("rev-parse", "HEAD"))
    assert "merge" in cli.refused(*MINER)
    assert server.requests == []


def test_a_filter_stage_is_optimised_on_the_whole_tasks_score(cli, server):
    cli.init("spans", "--recipe", "first-person")

    def timid_filter(messages, schema):
        if "their own life" in messages[0]["content"]:
            return json.dumps(
                {"label": "yes" if "Let all through" in messages[0]["content"] else "no"}
            )
        return labeller(messages, schema)

    server.reply = with_analyst([rule("Let all through.")], labels=timid_filter)
    result = cli.json(*ANALYST, "--stage", "first-person")
    assert (result["objective"], result["dev"]["before"]) == ("strict_f1", 0)
    assert result["dev"]["after"] > 0.4
    assert "Let all through." in Path("prompts/t/first-person/rules.yaml").read_text()


def test_train_rows_are_never_their_own_examples(cli, server):
    cli.init("spans", "--group-column", "author")
    cli(*MINER, "--rounds", 2)
    author = {row["text"]: row["author"] for row in posts("train")}
    on_train = [r.messages for r in server.requests if r.messages[-1]["content"] in author]
    assert max(map(len, on_train)) > 20  # Retrieval was tried.
    for messages in on_train:
        assert author[messages[-1]["content"]] not in {
            author.get(m["content"]) for m in messages[:-1]
        }


def test_rare_positives_still_fill_the_error_report(cli):
    rows = [{"text": f"Errand number {n} went well.", "label": 0} for n in range(1500)]
    rows += [{"text": row["text"], "label": 1} for row in posts("train") if row["label"]]
    cli("init", "t", "--train", write_rows("train.csv", rows), "--model", "fake:m")
    report = cli.json("errors", "t", "--train-rows", 30)
    assert report["counts"]["false_negative"] >= 3
