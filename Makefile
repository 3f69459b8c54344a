PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN := $(VENV)/bin
SPAWNED_TESTS := tests/checks tests/capturing tests/session/test_find_failure.py tests/repro tests/test_examples.py
# Every worker would compile the package's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test test-all test-spawned test-gpu engine-tests browser-tests quick lint types front-end front-end-tests browser bench animation

lab: $(VENV)/.lab
	$(BIN)/jupyter lab $$([ "$$(id -u)" = 0 ] && echo --allow-root) notebooks/quickstart.ipynb

# Each lane waits on other processes much of the time, so they run side by side.
test:
	$(MAKE) -j2 $(VENV)/.dev front-end
	$(MAKE) -j2 engine-tests browser-tests

test-all: test test-spawned $(VENV)/triton $(VENV)/ipywidgets7
	GRAPHMIN_TEST_TRITON=$(abspath $(VENV)/triton) GRAPHMIN_TEST_IPYWIDGETS=$(abspath $(VENV)/ipywidgets7) \
		$(BIN)/pytest -q -n 2 -m thorough

# With the workers that GPUs, macOS and Windows use.
test-spawned: $(VENV)/.dev
	GRAPHMIN_START_METHOD=spawn $(BIN)/pytest -q -n 2 -m "not browser and not thorough" $(SPAWNED_TESTS)

# It installs nothing, and needs none of the widget's packages.
test-gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'There is no GPU.'"
	PYTHONPATH=. $(PYTHON) -m pytest -q tests/gpu

engine-tests: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 -m "not browser and not thorough" --nbval-lax --dist loadscope tests notebooks

browser-tests: lint front-end-tests browser
	$(BIN)/pytest -q -m "browser and not thorough" tests/browser

quick: lint front-end-tests
	$(BIN)/pytest -q -n 2 -m "not slow and not browser and not thorough"

lint: $(VENV)/.dev js/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.typescript_types --check
	cd js && npm run lint && npm run typecheck

# Regenerates js/src/messages.ts from the Python types of the browser's messages.
types: $(VENV)/.dev
	$(BIN)/python -m scripts.typescript_types

front-end-tests: js/node_modules
	cd js && npm test

# The built front end is committed. This rebuilds it, and fails if that changed it.
front-end: js/node_modules
	@before=$$(cat graphmin_widget/view/static/* | cksum); (cd js && npm run build) || exit 1; \
	[ "$$before" = "$$(cat graphmin_widget/view/static/* | cksum)" ] \
		|| { echo "The built front end was stale. It is now rebuilt: commit it."; exit 1; }

browser: $(VENV)/.dev
	@command -v chromium || command -v chromium-browser \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium firefox-esr; } \
		|| $(BIN)/playwright install --with-deps chromium

bench: $(VENV)/.dev
	$(BIN)/pip install -q --no-compile -e ".[bench]"
	$(BIN)/python -m benchmarks

animation: front-end browser
	$(BIN)/python -m scripts.animation

$(VENV)/.lab $(VENV)/.dev: $(VENV)/.%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile "$(TORCH)"
	$(BIN)/pip install -q --no-compile -e ".[$*]"
	@# As pip would, but on every core. Like pip, it passes over files for other Pythons.
	$(BIN)/python -W ignore -m compileall -qq -j0 $(VENV)/lib || true
	touch $@

$(VENV)/triton: $(VENV)/.dev
	$(BIN)/pip install -q --no-compile --no-deps --upgrade --target $@ triton==3.7.0

$(VENV)/ipywidgets7: $(VENV)/.dev
	$(BIN)/pip install -q --no-deps --upgrade --target $@ ipywidgets==7.7.1 ipython_genutils

js/node_modules: js/package-lock.json
	cd js && npm ci
	touch $@
