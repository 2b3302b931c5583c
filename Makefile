# The version in .python-version, where it is installed: onnxruntime has no build for a later one.
PYTHON ?= $(firstword $(shell command -v python$$(cat .python-version)) python3)
BIN := .venv/bin
RUNTIME := .venv/installed-runtime
DEVELOPMENT := .venv/installed-development

# The GPU targets use the host's own Python and PyTorch, which match its CUDA driver.
GPU_PYTHON ?= python3
GPU_RUN := PYTHONPATH="$(CURDIR)/src:$$PYTHONPATH" $(GPU_PYTHON)
REQUIRE_GPU := $(GPU_RUN) -c "import sys, torch; torch.cuda.is_available() or sys.exit('There is no CUDA GPU.')"
USB ?= build/usb

.PHONY: demo docs test test-all gpu-check gpu-bench lint

demo: $(RUNTIME)
	$(BIN)/semisup demo

docs: $(RUNTIME)
	$(BIN)/python docs/families.py

test: $(DEVELOPMENT)
	$(BIN)/pytest -n 2 -m "not full and not download"

test-all: $(DEVELOPMENT)
	$(BIN)/pytest -n 2

gpu-check:
	$(REQUIRE_GPU)
	$(GPU_RUN) -m pytest -n 8 tests/gpu/test_gpu.py tests/methods/test_every_method.py -k "learns_a_toy_problem or test_gpu"

gpu-bench:
	$(REQUIRE_GPU)
	test -d "$(DATA)/cifar10" || { echo "Set DATA to the benchmarks' data directory."; exit 2; }
	test -d $(USB) || $(GPU_PYTHON) -m pip install --quiet --no-deps --target $(USB) semilearn==0.3.2
	$(GPU_RUN) benchmarks/gpu.py "$(DATA)" --usb $(USB)

lint: $(DEVELOPMENT)
	$(BIN)/ruff check src tests benchmarks docs/families.py
	$(BIN)/ruff format --check src tests benchmarks docs/families.py
	$(BIN)/mypy

$(RUNTIME): pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

$(DEVELOPMENT): $(RUNTIME)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
