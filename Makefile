# Each target sets up what it needs in .venv. Only Python 3.11 or later, and make, are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
CUDA ?= cuda13

.PHONY: demo test test-slow test-kernels test-h100 test-full test-architectures lint docs bench bench-gpu

demo: $(VENV)/has-examples
	$(BIN)/python examples/digits.py

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --maxprocesses 8 -m "not slow"

test-slow: $(VENV)/has-test $(VENV)/has-hugging-face
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal -m slow

test-kernels: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --maxprocesses 8 tests/test_kernels.py tests/test_lowering.py

# With a CUDA plugin and no driver, JAX warns at every start. So this has an environment of its own.
test-h100:
	$(MAKE) --no-print-directory VENV=$(VENV)-h100 $(VENV)-h100/has-h100
	JAX_PLATFORMS=cpu $(VENV)-h100/bin/pytest -q -n auto --maxprocesses 8 tests/test_h100.py

test-full: $(VENV)/has-test $(VENV)/has-hugging-face
	$(BIN)/pytest -q -n auto --maxprocesses 8 --full

# timm brings torchvision, which breaks transformers unless it was built for the same PyTorch.
test-architectures:
	$(MAKE) --no-print-directory VENV=$(VENV)-architectures $(VENV)-architectures/has-architectures
	$(VENV)-architectures/bin/python tests/architectures/sweep.py

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

# Each one runs, even if an earlier one has missed a target.
# ONEFLOW_PYTHON names a Python with a real OneFlow, beside whose reader ours is timed.
bench: $(VENV)/has-test $(VENV)/has-hugging-face
	status=0; for name in jobs hugging_face run sweep accumulation loader embedding zero limits; do \
	  $(BIN)/python benchmarks/$$name.py || status=1; \
	done; $(BIN)/python benchmarks/reader.py $(ONEFLOW_PYTHON) || status=1; exit $$status

bench-gpu: $(VENV)/has-test $(VENV)/has-$(CUDA)
	$(BIN)/python benchmarks/gpu.py

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
