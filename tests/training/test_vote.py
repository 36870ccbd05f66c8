"""The vote: its rule as seeded properties, and its members as scripted prompts."""

import asyncio
import csv
import json
import shutil
from collections import Counter
from itertools import product
from pathlib import Path
from random import Random

import pytest

from promptopt.data.rows import Row
from promptopt.kinds.base import Prediction
from promptopt.program import yaml_files
from promptopt.stages.base import PredictContext, Stage
from promptopt.stages.compose.vote import Vote, VoteSpec, settled, winner
from tests.cascade.conftest import save_encoder
from tests.conftest import add_rule
from tests.corpora import SYMPTOMS, find
from tests.fake_server import Reply
from tests.training.conftest import SHORT
from tests.training.test_extra import translator


def test_settled_means_that_no_votes_to_come_can_change_the_winner():
    for cast in range(6):
        for votes, left in product(product(["a", "b", "c", None], repeat=cast), range(1, 4)):
            endings = {
                winner([*votes, *rest]) for rest in product(["a", "b", "c", "d", None], repeat=left)
            }
            assert settled(votes, left) == (len(endings) == 1), (votes, left)


class Scripted(Stage):
    kind = None

    def __init__(self, answers):
        self.answers, self.calls = answers, 0

    async def predict(self, rows, context):
        self.calls += len(rows)
        values = (self.answers[int(row.text)] for row in rows)
        return [Prediction(value, "" if value else "refused") for value in values]


@pytest.mark.parametrize("seed", range(30))
def test_stopping_early_gives_the_labels_of_a_full_count(seed):
    dice = Random(seed)
    options = ["a", None, "b", "c"][: dice.randint(2, 4)]
    members = {str(n): Scripted(dice.choices(options, k=60)) for n in range(dice.randint(1, 9))}
    spec = VoteSpec(type="vote", members=[{"type": "prompt"}])
    vote = Vote(spec, [*members.values()], members, [*members])
    found = asyncio.run(vote.predict([Row(str(n)) for n in range(60)], PredictContext(None, "")))
    for number, prediction in enumerate(found):
        votes = [v for member in members.values() if (v := member.answers[number])]
        most = max(Counter(votes).values(), default=0)
        assert prediction.value == next((v for v in votes if votes.count(v) == most), None)
        assert bool(prediction.error) == (not votes)
        heard = [step.value for step in prediction.steps if step.value]
        assert prediction.confidence == (
            heard.count(prediction.value) / len(heard) if heard else None
        )
    assert sum(member.calls for member in members.values()) == sum(len(p.steps) for p in found)


def member(messages, schema):
    """Member N is wrong on about N rows in thirty. Member 9 refuses."""
    number, text = int(messages[0]["content"].split("Member ")[1][0]), messages[-1]["content"]
    if number == 9:
        return Reply("No.", finish="refused")
    wrong = Random(f"{number}{text}").random() < number / 30
    return json.dumps({"label": "yes" if bool(find(text, {"s": SYMPTOMS})) != wrong else "no"})


def make_vote(numbers, **settings):
    """Makes the task a vote among these members, as a person would."""
    path = Path("tasks/t.yaml")
    task = yaml_files.load(path.read_text(), "")
    members = [{"type": "prompt", "name": f"m{n}", "model": f"fake:m{n}"} for n in numbers]
    task["pipeline"] = {"type": "vote", "members": members, **settings}
    path.write_text(yaml_files.dump(task))
    for n in numbers:
        if not (folder := Path(f"prompts/t/m{n}")).exists():
            folder.mkdir()
            for name in ("template.jinja", "instruction.yaml"):
                shutil.copy(f"prompts/t/{name}", folder)
            add_rule(f"Member {n}.", folder=folder)


@pytest.fixture
def task(cli, server):
    cli.init("classify")
    server.reply = member


@pytest.mark.slow
def test_seven_members_make_fewer_calls_for_the_same_labels(cli, task):
    make_vote(range(1, 8))
    early = cli.json("eval", "t")
    make_vote(range(1, 8), ask_all=True)
    full = cli.json("eval", "t")
    assert early["metrics"] == full["metrics"]
    assert early["usage"]["calls"] + full["usage"]["calls"] == 7 * 60
    assert 4 * 60 <= early["usage"]["calls"] <= 0.7 * 7 * 60
    assert sum(line["asked"] for line in early["findings"]["vote"]) == early["usage"]["calls"]


@pytest.mark.slow
def test_train_selects_the_best_on_dev_and_label_keeps_the_share_that_agreed(cli, task):
    make_vote([9, 8, 5, 4, 6], size=3)
    vote = cli.json("train", "t")["stages"]["vote"]
    assert vote["seated"] == sorted(vote["alone"], key=vote["alone"].get, reverse=True)[:3]
    assert "m9" not in vote["seated"]
    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", "data/dev.csv", "-o", "out.csv")
    assert cli.json("score", "data/dev.csv", "out.csv")["score"] == vote["together"]
    rows = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {round(float(row["prediction_confidence"]), 2) for row in rows} == {0.67, 1}
    for numbers, size in (([9, 8, 5, 4, 6, 2], 3), ([9, 8, 5, 4, 6], 5)):
        make_vote(numbers, size=size)
        assert "promptopt train" in cli.refused("eval", "t")


@pytest.mark.slow
def test_dev_decides_the_size_if_the_task_does_not(cli, task):
    make_vote([8, 7, 0])
    assert cli.json("train", "t")["stages"]["vote"]["seated"] == ["m0"]
    assert "out of the vote" in cli.refused("optimize", "t", "--stage", "m7")


@pytest.mark.slow
def test_a_vote_that_dev_finds_worse_than_its_best_member_is_cut_down(cli, task):
    make_vote([8, 7, 6, 5, 0], size=5)
    trained = cli.json("train", "t")
    assert (trained["stages"]["vote"]["seated"], trained["dev"]["score"]) == (["m0"], 1)
    assert "below its best member" in trained["stages"]["vote"]["notes"][0]


def test_a_failed_member_abstains_and_a_row_fails_only_if_all_do(cli, task):
    make_vote([9, 0])
    result = cli.json("eval", "t")
    assert (result["score"], result["failed"]) == (1, 0)
    assert [line["failed"] for line in result["findings"]["vote"]] == [60, 0]
    make_vote([9])
    assert cli.json("eval", "t", status=3)["failed"] == 60


def test_an_encoder_an_adapter_and_a_prompt_vote_and_two_learn_translations(
    cli, server, tiny, tmp_path
):
    cli.init("classify")
    server.reply = translator
    encoder = {"type": "encoder", "model": str(save_encoder(tmp_path / "encoder")), "epochs": 1}
    tuned = {"type": "prompt", "name": "tuned", "model": f"local:{tiny}", "lora": {"epochs": 1}}
    make_vote([], members=[encoder, tuned, {"type": "prompt"}], size=3)
    Path("prompts/t/tuned").mkdir()
    Path("prompts/t/tuned/template.jinja").write_text(SHORT)
    stages = cli.json("train", "t", "--translator", "fake:big", "--translate-into", "ja")["stages"]
    assert stages["tuned"]["rows"] == {"seed 0, mix all": [240]}
    assert "240 texts" in stages["encoder"]["notes"][0]
    scores = {line["name"]: line["score"] for line in cli.json("ablate", "t")["variants"]}
    everyone = f"vote, asking all {len(stages['vote']['seated'])}"
    together = dict.fromkeys(["as trained", everyone], stages["vote"]["together"])
    assert scores == stages["vote"]["alone"] | together
