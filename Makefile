PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
COMPILED := .venv-compiled
# Two test processes with a thread each finish sooner than one with two.
PYTEST := -m pytest -q -n 2 --dist loadfile
# Otherwise glibc returns each large tensor to the system, and the next one faults its pages in again.
export MALLOC_MMAP_THRESHOLD_ := 1000000000
export MALLOC_TRIM_THRESHOLD_ := 2000000000

# The tests whose outcome can depend on the release of PyTorch or on mmcv's extension.
ON_BOTH_STACKS := tests/patches tests/models tests/ops tests/engine tests/stored tests/checkpoints tests/optim \
	tests/configs/test_heads.py tests/cli tests/inference/test_infer.py

.PHONY: install demo test test-slow test-gpu test-wheel test-compiled lint

install: $(READY)

demo: $(READY)
	$(BIN)/plgvit demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

test-slow: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) -m slow --dist worksteal

# `make test-gpu BIN=FOLDER` uses the environment whose python is in that folder, and installs nothing.
ifneq ($(origin BIN),command line)
test-gpu: $(READY)
endif
test-gpu:
	$(BIN)/python -m tests.cuda.prepare_gpu
	$(BIN)/python -m pytest -q -m slow -rs --durations 5 tests/cuda/device

test-wheel: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -m wheel

test-compiled: $(COMPILED)/.ready
	OMP_NUM_THREADS=1 $(COMPILED)/bin/python $(PYTEST) $(ON_BOTH_STACKS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): requirements/pinned.txt setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements/pinned.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@

$(COMPILED)/.ready: requirements/compiled.txt
	micromamba create -y -q -p $(abspath $(COMPILED)) -c conda-forge \
		python=3.10 mmcv=2.1.0 'pytorch=2.1.*=cpu*' torchvision 'numpy<2' pip
	$(COMPILED)/bin/pip install -q -r requirements/compiled.txt
	touch $@
