# Every target sets up .venv first. PYTHON picks the interpreter (3.11 to 3.14) for a new .venv.
PYTHON ?= $(firstword $(foreach name,python3.13 python3.12 python3.11 python3.14,$(shell $(name) -c '' 2>/dev/null && echo $(name))) python3)
BIN := .venv/bin

.PHONY: gpu-check demo test bench lint stubs crosscheck compare-llvm test-aarch64

demo: .venv/.product
	$(BIN)/eddyflow run examples/demo.py

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py --memory $(ARGS)
	$(BIN)/python benchmarks/models.py

# On a machine with an NVIDIA driver, this first adds JAX's CUDA plugin to .venv.
gpu-check: .venv/.dev
	@if command -v nvidia-smi >/dev/null; then $(BIN)/pip install --quiet --disable-pip-version-check --editable '.[cuda]'; fi
	$(BIN)/python benchmarks/gpu_check.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Did the code that we generate change since the commit BASE?
BASE ?= HEAD
compare-llvm: .venv/.dev
	$(BIN)/python tools/compare_llvm.py $(BASE) $(ARGS)

stubs: .venv/.dev
	$(BIN)/python tools/generate_stubs.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	@touch $@ .venv/.product

# Needs TensorFlow 1.15 and 2 in other environments: docs/files.md says how to make them.
TF_PYTHON ?= .peers/tf1/bin/python
TF2_PYTHON ?= .peers/new/bin/python
crosscheck: .venv/.dev
	$(BIN)/python tests/crosscheck/run.py $(TF_PYTHON) $(TF2_PYTHON)

# A sample of the tests on an emulated AArch64 processor. Needs Debian's qemu-user. ARGS replaces the sample.
AARCH64_SAMPLE := tests/engine/test_loops.py tests/compiler/test_partitioning.py -k 'not interpret'
test-aarch64: .venv/.product
	tools/test_aarch64.sh .peers/aarch64 $(or $(ARGS),$(AARCH64_SAMPLE))
