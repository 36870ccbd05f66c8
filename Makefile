VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
SAMPLES := $(shell find tasks prompts -type f)
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

# Without cached bytecode, each process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-vllm test-wheel test-install docs lint install

demo: install
	$(BIN)/promptopt demo runs/demo-$(shell date +%Y%m%d-%H%M%S)

test: install
	$(PYTEST) --dist loadfile

test-fast: install
	$(PYTEST) --dist worksteal --fast

# Needs a real vLLM; docs/architecture.md says how to name one outside this environment.
test-vllm: install
	$(BIN)/pytest -m vllm tests/models/test_vllm.py

# The built wheel, in new environments with no torch. Needs python3.14 and python3.15 on PATH.
test-wheel: install
	$(BIN)/pytest -m "packaging and not real_model" -k wheel tests/test_packaging.py

# The same from a Git URL too, and the demo from each. The four demos take most of the time.
test-install: install
	$(BIN)/pytest -m packaging tests/test_packaging.py

docs: install
	$(BIN)/python -m tests.docs.reference > docs/commands.md

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The interpreter comes first, since replacing the environment also removes the second file.
install: .venv/bin/python$(VERSION) .venv/installed

# The samples are copied into the environment, so a change to them installs again.
.venv/installed: pyproject.toml $(SAMPLES) | .venv/bin/python$(VERSION)
	$(BIN)/pip install --quiet --editable '.[4bit,link,ray,dev]'
	touch $@

# An environment that another release of Python made is replaced.
.venv/bin/python$(VERSION):
	@$(PYTHON) --version 2>/dev/null | grep -qF 'Python $(VERSION).' || { \
	  echo 'This needs Python $(VERSION), and $(PYTHON) is missing or another release.'; \
	  echo 'Install it, as with `uv python install $(VERSION)`, or name it: make PYTHON=/path/to/python$(VERSION)'; exit 1; }
	$(PYTHON) -m venv --clear .venv
