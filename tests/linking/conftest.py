"""An invented dictionary, mentions in lay words that are spelt unlike it, and a tiny model."""

import json
import random
import re
from pathlib import Path

import pytest

SITES = {"knee": "Patellar", "hip": "Coxal", "eye": "Ocular", "ear": "Otic", "gut": "Enteric"}
ILLS = {"ache": "pain", "puffiness": "oedema", "itch": "pruritus", "twitch": "spasm"}
LAY = {f"{site} {ill}": f"{SITES[site]} {ILLS[ill]}" for site in SITES for ill in ILLS}
OTHERS = ["Transient ischaemic attack", "Night sweats", "Vertigo NOS", "Loss of appetite"]
CODES = {name: f"T{number:02}" for number, name in enumerate([*LAY.values(), *OTHERS])}
MODIFIERS = ["", "bad", "mild", "odd", "daily", "sudden"]
SPELLING = ("--set", "retrieve.retrievers=[exact, edit, overlap, acronym, ngrams]")


def documents(split, count):
    dice = random.Random(split)
    for number in range(count):
        text, mentions = f"Week {number} of {split}:", []
        for lay in dice.sample(sorted(LAY), 2):
            said = f"{dice.choice(MODIFIERS)} {lay}".strip()
            offsets = [len(text) + 1, len(text) + 1 + len(said)]
            mentions.append({"text": said, "offsets": offsets, "concepts": {CODES[LAY[lay]]: lay}})
            text += f" {said},"
        yield {"doc_id": f"{split}.{number}", "text": text, "mentions": mentions}


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return name


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").splitlines()]


def write_terms(codes=CODES):
    Path("terms.json").write_text(json.dumps({code: name for name, code in codes.items()}))
    return "--terms", "terms.json"


def write_corpus(train=80):
    sizes = {"train": train, "dev": 20, "test": 10}
    files = ((f"--{s}", write_lines(f"{s}.jsonl", documents(s, n))) for s, n in sizes.items())
    return [*(word for pair in files for word in pair), *write_terms()]


def asked_about(messages):
    """The mention and the candidates in a request."""
    question = messages[-1]["content"]
    return re.search("Mention: (.*)", question)[1], re.findall("^- (.*)", question, re.MULTILINE)


def right_name(mention):
    return next(name for lay, name in LAY.items() if mention.endswith(lay))


@pytest.fixture
def code(cli):
    """Freezes the task `t` and labels some mentions, each a text or a whole input row."""

    def label(*mentions, options=(), status=0):
        cli("freeze", "t", "-o", "t.json")
        write_lines("in.jsonl", ({"mention": m} if isinstance(m, str) else m for m in mentions))
        cli(
            "label", "t.json", "in.jsonl", "-o", "out.jsonl", "--overwrite", *options, status=status
        )
        return read_lines("out.jsonl")

    return label


def names(row):
    return [term["term"] for term in row["predicted_terms"]]


@pytest.fixture(scope="session")
def tiny_embedding(tmp_path_factory):
    """With random weights, so it knows only that equal words are alike."""
    import transformers

    folder = tmp_path_factory.mktemp("embedding")
    words = sorted(set(" ".join([*LAY, *CODES, *MODIFIERS]).lower().split()))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    tokenizer = transformers.BertTokenizer(vocab={w: n for n, w in enumerate(vocabulary)})
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)
    transformers.set_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return "--set", f"retrieve.embedding_model={folder}"
