"""Three frozen tasks with a scripted model: it detects "gave me", and finds the words in WORDS."""

import json
from pathlib import Path

from promptopt.data.terminology.dictionary import store_dictionary
from promptopt.data.terminology.read import read_dictionary
from tests.fake_server import Reply
from tests.labelling.conftest import CLASSIFY, asked, freeze

CHAIN = ("detect.json", "extract.json", "code.json")
TERMS = {"T1": "Rash", "T2": "Headache", "T3": "Nausea"}
WORDS = {"effect": ["rashes", "rash", "headaches", "nausea", "zzz"], "drug": ["aspirin"]}
RETRIEVE = {"type": "retrieve", "retrievers": ["exact", "ngrams"], "min_confidence": 0.3}


def freeze_detector(**more):
    return freeze(CHAIN[0], CLASSIFY, name="detect", **more)


def freeze_extractor(labels=("effect",), **more):
    return freeze(CHAIN[1], {"kind": "spans", "labels": labels}, name="extract", **more)


def freeze_linker(terms="terms.json", level=None, **more):
    Path("terms.json").write_text(json.dumps(TERMS))
    task = {
        "kind": "link",
        "dictionary": store_dictionary(read_dictionary(Path(terms))),
        "level": level,
    }
    task["data"] = {"columns": {"mention": "mention"}}
    more = {"pipeline": RETRIEVE | {"fusion": "best"}, "stages": (), **more}
    return freeze(CHAIN[2], task, name="code", **more)


def step_of(schema):
    own = schema["properties"].get("1", schema)["properties"]
    return "detect" if "label" in own else "code" if "terms" in own else "extract"


def script(failing=None, on=""):
    """The step named `failing` refuses any text that holds `on`."""

    def one(text, schema):
        if (step := step_of(schema)) == "detect":
            return {"label": "yes" if "gave me" in text else "no"}
        if step == "code":
            return {"terms": ["Nausea"]}
        words = text.replace(",", " ").split()
        own = schema["properties"].get("1", schema)["properties"]
        return {label: [word for word in words if word in WORDS[label]] for label in own}

    def reply(messages, schema):
        texts = asked(messages, schema)
        if step_of(schema) == failing and any(on in text for text in texts):
            return Reply("No.", finish="refused")
        answers = [one(text, schema) for text in texts]
        return json.dumps(
            dict(enumerate(answers, 1)) if "1" in schema["properties"] else answers[0]
        )

    return reply


def steps_sent(server):
    return [(step_of(seen.schema), seen.messages[-1]["content"]) for seen in server.requests]


def coded(row):
    events = row["predicted_events"]
    return events and [(event["text"], event["term"]) for event in events]


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return name


def write_meddra():
    """Invented codes: two LLTs of one PT, and two PTs of one SOC."""
    Path("meddra").mkdir()
    llts = [("11", "Rash", "1"), ("12", "Rashes", "1"), ("21", "Headaches", "2")]
    lines = {
        "llt": [f"{code}${name}${pt}$$$$$$$Y$$" for code, name, pt in llts],
        "pt": ["1$Skin eruption$$9$$$$$$$$", "2$Head pain$$9$$$$$$$$"],
        "mdhier": ["1$5$6$9$Skin eruption$a$b$Surface troubles$Sur$$9$Y$"],
        "meddra_release": ["99.1$English$$$$"],
    }
    for name, own in lines.items():
        Path(f"meddra/{name}.asc").write_text("\n".join(own) + "\n")
    return "meddra"
