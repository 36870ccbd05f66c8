"""Small invented corpora, and a scripted labeller whose mistakes depend on the prompt.

The labeller knows a symptom or drug only once the system message or an example holds it. So naming
a missing term wins, and so does naming FALSE_FRIEND, which it marks until told. Naming DECOY loses.
"""

import csv
import json
import re
from pathlib import Path
from random import Random

SYMPTOMS = [
    *("headache", "nausea", "dry mouth", "insomnia", "vertigo", "night sweats", "hiccups", "rash"),
    *("blurred vision", "cramps", "tinnitus", "tremor", "heartburn", "fatigue", "hives", "chills"),
    *("palpitations", "numb fingers", "bloating", "itching", "swollen ankles", "wheezing"),
    *("drowsiness", "nosebleeds", "backache", "jitters", "thirst", "bruising"),
]
DRUGS = ["zelvatin", "morphexa", "quiladone", "brontavir", "tessoprim", "olvarex"]
TERMS = {"symptom": SYMPTOMS, "drug": DRUGS}
FALSE_FRIEND, DECOY = "cabin fever", "coffee"
SIZES = {"train": 120, "dev": 60, "test": 40}

_WHO = ["Ines", "Kofi", "Mirela", "Tariq", "Yuna", "Oskar", "Priya", "Lucho", "Wanda", "Emeka"]
_WHERE = ["harbour", "bakery", "library", "orchard", "station", "market", "studio", "garage"]
_WHEN = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_NOTHING = [FALSE_FRIEND, DECOY, DECOY, "a postcard", "good news", "new shoes"]


def posts(split):
    """Rows with `id`, `text`, `language`, `author`, `label` and `spans`. Half have a symptom."""
    dice, rows = Random(split), []
    first = {"train": 100, "dev": 500, "test": 800}[split]
    for n in range(SIZES[split]):
        who, where, when = dice.choice(_WHO), dice.choice(_WHERE), dice.choice(_WHEN)
        thing = SYMPTOMS[n // 2 % len(SYMPTOMS)] if n % 2 else dice.choice(_NOTHING)
        cause = dice.choice(DRUGS) if n % 4 == 1 else "lunch"
        text = f"{who} got {thing} after {cause} at {where} {first + n} on {when}."
        spans = [
            {"start": start, "end": end, "type": kind} for start, end, kind in find(text, TERMS)
        ]
        about = {"language": ("en", "de", "fr")[n % 3], "author": f"{split}-{n // 4}"}
        rows.append({"id": f"{split}-{n}", "text": text, **about, "label": n % 2, "spans": spans})
    return rows


def find(text, terms):
    """The start, end and type of each of these terms in the text."""
    return sorted(
        (*match.span(), kind)
        for kind, phrases in terms.items()
        for phrase in phrases
        for match in re.finditer(rf"\b{phrase}\b", text)
    )


def write_rows(path, rows):
    """As JSON Lines, CSV or TSV, by the file's ending. Returns the path as text."""
    path, rows = Path(path), list(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            table = csv.DictWriter(file, rows[0], delimiter="\t" if path.suffix == ".tsv" else ",")
            table.writeheader()
            table.writerows(rows)
    return str(path)


def rows_of(kind, split):
    other = {"spans": "label", "classify": "spans"}[kind]
    return [{key: value for key, value in row.items() if key != other} for row in posts(split)]


def write_corpus(kind, folder="data"):
    """Writes the three splits of the spans or classify corpus, and returns `init`'s options."""
    ending = {"spans": "jsonl", "classify": "csv"}[kind]
    return [
        part
        for split in SIZES
        for part in (f"--{split}", write_rows(f"{folder}/{split}.{ending}", rows_of(kind, split)))
    ]


def labeller(messages, schema):
    """A `reply` for FakeServer. It answers alone or packed, in quotes or in token indices."""
    system, question = messages[0]["content"], messages[-1]["content"]
    taught = " ".join(message["content"] for message in messages[:-1])
    known = {kind: [term for term in terms if term in taught] for kind, terms in TERMS.items()}
    known["symptom"] += [DECOY] * (DECOY in system) + [FALSE_FRIEND] * (FALSE_FRIEND not in system)
    fields = schema["properties"]
    if "their own life" in system:  # The first-person filter.
        return json.dumps({"label": "no" if question.startswith("News:") else "yes"})
    if "1" not in fields:
        return json.dumps(_answer(question, fields, known))
    texts = json.loads(question[question.index("{") :])
    return json.dumps({n: _answer(t, fields[n]["properties"], known) for n, t in texts.items()})


def _answer(shown, fields, known):
    text = re.sub(r"\[\d+\]", "", shown)
    found = find(text, known)
    if "label" in fields:
        no, yes = fields["label"]["enum"]
        return {"label": yes if any(kind == "symptom" for *_, kind in found) else no}

    def entry(start, end):
        indices = range(text.count(" ", 0, start), text.count(" ", 0, end) + 1)
        quote = text[start:end]
        return quote if text == shown else {"text": quote, "indices": list(indices)}

    return {name: [entry(a, b) for a, b, kind in found if kind == name] for name in fields}
