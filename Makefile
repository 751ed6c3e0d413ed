TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
TOOLS := $(TARGET)/tools
VENV := $(TOOLS)/venv/bin
# The demo and the tests leave nothing outside the target folder.
SCRATCH_HOME := LAZARET_HOME=$(TARGET)/tmp/home

.PHONY: build demo test containment test-interop lint bench wasm-target browser
.DELETE_ON_ERROR:

build: wasm-target
	cargo build --locked --release --package lazaret-cli

# A debug build, which is much quicker to make than a release.
demo: wasm-target
	cargo build --locked --package lazaret-cli
	@$(SCRATCH_HOME) sh examples/demo.sh $(TARGET)

test: wasm-target
	$(SCRATCH_HOME) cargo test --locked --workspace

# The whole workspace is named so that nothing is built twice. Only one of its crates has this test.
containment: SHELL := bash -o pipefail
containment: wasm-target
	$(SCRATCH_HOME) cargo test --locked --workspace --lib --quiet -- containment:: --ignored --nocapture \
		| grep -v '^running\|^test result: ok' | cat -s

test-interop: wasm-target browser $(VENV)/installed $(TOOLS)/llama/bin/llama-server $(TOOLS)/model.gguf
	LAZARET_TOOLS=$(TOOLS) cargo test --locked --workspace --test interop -- --test-threads 1

lint: wasm-target $(VENV)/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test interop -- --deny warnings
	$(VENV)/ruff check --no-cache
	$(VENV)/ruff format --no-cache --check
	$(VENV)/mypy --cache-dir $(TOOLS)/mypy

bench: wasm-target
	cargo build --locked --release --package lazaret-cli --package lazaret-bench
	python3 -B bench/run.py $(TARGET)/release

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip1)" || rustup target add wasm32-wasip1

# Set CHROMIUM to use a browser that has another name.
browser: SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
browser:
	@command -v "$${CHROMIUM:-chromium}" >/dev/null || { $(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium; }

$(VENV)/installed: tests/requirements.txt
	python3 -m venv $(TOOLS)/venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@

$(TOOLS)/llama/bin/llama-server:
	@command -v micromamba >/dev/null || { echo "make test-interop needs micromamba, to install llama.cpp" >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(TOOLS)/llama --override-channels --channel conda-forge 'llama.cpp=*=cpu*'

$(TOOLS)/model.gguf: tests/interop/fetch_model.py | $(VENV)/installed
	$(VENV)/python $< $@
