PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test lint bench soak

demo: $(VENV)/.daemon
	cellsense demo $(ARGS)

test: $(VENV)/.everything
	pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.everything
	ruff check .
	ruff format --check .
	mypy
	lint-imports

bench: $(VENV)/.peers
	python -m benchmarks.cell $(ARGS)
	python -m benchmarks.cameras
	python -m benchmarks.files
	python -m benchmarks.features

soak: $(VENV)/.everything
	python -m benchmarks.soak --minutes 30 $(ARGS)

$(VENV)/.daemon: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.everything: $(VENV)/.daemon
	$(VENV)/bin/pip install --quiet --no-compile torch==2.13.0
	$(VENV)/bin/pip install --quiet --no-compile --editable '.[train,dev]'
	touch $@

$(VENV)/.peers: $(VENV)/.everything
	$(VENV)/bin/pip install --quiet --no-compile --editable '.[bench]'
	touch $@
