"""The CPU's faster linear layers against `nn.Linear`."""

import pytest
import torch

from promptopt.models.hf.cpu_layers import (
    cpu_has_bfloat16,
    cpu_has_int8,
    prepack_linear_layers,
    quantize_linear_layers,
)

pytestmark = pytest.mark.skipif(not cpu_has_int8(), reason="needs an x86 CPU with AVX2")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_prepacking_keeps_a_layers_result(dtype):
    if dtype == torch.bfloat16 and not cpu_has_bfloat16():
        pytest.skip("no bfloat16 here")
    layers = torch.nn.Sequential(torch.nn.Linear(64, 48)).bfloat16().to(dtype)
    rows = torch.randn(1, 7, 64).to(dtype)
    expected = layers(rows)
    prepack_linear_layers(layers)
    assert not isinstance(layers[0], torch.nn.Linear)
    torch.testing.assert_close(layers(rows), expected)


def test_weights_that_need_32_bits_are_not_rounded():
    layers = torch.nn.Sequential(torch.nn.Linear(64, 48))
    prepack_linear_layers(layers)
    assert isinstance(layers[0], torch.nn.Linear)


class LargeChannel(torch.nn.Module):
    """Like a language model: one input channel is 300 times the rest, with small weights."""

    def __init__(self):
        super().__init__()
        self.embed, self.linear = torch.nn.Embedding(40, 128), torch.nn.Linear(128, 48)
        self.embed.weight[:, 5] = 300
        self.linear.weight[:, 5] /= 300

    def forward(self, ids, use_cache=False):
        return self.linear(self.embed(ids))


def test_int8_stays_close_on_unseen_tokens_despite_a_large_channel():
    model, unseen = LargeChannel(), torch.arange(20, 40)[None]
    expected = model(unseen)
    quantize_linear_layers(model, tuple(range(20)))
    assert 0 < (model(unseen) - expected).norm() / expected.norm() < 0.03


def test_an_int8_result_does_not_depend_on_the_other_rows():
    model = LargeChannel()
    quantize_linear_layers(model, tuple(range(20)))
    torch.testing.assert_close(model(torch.arange(40))[:1], model(torch.arange(1)))
