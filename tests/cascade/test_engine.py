"""The engine against plain transformers."""

import pytest
import torch
import transformers

from promptopt.stages.encoder.engine import Classifier
from tests.corpora import rows_of

TEXTS = [row["text"] for row in rows_of("classify", "dev")]
TINY = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}


def save_classifier(folder, words_from, model_type, **sizes):
    """With random weights. The sizes that are not given are those of a base model."""
    transformers.AutoTokenizer.from_pretrained(words_from).save_pretrained(folder)
    transformers.set_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **sizes | {"pad_token_id": 0})
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    model.save_pretrained(folder)
    return model.eval()


@torch.inference_mode()
def one_by_one(model, classifier, texts):
    rows = (model(torch.tensor([ids])).logits for ids in classifier.encode(texts))
    return torch.cat([*rows]).softmax(-1).numpy()


@pytest.mark.parametrize(
    "model_type", ["bert", "camembert", "electra", "roberta", "xlm-roberta", "distilbert"]
)
def test_sorted_batches_give_each_row_its_own_probabilities(tiny_encoder, tmp_path, model_type):
    sizes = TINY | {"num_hidden_layers": 2, "vocab_size": 500, "initializer_range": 0.25}
    model = save_classifier(tmp_path, tiny_encoder, model_type, **sizes)
    classifier = Classifier.load(tmp_path, 64, "cpu")
    exact = one_by_one(model, classifier, TEXTS)
    assert abs(classifier.probabilities(TEXTS) - exact).mean() < exact[:, 0].std() / 5
