"""The first stage here is a scripted model whose probabilities each test lays down."""

import csv
import zlib
from pathlib import Path
from random import Random

import pytest

from tests.cascade.conftest import oracle, says
from tests.corpora import SYMPTOMS, labeller, write_rows
from tests.fake_server import Reply
from tests.optimize.scripts import FIRST_MESSAGES

pytestmark = pytest.mark.slow

SIZES = {"train": 120, "dev": 400, "test": 200}


def rows(split, language="en"):
    first = 1000 if split == "train" else 0  # Or train's rows would be near-duplicates of dev's.
    things = [SYMPTOMS[n % 28] if n % 3 == 0 else "a postcard" for n in range(SIZES[split])]
    return [
        {
            "text": f"{split} visit {first + n} brought {thing}",
            "label": int(n % 3 == 0),
            "language": language,
        }
        for n, thing in enumerate(things)
    ]


def unsure(messages, schema):
    """Right and sure on four rows in five, and guessing on the rest."""
    dice = Random(zlib.crc32(messages[-1]["content"].encode()))
    ill = oracle(messages, schema) == says("yes")
    chance = dice.uniform(0.3, 0.7) if dice.random() < 0.2 else abs(ill - dice.uniform(0.01, 0.1))
    said = says("yes" if chance >= 0.5 else "no")
    return Reply(said, probabilities={"yes": chance, "no": 1 - chance})


@pytest.fixture
def route(cli, server):
    def start(arbiter, *settings):
        server.reply = lambda m, s: (unsure if "FIRST" in m[0]["content"] else arbiter)(m, s)
        files = [w for s in SIZES for w in (f"--{s}", write_rows(f"{s}.csv", rows(s)))]
        first = "route.first={type: prompt, name: first}"
        cli("init", "t", *files, "--model", "fake:m", "--recipe", "cascade", "--set", first)
        Path("prompts/t/first/instruction.yaml").write_text("- {id: task, text: FIRST}\n")
        return cli.json("train", "t", *(w for s in settings for w in ("--set", s)))

    return start


def asked_of_arbiter(server):
    return sum("FIRST" not in request.messages[0]["content"] for request in server.requests)


def contrary(messages, schema):
    return says("no" if oracle(messages, schema) == says("yes") else "yes")


def test_a_good_arbiter_gets_the_unsure_rows_within_its_cap(cli, route, server):
    fit = route(oracle)["stages"]["route"]
    assert fit["first_alone"] < 0.9 and fit["routed"] == 1 and 0.1 < fit["llm_share"] <= 0.25
    assert asked_of_arbiter(server) <= 200
    test = cli.json("eval", "t", "--split", "test")
    [line] = test["findings"]["routing"]
    assert test["score"] > 0.97 and line["overturned"] == line["fixed"] > 10 and not line["broken"]

    calls = len(server.requests)
    tighter = cli.json("train", "t", "--set", "route.max_share=0.05")
    assert 0 < tighter["stages"]["route"]["llm_share"] <= 0.05 and len(server.requests) == calls
    assert "near `max_share`" in tighter["stages"]["route"]["notes"][1]
    errors = cli.json("eval", "t")["findings"]["errors by stage"]
    assert {(line["stage"], line["how"]) for line in errors} == {("first", "decided alone")}


def test_a_useless_arbiter_gets_nothing_unless_forced(cli, route):
    trained = route(contrary)
    assert trained["stages"]["route"]["llm_share"] == 0
    assert "does not help" in trained["stages"]["route"]["notes"][0]
    forced = cli.json("train", "t", "--set", "route.share=0.1")["stages"]["route"]
    assert forced["llm_share"] == 0.1 and forced["routed"] < forced["first_alone"]
    errors = cli.json("eval", "t")["findings"]["errors by stage"]
    assert sum(line["rows"] for line in errors if line["stage"] == "main") == 40


@pytest.mark.parametrize(("arbiter", "helps"), [(oracle, True), (contrary, False)])
def test_a_fixed_route_is_used_only_if_it_does_no_harm_on_dev(route, arbiter, helps):
    trained = route(arbiter, "route.send=positive")
    fit = trained["stages"]["route"]
    assert (fit["llm_share"] > 0, fit["routed"] > fit["first_alone"]) == (helps, helps)
    assert trained["dev"]["score"] == fit["routed"] >= fit["first_alone"]


def test_ablate_sets_the_routes_side_by_side_and_pays_for_no_answer_twice(cli, route, server):
    route(oracle)
    result = cli.json("ablate", "t", "--by", "language")
    lines = {line["name"]: line for line in result["variants"]}
    assert lines["LLM only"]["score"] == lines["as trained"]["score"] == 1
    assert lines["route positive"]["metrics"]["precision"] == 1
    assert lines["route positive"]["metrics"]["recall"] == lines["first only"]["metrics"]["recall"]
    assert lines["route least sure 10%"]["estimate"]["calls"] == 400 + 40
    assert asked_of_arbiter(server) == 400
    assert "route least sure 10%" in cli("ablate", "t", "--by", "language").out


@pytest.mark.parametrize(("arbiter", "helps"), [(oracle, True), (contrary, False)])
def test_a_blend_gives_weight_only_to_an_arbiter_that_helps(route, arbiter, helps):
    fit = route(arbiter, "route.send=blend")["stages"]["route"]
    assert (fit["llm_share"], fit["routed"]) == ((1, 1) if helps else (0, fit["first_alone"]))


def test_a_recall_floor_is_promised_only_when_dev_can_show_it(cli, route):
    trained = route(oracle, "route.min_recall=0.95")
    assert "at least 0.95" in trained["stages"]["route"]["notes"][0]
    assert trained["dev"]["metrics"]["recall"] > 0.98
    for setting, cause in (
        ("min_recall=0.99", "too few positives: 134"),
        ("max_share=0.01", "no band"),
    ):
        again = cli.json(
            "train", "t", "--set", "route.min_recall=0.95", "--set", f"route.{setting}"
        )
        assert cause in again["stages"]["route"]["notes"][0]


def test_an_unknown_language_goes_to_the_arbiter(cli, route):
    route(contrary)
    cli("freeze", "t", "-o", "t.json")
    write_rows("new.csv", rows("test", "EN-gb")[:30] + rows("test", "fa")[30:50])
    cli("label", "t.json", "new.csv", "-o", "out.csv")
    with Path("out.csv").open() as file:
        assert [row["prediction_stage"] for row in csv.DictReader(file)] == ["first"] * 30 + [
            "main"
        ] * 20

    texts = ["a postcard", "𝐚 𝐩𝐨𝐬𝐭𝐜𝐚𝐫𝐝 🙂", "12:30", "یک کارت پستال از Paris", "はがき"]
    write_rows("bare.csv", [{"text": text} for text in texts])
    notices = cli("label", "t.json", "bare.csv", "-o", "bare-out.csv").err
    assert "no column 'language'" in notices and "arabic script" in notices
    with Path("bare-out.csv").open(encoding="utf-8") as file:
        stages = [row["prediction_stage"] for row in csv.DictReader(file)]
    assert stages == ["first"] * 3 + ["main"] * 2


def test_a_failed_arbiter_fails_the_row(cli, route, server):
    route(oracle)
    server.reply = lambda m, s: unsure(m, s) if "FIRST" in m[0]["content"] else "???"
    test = cli.json("eval", "t", "--split", "test", status=3)
    assert test["failed"] == test["findings"]["routing"][0]["delegated"] > 0


def test_optimize_teaches_an_arbiter_that_had_no_rows_and_then_routes_to_it(cli, route):
    lengths = []

    def pupil(messages, schema):
        """It is contrary until it is shown the rows most like each text."""
        taught = messages[-3]["content"].split()[3:] == messages[-1]["content"].split()[3:]
        lengths.append(len(messages))  # The last of v1's fixed examples may match by chance.
        taught &= len(messages) != lengths[0]
        taught &= len(messages) > FIRST_MESSAGES
        return (oracle if taught else contrary)(messages, schema)

    before = route(pupil)
    assert before["stages"]["route"]["llm_share"] == 0
    result = cli.json("optimize", "t", "--only", "miner", "--rounds", 2, "--max-calls", 3000)
    assert result["dev"]["before"] == before["dev"]["score"]
    assert result["test"]["after"] > result["test"]["before"] + 0.03
    versions = cli.json("log", "t")["versions"]
    assert versions[-2]["dev"] == before["dev"]["score"] and versions[-1]["gate"] == "trained"
    assert cli.json("eval", "t")["score"] == result["dev"]["after"] == versions[-1]["dev"]
    assert (
        cli.json("optimize", "t", "--only", "miner", "--rounds", 2)["version"] == result["version"]
    )


def test_the_analyst_sees_only_rows_that_the_encoder_has_not_learnt_from(cli, start, server):
    server.reply = labeller
    start("cascade", "encoder.hold_out=0.3")
    trained = cli.json("train", "t")
    held_out = 120 - trained["stages"]["encoder"]["examples"]
    assert (
        0
        < cli.json("errors", "t")["rows"]
        == cli.json("eval", "t", "--split", "train")["rows"]
        <= held_out
    )
    cli("freeze", "t", "-o", "t.json")
    write_rows("new.csv", rows("test", "fa")[:20])
    preview = cli("label", "t.json", "new.csv", "-o", "out.csv", "--dry-run", "--json")
    assert "no row in 'fa'" in preview.err
    real = cli.json("label", "t.json", "new.csv", "-o", "out.csv")
    assert preview.json["estimate"]["calls"] == real["usage"]["calls"] == 20
