"""Tests that need a CUDA GPU. Each is skipped without one, and `pytest -m gpu` picks them."""

import pytest

from tests.cascade.conftest import tiny_encoder
from tests.linking.conftest import tiny_embedding
from tests.training.conftest import tiny

__all__ = ["tiny", "tiny_embedding", "tiny_encoder"]


@pytest.fixture(scope="package", autouse=True)
def _needs_gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")
