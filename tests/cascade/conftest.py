"""A tiny encoder with random weights, which learns the invented corpus in a second or two."""

import json

import pytest

from tests.corpora import SIZES, SYMPTOMS, find, posts, write_corpus


def save_encoder(folder, **settings):
    import transformers

    texts = (row["text"].lower().rstrip(".") for split in SIZES for row in posts(split))
    words = sorted({word for text in texts for word in text.split() if not word.isdigit()})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *words]
    transformers.BertTokenizer(vocab={w: n for n, w in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=len(tokens), num_hidden_layers=1, **sizes | settings
    )
    transformers.set_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def start(cli, tiny_encoder):
    """Makes the task `t` from a recipe, with the tiny encoder. Each further word is a --set."""

    def init(recipe, *settings, files=None, epochs=12):
        quick = f"model={tiny_encoder}", f"epochs={epochs}", "learning_rate=0.004"
        settings = [*(f"encoder.{s}" for s in (*quick, "freeze_embeddings=false")), *settings]
        options = [word for setting in settings for word in ("--set", setting)]
        files = files or write_corpus("classify")
        return cli.json("init", "t", *files, "--model", "fake:m", "--recipe", recipe, *options)

    return init


def says(label):
    return json.dumps({"label": label})


def oracle(messages, schema):
    """A scripted arbiter that is always right."""
    return says("yes" if find(messages[-1]["content"], {"symptom": SYMPTOMS}) else "no")
