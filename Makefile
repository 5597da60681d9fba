# `make demo` and `make test` set up all that they need, in $(VENV).
PYTHON := $(shell command -v python3)
VENV ?= .venv
GPU_JOBS ?= 4
FUZZ_SECONDS ?= 600
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

C_FILES = $(shell find src tests bench fuzz -name '*.[ch]')
INSTALL = pip install -q --no-build-isolation --no-deps -Ccmake.define.WHYOOM_WERROR=ON

.PHONY: accuracy bench fuzz matrix wheel demo test-gpu build test test-c test-python lint format system-packages

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.dev: requirements-dev.txt | $(VENV)/pyvenv.cfg
	pip install -q -r requirements-dev.txt
	touch $@

system-packages:
	@scripts/system-packages

build: $(VENV)/.dev
	$(INSTALL) -Cbuild-dir=build/modules -e .

demo: | $(VENV)/pyvenv.cfg
	pip install -q . numpy $(shell grep '^torch==' requirements-dev.txt)
	whyoom run examples/leak.py

test: lint test-c test-python

# Uses the PyTorch and the build tools that $(PYTHON) already has, since they must suit the card.
test-gpu:
	$(PYTHON) -m $(INSTALL) --upgrade --target build/gpu .
	PYTHONPATH=$(abspath build/gpu) $(PYTHON) -m pytest -q -m gpu -n $(GPU_JOBS) tests/test_gpu*.py

# Likewise. `make bench BENCH=--help` lists the options.
bench:
	$(PYTHON) -m $(INSTALL) --upgrade --target build/bench .
	PYTHONPATH=$(abspath build/bench) $(PYTHON) bench/costs.py $(BENCH)

fuzz: build
	scripts/system-packages clang libclang-rt-dev
	CC=clang cmake -S . -B build/fuzz -G Ninja -DWHYOOM_WERROR=ON \
		-DWHYOOM_SANITIZE=fuzzer-no-link,address,undefined
	cmake --build build/fuzz
	fuzz/run $(FUZZ_SECONDS)

matrix:
	scripts/matrix $(PAIRS)

wheel: $(VENV)/.dev
	rm -rf build/wheel
	pip wheel -q --no-build-isolation --no-deps -Ccmake.define.WHYOOM_WERROR=ON -w build/wheel .
	auditwheel repair -w dist build/wheel/*.whl

test-c: $(VENV)/.dev system-packages
	cmake -S . -B build/tests -G Ninja -DWHYOOM_WERROR=ON -DWHYOOM_SANITIZE=address,undefined
	cmake --build build/tests
	ctest --test-dir build/tests --output-on-failure
	cmake -S . -B build/threads -G Ninja -DWHYOOM_WERROR=ON -DWHYOOM_SANITIZE=thread
	cmake --build build/threads --target test_ledger
	setarch -R build/threads/tests/c/test_ledger

test-python: build system-packages
	pytest -q -n 2

accuracy: build system-packages
	pytest -q -n 2 -m slow

lint: build test-c
	ruff check .
	ruff format --check .
	mypy
	@clang-format --dry-run -Werror $(C_FILES)
	find src -name '*.c' | xargs -P 2 -n 8 clang-tidy --quiet -p build/modules \
		--extra-arg=-Wno-ignored-optimization-argument
	clang-tidy --quiet -p build/tests tests/c/*.c

format: $(VENV)/.dev
	ruff check -q --fix-only .
	ruff format -q .
	@clang-format -i $(C_FILES)
