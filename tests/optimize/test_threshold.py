import json
import zlib
from random import Random

from tests.corpora import SYMPTOMS, rows_of, write_rows
from tests.fake_server import Reply
from tests.optimize.scripts import SINGLE, with_analyst

RUN = ("optimize", "t", "--only", "analyst", "--rounds", 1, *SINGLE)


def ranking(positive, negative):
    """A labeller whose probability of "yes" lies in one of two ranges, by the true label."""

    def reply(messages, schema):
        text = messages[-1]["content"]
        low, high = positive if any(symptom in text for symptom in SYMPTOMS) else negative
        chance = Random(zlib.crc32(text.encode())).uniform(low, high)
        label = "yes" if chance >= 0.5 else "no"
        return Reply(json.dumps({"label": label}), probabilities={"yes": chance, "no": 1 - chance})

    return with_analyst(labels=reply)


def test_a_threshold_corrects_a_biased_model_and_holds_for_that_model_alone(cli, server):
    cli.init("classify")
    server.reply = ranking(positive=(0.85, 0.99), negative=(0.55, 0.8))
    result = cli.json(*RUN)
    assert (round(result["test"]["before"], 2), result["version"]) == (0.67, 2)
    assert result["test"]["after"] > 0.9

    cli("freeze", "t", "-o", "t.json")
    cli("label", "t.json", "data/test.csv", "-o", "out.csv")
    assert cli.json("score", "data/test.csv", "out.csv")["score"] == result["test"]["after"]
    assert cli.json("eval", "t", "--model", "fake:other")["metrics"]["recall"] == 1
    assert cli.json("eval", "t", "--model", "fake:other")["metrics"]["precision"] == 0.5


def test_the_default_stays_when_a_threshold_does_not_help(cli, server):
    cli.init("classify")
    server.reply = ranking(positive=(0.4, 0.99), negative=(0.01, 0.6))
    assert cli.json(*RUN)["version"] == 1


def test_the_threshold_does_not_depend_on_row_order(cli, server):
    server.reply = ranking(positive=(0.75, 0.99), negative=(0.55, 0.8))
    train, reasons = write_rows("train.csv", rows_of("classify", "train")), []
    for task, step in (("a", 1), ("b", -1)):
        dev = write_rows(f"{task}.csv", rows_of("classify", "dev")[::step])
        cli("init", task, "--train", train, "--dev", dev, "--no-test", "--model", "fake:m")
        cli("optimize", task, *RUN[2:])
        reasons.append(cli.json("log", task)["versions"][1]["reason"])
    assert reasons[0] == reasons[1]
