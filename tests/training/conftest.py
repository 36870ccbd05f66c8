"""A chat model with random weights, small enough to fine-tune in a second."""

import json
from pathlib import Path

import pytest

from tests.corpora import posts, write_corpus

TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}<turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
SHORT = """{% block system %}Label it. {{ rules | length }}{% endblock %}
{% block row %}
{% for name, value in context.items() %}
{{ name }}: {{ value }}
{% endfor %}
{{ text }}
{% endblock %}
"""


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Its folder. As with Gemma, a turn ends in another token than the tokenizer's EOS."""
    import tokenizers
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("models") / "tiny"
    texts = [row["text"] for row in posts("train")] + ["system user assistant language"] * 20
    texts += [json.dumps({"label": label}) for label in ("yes", "no")] * 20
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(texts, 700, 2, False, ["<s>", "<eos>", "<turn>"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()),
        eos_token="<eos>",
        chat_template=TEMPLATE,
    )
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
        max_position_embeddings=1024,
        eos_token_id=[1, 2],
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def start(cli, tiny):
    """Makes the task `t` from a recipe, for the tiny model. Settings are `STAGE.KEY=VALUE`."""

    def init(recipe, *settings, kind="classify"):
        changes = [part for setting in settings for part in ("--set", setting)]
        chosen = "--recipe", recipe, "--model", f"local:{tiny}"
        cli("init", "t", *write_corpus(kind), *chosen, *changes)
        for folder in (path.parent for path in Path("prompts").rglob("template.jinja")):
            (folder / "template.jinja").write_text(SHORT)

    return init
