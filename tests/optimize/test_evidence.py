"""`errors`, `compare`, `diff --rows`, `audit` and AGENTS.md, as a person or an agent runs them."""

import json
import re
import shlex
from pathlib import Path

import pytest

from promptopt.optimize.train_views import _overhangs
from tests.conftest import add_rule, git
from tests.corpora import DRUGS, FALSE_FRIEND, SYMPTOMS, posts, rows_of, write_corpus, write_rows
from tests.fake_server import Reply

EVERY_SYMPTOM = "Symptoms: " + ", ".join(sorted(SYMPTOMS))
HELD_OUT = [post["text"] for post in posts("dev") + posts("test")]


@pytest.fixture
def improved(cli):
    cli.init("spans")
    add_rule(EVERY_SYMPTOM)
    return cli.json("submit", "t", "-m", "Name the symptoms")


def init_with_train(cli, kind, rows):
    options = write_corpus(kind)
    write_rows(options[1], rows)
    cli("init", "t", *options, "--model", "fake:m")
    return Path(options[1])


def test_errors_are_filtered_and_paged(cli):
    cli.init("spans")
    whole = cli.json("errors", "t", "--limit", 500)
    first = cli.json("errors", "t", "--limit", 7)
    pages = [cli.json("errors", "t", "--limit", 7, "--page", n + 1) for n in range(first["pages"])]
    assert [case for page in pages for case in page["errors"]] == whole["errors"]
    assert len(pages) > 1 and pages[-1]["usage"]["calls"] == 0

    alarms = cli.json("errors", "t", "--category", "false_positive", "--label", "symptom")
    assert alarms["matching"] == whole["counts"]["false_positive"] < whole["wrong"]
    unmarked = {"unmarked": sum(FALSE_FRIEND in post["text"] for post in posts("train"))}
    assert all(case["mistakes"][0]["train"] == unmarked for case in alarms["errors"])
    assert (FALSE_FRIEND, unmarked) in [
        (h["phrase"], h["train"]) for h in whole["habits"]["recurring"]
    ]
    assert "Page 1 of" in cli("errors", "t", "--limit", 7).out
    assert "false_negative" in cli.refused("errors", "t", "--category", "missed")
    assert "symptom" in cli.refused("errors", "t", "--label", "mood")
    assert "The last is" in cli.refused("errors", "t", "--page", 50)


@pytest.mark.parametrize(
    ("kind", "phrase", "treatment"),
    [
        ("spans", "Dry  MOUTH", "symptom"),
        ("spans", "mouth", "inside a longer symptom"),
        ("spans", "got dry", "partly symptom"),
        ("spans", FALSE_FRIEND, "unmarked"),
        ("classify", "dry mouth", "yes"),
    ],
)
def test_search_says_how_train_labels_a_phrase(cli, server, kind, phrase, treatment):
    cli.init(kind)
    found = cli.json("errors", "t", "--search", phrase)
    count = sum(" ".join(phrase.lower().split()) in post["text"] for post in posts("train"))
    assert found["treatments"] == {treatment: count} and len(found["matches"]) == count
    assert treatment in cli("errors", "t", "--search", phrase).out
    assert not server.requests


def test_a_common_phrase_is_tallied_for_all_of_train_in_a_few_entries(cli):
    rows = [{"text": f"Card number {n}", "label": f"kind{n // 200}"} for n in range(1600)]
    cli("init", "t", "--train", write_rows("train.csv", rows), "--no-test", "--model", "fake:m")
    found = cli.json("errors", "t", "--search", "card")
    assert found["rows"] > 1000
    assert len(found["treatments"]) == 6
    assert sum(found["treatments"].values()) == pytest.approx(found["rows"], abs=3)


def test_search_never_reaches_dev_even_through_a_copy_in_train(cli):
    init_with_train(cli, "spans", [*rows_of("spans", "train"), rows_of("spans", "dev")[0]])
    assert cli.json("errors", "t", "--search", HELD_OUT[0])["rows"] == 0


@pytest.mark.parametrize(
    ("gold", "given", "ways"),
    [
        ("dry mouth", "a very dry mouth", [("starts too early", "very")]),
        ("bad dry mouth", "dry mouth too", [("starts too late", "bad"), ("ends too late", "too")]),
        ("dry mouth daily", "dry mouth", [("ends too early", "daily")]),
    ],
)
def test_a_boundary_mistake_is_named_by_its_edge(gold, given, ways):
    assert list(_overhangs(gold.split(), given.split())) == ways


def test_habits_name_a_phrase_once_and_give_each_labels_real_share(cli):
    errands = [{"text": f"Errand {n} went well.", "spans": []} for n in range(180)]
    init_with_train(cli, "spans", rows_of("spans", "train") + errands)
    habits = cli.json("errors", "t", "--train-rows", 300)["habits"]
    phrases = [habit["phrase"] for habit in habits["recurring"]]
    assert FALSE_FRIEND in phrases
    assert not set(FALSE_FRIEND.split()) & set(phrases)
    shares = {part["gold"]: part["share"] for part in habits["by_gold"]}
    assert shares[""] == pytest.approx(0.8, abs=0.01)


def test_a_short_page_shows_the_end_of_a_long_text(cli):
    rows = rows_of("classify", "train")
    init_with_train(cli, "classify", [r | {"text": "Well now. " * 300 + r["text"]} for r in rows])
    assert all(error["text"].endswith("…") for error in cli.json("errors", "t")["errors"])
    assert all(e["text"].endswith("day.") for e in cli.json("errors", "t", "--limit", 4)["errors"])


def test_compare_gives_the_paired_gain_of_two_versions(cli, improved):
    result = cli.json("compare", "t", "v1", "v2")
    assert [result[side]["score"] for side in "ab"] == list(improved["dev"].values())[:2]
    low, high = result["gain_interval"]
    assert 0 < low <= result["gain"] <= high and result["better"] == "b"
    assert result["fixed"] == len(cli.json("diff", "t")["fixed"]) and result["broken"] == 0
    assert cli.json("compare", "t", "working", "v1", "--split", "train")["better"] == "a"
    shown = cli("compare", "t", "v1", "v2", "--split", "test").out
    assert "B is better" in shown and not any(text in shown for text in HELD_OUT)
    assert cli.json("eval", "t", "--split", "test")["looks"] == 2


def test_compare_takes_models(cli, server, improved):
    result = cli.json("compare", "t", "fake:m", "v2@fake:org/n@1")
    assert [result[side]["model"] for side in "ab"] == ["fake:m", "fake:org/n@1"]
    assert (result["gain"], result["better"]) == (0, None)
    assert server.requests[-1].body["model"] == "org/n@1"
    server.reply = lambda *_: Reply("No.", finish="refused")
    assert cli.json("compare", "t", "v2", "fake:coy", status=3)["b"]["failed"] == 60


def test_compare_refuses_before_it_spends(cli, server):
    cli.init("spans")
    assert "same prompt" in cli.refused("compare", "t", "v1", "working")
    assert "no version" in cli.refused("compare", "t", "v1", "v9")
    assert "NOWHERE_BASE_URL" in cli.refused("compare", "t", "v1", "nowhere:m")
    assert not server.requests


def test_compare_refuses_dev_if_either_side_has_learnt_from_it(cli):
    cli.init("spans")
    path = Path("tasks/t.yaml")
    path.write_text(path.read_text() + "fitted: {main: {final: true}}\n")
    for sides in (("v1", "working"), ("working", "v1")):
        assert "dev cannot judge it" in cli.refused("compare", "t", *sides)


def test_diff_shows_dev_text_only_when_asked(cli, improved):
    for output in (cli("diff", "t"), cli("diff", "t", "--json")):
        assert not any(text in output.out for text in HELD_OUT)
    result = cli.json("diff", "t", "--rows")
    texts = [posts("dev")[number - 1]["text"] for number in result["fixed"]]
    assert texts and [row["text"] for row in result["rows"]["fixed"]] == texts
    assert texts[0] in cli("diff", "t", "--rows").out

    write_rows("data/dev.jsonl", rows_of("spans", "dev")[::-1])
    assert "have changed" in cli.refused("diff", "t", "--rows")
    assert cli.json("diff", "t")["fixed"] == result["fixed"]


def test_diff_has_no_rows_for_unscored_versions(cli):
    cli.init("spans")
    assert "no dev scores" in cli.refused("diff", "t", "--rows")

    Path("prompts/t/rules.yaml").write_text("skips:\n  - {id: moods, text: Skip moods.}\n")
    cli("submit", "t", "-m", "Moods", "--force")
    [advice] = re.findall(r"`promptopt (.*?)`", cli.refused("diff", "t", "--rows"))
    assert advice == "compare t v1 v2"
    assert cli.json(*advice.split()).keys() >= {"fixed", "broken"}


def flagged(result):
    return {s["text"]: {sign["check"] for sign in s["signs"]} for s in result["suspects"]}


@pytest.mark.parametrize("kind", ["spans", "classify"])
def test_audit_leaves_consistent_gold_alone(cli, server, kind):
    cli.init(kind)
    assert cli.json("audit", "t")["suspects"] == [] and not server.requests


def test_audit_finds_copies_and_phrases_labelled_against_the_rest(cli):
    rows = rows_of("spans", "train")
    drug = max(DRUGS, key=lambda name: sum(name in row["text"] for row in rows))
    odd = next(row for row in rows if drug in row["text"])
    odd["spans"] = [span for span in odd["spans"] if span["type"] != "drug"]
    copy = {**rows[3], "text": rows[3]["text"].upper(), "spans": []}
    leak = {**rows_of("spans", "dev")[1], "spans": []}
    train = init_with_train(cli, "spans", [*rows, rows[3], copy, leak])
    before = train.read_bytes()

    found = flagged(cli.json("audit", "t"))
    assert found.keys() == {odd["text"], copy["text"]}
    assert "phrase" in found[odd["text"]] and "duplicate" in found[copy["text"]]
    assert f'"{drug}" is unmarked here, but drug in' in cli("audit", "t").out
    assert train.read_bytes() == before


def test_audit_finds_a_class_that_neighbours_and_the_model_dispute(cli, server):
    rows = [
        {"text": f"{what} on day {n}", "label": label}
        for n in range(40)
        for what, label in [("Awful pounding headache again", 1), ("Lovely walk with friends", 0)]
    ]
    rows[20]["label"] = 0
    cli("init", "t", "--train", write_rows("train.csv", rows), *write_corpus("classify")[2:])
    assert flagged(cli.json("audit", "t")) == {rows[20]["text"]: {"neighbours"}}

    def reply(messages, _):
        label, other = ("yes", "no") if "headache" in messages[-1]["content"] else ("no", "yes")
        return Reply(json.dumps({"label": label}), probabilities={label: 0.99, other: 0.01})

    server.reply = reply
    result = cli.json("audit", "t", "--ask", 30, "--model", "fake:m")
    assert flagged(result) == {rows[20]["text"]: {"neighbours", "model"}}
    assert result["usage"]["calls"] == result["asked"] == 30


def test_init_writes_a_guide_that_no_version_holds(cli):
    assert cli.init("spans")["agents_guide"] == "AGENTS.md"
    assert "AGENTS.md" not in git("ls-files")
    Path("AGENTS.md").write_text(guide := Path("AGENTS.md").read_text() + "My own note.\n")
    assert cli.json("init", "u", *write_corpus("spans"))["agents_guide"] == "AGENTS.md"
    assert Path("AGENTS.md").read_text() == guide and not Path("prompts/AGENTS.md").exists()
    assert cli.json("show", "t")["version"] == 1


def test_a_users_own_guide_is_left_alone(cli):
    Path("AGENTS.md").write_bytes(b"\xff mine")
    assert cli.init("spans")["agents_guide"] == "prompts/AGENTS.md"
    assert Path("AGENTS.md").read_bytes() == b"\xff mine"
    assert "promptopt submit" in Path("prompts/AGENTS.md").read_text()


def test_the_guides_commands_run_and_show_no_held_out_text(cli):
    cli.init("spans")
    commands = re.findall(r"`promptopt ([^`]+)`", Path("AGENTS.md").read_text())
    assert len(commands) >= 6
    for command in commands:
        if command.startswith("submit"):
            add_rule(EVERY_SYMPTOM)
        outcome = cli(*shlex.split(command.replace("TASK", "t")))
        assert not any(text in outcome.out + outcome.err for text in HELD_OUT)
    assert len(cli.json("log", "t")["versions"]) == 2
