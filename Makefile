PYTHON ?= python3
VENV := .venv
PEERS := .venv-bench
# Which of bench/suite_*.py to run, and their arguments: make bench SUITES=records ARGS=bert
SUITES ?= $(patsubst bench/suite_%.py,%,$(wildcard bench/suite_*.py))

# So that `cargo clippy` and maturin configure PyO3 alike.
export PYO3_PYTHON := $(abspath $(VENV))/bin/python

.PHONY: demo test test-frameworks lint format bench build wheel clean

demo: build
	$(VENV)/bin/python examples/demo.py $(if $(DATA),"$$DATA")

test: build $(VENV)/.check
	cargo test --workspace --exclude penstock-python --locked
	$(VENV)/bin/python -m pytest -q

# The tests that need TensorFlow and PyTorch, which take several GB to install.
test-frameworks: build $(PEERS)/.installed
	PYTHONPATH=python $(PEERS)/bin/python -m pytest -q tests/test_frameworks.py

lint: build $(VENV)/.check
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/python -m mypy.stubtest penstock._native --ignore-disjoint-bases

format: $(VENV)/.check
	cargo fmt --all
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

bench: build $(PEERS)/.installed
	for suite in $(SUITES); do PYTHONPATH=python $(PEERS)/bin/python bench/suite_$$suite.py $(ARGS) || exit 1; done

build: $(VENV)/.build
	VIRTUAL_ENV=$(abspath $(VENV)) $(VENV)/bin/maturin develop --profile release --locked --quiet

wheel: $(VENV)/.build
	$(VENV)/bin/maturin build --locked --out dist

clean:
	rm -rf target dist .data $(VENV) $(PEERS) python/penstock/*.so

$(VENV)/.build: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet "pip>=25.1"
	$(VENV)/bin/python -m pip install --quiet --group build
	touch $@

$(VENV)/.check: $(VENV)/.build
	$(VENV)/bin/python -m pip install --quiet --group check
	touch $@

$(PEERS)/.installed: bench/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet -r $<
	touch $@
