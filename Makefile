VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
SAMPLES := $(shell find tasks prompts -type f)

.PHONY: demo test test-vllm test-wheel test-install docs lint install

demo: install
	$(BIN)/promptopt demo runs/demo-$(shell date +%Y%m%d-%H%M%S)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Needs a real vLLM; docs/architecture.md says how to name one outside this environment.
test-vllm: install
	$(BIN)/pytest -m vllm tests/models/test_vllm.py

# The built wheel, in a new environment with no torch.
test-wheel: install
	$(BIN)/pytest -m packaging -k "hosted and wheel" tests/test_packaging.py

# The same from a Git URL too, and the demo from each. It takes about ten minutes.
test-install: install
	$(BIN)/pytest -m packaging tests/test_packaging.py

docs: install
	$(BIN)/python -m tests.docs.reference > docs/commands.md

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# The samples are copied into the environment, so a change to them installs again.
.venv/installed: pyproject.toml $(SAMPLES) | .venv/bin/python$(VERSION)
	$(BIN)/pip install --quiet --editable '.[train,link,ray,dev]'
	touch $@

# An environment that another release of Python made is replaced.
.venv/bin/python$(VERSION):
	@$(PYTHON) -c '' 2>/dev/null || { \
	  echo 'This needs Python $(VERSION), and $(PYTHON) does not run. Install it, for example with'; \
	  echo '`uv python install $(VERSION)`, or name it: make PYTHON=/path/to/python$(VERSION)'; exit 1; }
	$(PYTHON) -m venv --clear .venv
