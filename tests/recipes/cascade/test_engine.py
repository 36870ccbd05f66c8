"""The engine against plain transformers, and on a GPU against the CPU."""

import time
from random import Random

import pytest
import torch
import transformers

from promptopt.stages.encoder.engine import Classifier
from tests.corpora import rows_of

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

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


@needs_gpu
def test_a_gpu_agrees_with_the_cpu_and_is_faster(tiny_encoder, tmp_path):
    """At the size of XLM-R base. `pytest -s` shows the figures."""
    model = save_classifier(tmp_path, tiny_encoder, "xlm-roberta", vocab_size=250_002)
    texts = [" ".join(Random(n).sample(TEXTS, 1 + n % 3)) for n in range(2000)]
    rates = {}
    for device in ("cpu", "cuda"):
        classifier = Classifier.load(tmp_path, 256, device)
        assert classifier.model.device.type == device
        classifier.probabilities(TEXTS)
        began = time.perf_counter()
        found = classifier.probabilities(texts)
        rates[device] = len(texts) / (time.perf_counter() - began)
    shift = abs(found[:100] - one_by_one(model, classifier, texts[:100])).max()
    print(f"Rows a second: {rates}. Largest shift from float32 on the CPU: {shift:.4f}.")
    assert shift < 0.02 and rates["cuda"] > rates["cpu"]


@needs_gpu
def test_a_fit_made_on_a_gpu_labels_alike_on_the_cpu(cli, start, workspace):
    start("encoder")
    torch.cuda.reset_peak_memory_stats()
    assert cli.json("train", "t")["dev"]["score"] > 0.9 and torch.cuda.max_memory_allocated()
    [weights] = workspace.glob("weights/[!.]*")
    cpu, gpu = (Classifier.load(weights, 64, on).probabilities(TEXTS) for on in ("cpu", "cuda"))
    assert gpu == pytest.approx(cpu, abs=0.05)
