PYTHON ?= python3
VENV ?= .venv
# The torch that development is done with. To get its CPU build, see the README.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
# Each pytest worker gets one thread, so that they do not fight over the cores.
PYTEST := -m pytest -q -n auto --maxprocesses 4 --dist loadgroup
test test-slow test-lowest: export OMP_NUM_THREADS = 1

# The lower bounds in setup.cfg, as exact versions.
LOWEST := $(shell sed -n '/^install_requires/,/^$$/s/^ \{1,\}\(.*\)>=/\1==/p' setup.cfg)
LOWEST_TORCH ?= $(filter torch==%,$(LOWEST))

.PHONY: demo test test-slow test-lowest test-install lint docs

demo: $(VENV)/plot.installed
	$(BIN)/python docs/examples/plot_digits.py

test: $(VENV)/test.installed
	$(BIN)/python $(PYTEST)

test-slow: $(VENV)/test.installed
	$(BIN)/python $(PYTEST) -m slow

# That scikit-learn does not recognise the frames of polars 2, and later pyarrows need NumPy 2.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install -q $(filter-out torch==%,$(LOWEST)) '$(LOWEST_TORCH)' 'polars<2' 'pyarrow<20' -e '.[test]'
	.venv-lowest/bin/python $(PYTEST)

test-install: $(VENV)/dev.installed
	bash .ci/check-install $(abspath $(BIN))

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/dev.installed
	$(BIN)/sphinx-build -q -W --keep-going docs docs/_build/html

$(VENV)/%.installed: setup.cfg
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q '$(TORCH)' -e '.[$*]'
	touch $@
