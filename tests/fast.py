"""`pytest --fast`, which leaves out the tests that are slow or need a model, browser or cluster."""

import os
import sys
from importlib.abc import Loader
from importlib.machinery import PathFinder

import pytest

LEFT_OUT = {"slow", "real_model", "gpu", "browser", "ray"}
"""Markers. A test that needs torch has none, and is skipped when it reaches the import."""


class NeedsTorch(pytest.skip.Exception, Exception):
    """Also an ordinary exception, so that an engine's thread passes it on and does not hang."""


class SkipOnImport(Loader):
    """An import hook. These libraries still look installed, so that no test takes another path."""

    LIBRARIES = frozenset({"torch", "transformers", "sentence_transformers", "peft"})

    def __init__(self):
        self._reached = False

    def find_spec(self, name, path=None, target=None):
        if name in self.LIBRARIES and (spec := PathFinder.find_spec(name)):
            spec.loader = self
            return spec
        return None

    def exec_module(self, module):
        self._reached = True
        raise NeedsTorch("needs torch", allow_module_level=True)

    def pytest_runtest_logstart(self):
        self._reached = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        """The product may have caught the exception, and reported another."""
        try:
            return (yield)
        finally:
            if self._reached:
                pytest.skip("needs torch")


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help=__doc__)


def pytest_configure(config):
    if config.option.fast:
        os.environ["USE_TORCH"] = "0"  # Or `datasets` imports it.
        sys.meta_path.insert(0, hook := SkipOnImport())
        config.pluginmanager.register(hook)


def pytest_collection_modifyitems(config, items):
    if config.option.fast:
        left_out = {item for item in items if LEFT_OUT & {m.name for m in item.iter_markers()}}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
