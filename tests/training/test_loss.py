"""The packed loss and the adapter hooks, against a model's own forward pass and against peft."""

import json
import random

import peft
import pytest
import torch

from promptopt.errors import InputError
from promptopt.models import Adapter
from promptopt.models.engines.local.adapters import Adapters
from promptopt.models.engines.local.packed import ARCHITECTURES
from promptopt.training.lora.loss import TokenizedExample, answer_loss, enable_packing, passes
from tests.models.test_local_runners import tiny


def samples(seed, shared):
    dice = random.Random(seed)

    def some(*lengths):
        return tuple(dice.choices(range(3, 50), k=dice.choice(lengths)))

    start = some(shared)
    return [TokenizedExample(start + some(n), some(1, 4)) for n in (1, 30, 5, 70, 420, 1, 12)]


def plain_loss(model, batch):
    """transformers' own loss, a row at a time, with the prompt masked."""
    total = 0
    for prompt, answer in batch:
        labels = torch.tensor([(-100,) * len(prompt) + answer])
        total += model(torch.tensor([prompt + answer]), labels=labels).loss * len(answer)
    return total


@pytest.mark.parametrize("architecture", [*sorted(ARCHITECTURES), "gpt2", "gemma2"])
def test_loss_and_gradients_are_those_of_the_answers_row_by_row(architecture):
    model, reference = tiny(architecture), tiny(architecture)
    enable_packing(model)
    for seed, shared in enumerate((0, 20)):
        batch = samples(seed, shared)
        loss = sum(answer_loss(model, part) for part in passes(batch, 200))
        expected = plain_loss(reference, batch)
        torch.testing.assert_close(loss, expected, rtol=1e-4, atol=0)
        loss.backward()
        expected.backward()
    for own, other in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(own.grad, other.grad, rtol=1e-2, atol=2e-3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_gradient_checkpointing_changes_nothing():
    gradients = []
    for checkpointing in (False, True):
        model = tiny("llama").train()
        enable_packing(model)
        if checkpointing:
            model.gradient_checkpointing_enable()
        answer_loss(model, samples(0, 20)).backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*gradients)


def adapted(folder, architecture="llama", **settings):
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, **settings)
    model = peft.get_peft_model(tiny(architecture), config).eval()
    model.save_pretrained(folder)
    return model, Adapter(folder.name, folder)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@torch.no_grad()
def test_adapters_take_turns_on_one_model_and_agree_with_peft(tmp_path, architecture):
    first = adapted(tmp_path / "a", architecture, r=4, lora_alpha=6)
    second = adapted(tmp_path / "b", architecture, r=9, lora_alpha=2, use_rslora=True)
    model, ids = tiny(architecture), torch.tensor([[5, 9, 30, 7]])
    adapters = Adapters(model)
    for reference, adapter in (first, second, (tiny(architecture), None), first):
        adapters.activate(adapter)
        torch.testing.assert_close(model(ids).logits, reference(ids).logits, atol=1e-4, rtol=0)


def test_an_adapter_that_cannot_be_applied_whole_is_refused(tmp_path):
    _, adapter = adapted(tmp_path / "a")
    for other in (tiny("llama", intermediate_size=40), tiny("llama", num_hidden_layers=1)):
        with pytest.raises(InputError, match="does not fit"):
            Adapters(other).activate(adapter)
    config = tmp_path / "a" / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"use_dora": True}))
    with pytest.raises(InputError, match="use_dora"):
        Adapters(tiny("llama")).activate(Adapter("b", config.parent))
