PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
RUNS := .wordprobe/replication

.PHONY: repro install lint compiled test test-slow docs bench

repro: install .git
	$(BIN)/wordprobe check
	$(BIN)/dvc repro

install: .venv/installed

# What a failed install left goes first: it is on PATH, and would keep the wrong Python.
.venv/installed: pyproject.toml constraints.txt
	test -f $@ || rm -rf .venv
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "wordprobe needs Python 3.11 or later. Name one: make install PYTHON=python3.11")'
	test -f $@ || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Make a record again with today's code, as in `make replicate-pku`. It resumes if cut short.
replicate-%: replication/%/params.yaml install
	test -d $(RUNS)/$* || $(BIN)/wordprobe init $(RUNS)/$*
	cp dvc.yaml $< $(RUNS)/$*
	cd $(RUNS)/$* && wordprobe upgrade && dvc repro && wordprobe publish --slim "$(CURDIR)/replication/$*"

# DVC needs a repository with a commit, and a downloaded zip has neither.
.git: | install
	$(BIN)/python -c 'from pathlib import Path; from wordprobe.project.starting import start_repository; start_repository(Path())'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start many processes, and where Python writes no bytecode each would compile it anew.
compiled: install
	$(BIN)/python -m compileall -q src

test: lint compiled
	$(BIN)/pytest -m 'not slow' --numprocesses 2 --dist loadgroup

test-slow: compiled
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadgroup

docs: install
	$(BIN)/python docs/fill.py

bench: install
	$(BIN)/python -m pip install --quiet --no-deps --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/releases.py
