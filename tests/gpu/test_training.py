"""The encoder, embeddings and LoRA, trained and run on a GPU, against the CPU."""

import json
from pathlib import Path
from random import Random

import pytest
import torch

from promptopt.models import Adapter
from promptopt.models.hf.weights import find_weights
from promptopt.stages.encoder.engine import Classifier
from promptopt.stages.retrieve.embedding import Embedder, embed, load_model
from promptopt.training.lora.loss import answer_loss, enable_packing
from tests.cascade.test_engine import TEXTS, one_by_one, save_classifier
from tests.corpora import rows_of, write_corpus, write_rows
from tests.linking import conftest as linking
from tests.models import test_local_runners as runners
from tests.models.test_local_families import answers, requests
from tests.training.conftest import SHORT
from tests.training.test_loss import plain_loss, samples

pytestmark = pytest.mark.gpu


def sets(stage, *settings):
    return [word for setting in settings for word in ("--set", f"{stage}.{setting}")]


def train_on_gpu(cli):
    torch.cuda.reset_peak_memory_stats()
    before, result = torch.cuda.memory_allocated(), cli.json("train", "t")
    assert torch.cuda.max_memory_allocated() > before
    return result["dev"]["score"]


def test_an_encoder_of_base_size_agrees_with_the_cpu(tiny_encoder, tmp_path):
    model = save_classifier(tmp_path, tiny_encoder, "xlm-roberta", vocab_size=500)
    texts = [" ".join(Random(n).sample(TEXTS, 1 + n % 3)) for n in range(600)]
    classifier = Classifier.load(tmp_path, 256, "cuda")
    assert classifier.model.device.type == "cuda"
    exact = one_by_one(model, classifier, texts[::20])
    assert classifier.probabilities(texts)[::20] == pytest.approx(exact, abs=0.02)


def test_an_encoder_trained_on_a_gpu_labels_alike_on_the_cpu(cli, tiny_encoder, workspace):
    settings = sets("encoder", f"model={tiny_encoder}", "epochs=12", "learning_rate=0.004")
    cli("init", "t", *write_corpus("classify"), "--recipe", "encoder", *settings)
    assert train_on_gpu(cli) > 0.9
    [weights] = workspace.glob("weights/[!.]*")
    cpu, gpu = (Classifier.load(weights, 64, on).probabilities(TEXTS) for on in ("cpu", "cuda"))
    assert gpu == pytest.approx(cpu, abs=0.05)


def test_embeddings_agree_with_the_cpus(tiny_embedding):
    weights, texts = find_weights(tiny_embedding[1].partition("=")[2]), list(linking.LAY)
    embedder = Embedder(weights)
    assert embedder.model.device.type == "cuda"
    with torch.inference_mode():
        exact = embed(load_model(weights).cpu(), texts).numpy()
    assert embedder.vectors(texts) == pytest.approx(exact, abs=0.01)
    assert [row.argmax() for row in embedder.scorer(exact)(texts)] == list(range(len(texts)))


def test_embeddings_are_tuned(cli, tiny_embedding):
    settings = "retrievers=[embedding]", "aids=[]", "tune={epochs: 12, learning_rate: 0.003}"
    cli("init", "t", *linking.write_corpus(), *tiny_embedding, *sets("retrieve", *settings))
    assert cli.json("eval", "t")["score"] < 0.3
    assert train_on_gpu(cli) > 0.8


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma4_text", "gpt2"])
def test_loss_and_gradients_are_the_cpus(architecture):
    model, reference = (runners.tiny(architecture, initializer_range=0.1) for _ in range(2))
    enable_packing(model.cuda())
    loss, expected = answer_loss(model, samples(0, 20)), plain_loss(reference, samples(0, 20))
    torch.testing.assert_close(loss.cpu(), expected, rtol=1e-4, atol=0)
    loss.backward()
    expected.backward()
    for own, other in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(own.grad.cpu(), other.grad, rtol=1e-2, atol=2e-3)


@pytest.mark.parametrize("in_4bit", [False, True])
def test_an_adapter_learns_on_a_gpu_and_answers_alike_on_the_cpu(cli, tiny, in_4bit):
    if in_4bit:
        pytest.importorskip("bitsandbytes")
    lora = "learning_rate=0.01", "epochs=4", "batch_size=8", f"load_in_4bit={json.dumps(in_4bit)}"
    chosen = "--recipe", "lora", "--model", f"local:{tiny}"
    cli("init", "t", *write_corpus("classify"), *chosen, *sets("prompt.lora", *lora))
    next(Path("prompts").rglob("template.jinja")).write_text(SHORT)
    for split in ("train", "dev"):  # A cue that random weights can pick up.
        cued = (r | {"text": r["text"] + " !" * 4 * r["label"]} for r in rows_of("classify", split))
        write_rows(f"data/{split}.csv", cued)
    assert train_on_gpu(cli) > 0.9  # Always saying yes gets 0.67.

    adapter = Adapter("trained", *Path("weights").glob("[!.]*"))
    assert adapter.on_4bit == in_4bit
    asked = requests(choices=("yes", "no"), adapter=adapter)
    on_gpu = answers(tiny, asked, device="cuda", dtype="auto")
    for found, exact in zip(on_gpu, answers(tiny, asked), strict=True):
        assert found.probabilities == pytest.approx(exact.probabilities, abs=0.05)
