PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

# The tests start hundreds of processes, which would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench installs lowest

demo: .venv/.product
	$(BIN)/rundelta demo

test: .venv/.dev .venv/duckdb-1.4 .venv/duckdb-1.5
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/ty check --python .venv
	$(BIN)/lint-imports

# ONLY names the benchmarks to run, as in: make bench ONLY="compare kernels"
bench: .venv/.dev
	$(INSTALL) --group bench
	$(BIN)/python -m benchmarks $(ONLY)

# PYTHONS names the interpreters, if not python3.11 and python3.13 on PATH. The git URL installs the last commit.
installs: | $(BIN)/uv
	.ci/installs $(PYTHONS)

lowest: | $(BIN)/uv
	.ci/installs --lowest $(ONLY)

# The printed views must work in these too.
.venv/duckdb-%: | $(BIN)/uv
	$(INSTALL) --target $@ "duckdb==$*.*"

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[buckets,dask,mlflow,wandb,notebooks]" --group dev
	touch $@
