PYTHON ?= python3.11
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test test-slow test-hosts lint check format lock

install: $(READY)

# pip installs torch, so that it picks the build that your pip settings point at. uv is quicker for the rest.
$(READY): requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $$(grep -E '^(torch|uv)==' requirements.lock)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirements requirements.lock --editable '.[pipeline,qlora,ray,s3,shared,queue,dev]'
	touch $@

demo: $(READY)
	$(BIN)/feedback-pipeline demo

test: $(READY)
	$(BIN)/pytest -n 2

test-slow: $(READY)
	$(BIN)/pytest -n 2 -m slow

# The tests of a shared home and of the queues. deploy/install-test-servers installs the servers that they start.
test-hosts: $(READY)
	FEEDBACK_TEST_HOSTS=1 $(BIN)/pytest -n 2 tests/hosts

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: test lint

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Records what .venv holds. Run it on a CPU build of torch, so that no CUDA package is pinned.
lock:
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable --exclude pip | sed 's/+cpu$$//' > requirements.lock
