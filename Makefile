TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
TOOLS := $(TARGET)/tools
VENV := $(TOOLS)/venv/bin
NODE := $(TOOLS)/node/node_modules
# Debian puts nats-server here.
export PATH := $(PATH):/usr/sbin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# The demo and the tests leave nothing outside the target folder.
SCRATCH_HOME := LAZARET_HOME=$(TARGET)/tmp/home
PRECOMPILE := $(TARGET)/release/lazaret precompile $(TARGET)/release/lazaret

.PHONY: build debug-build demo demo-desk test containment containment-mutations usefulness fuzz test-interop lint bench wheel package test-install check-dependencies wasm-target tools toolchains programs
.DELETE_ON_ERROR:

build: wasm-target
	cargo build --locked --release --package lazaret-cli
	$(PRECOMPILE)

# Much quicker to make than a release.
debug-build: wasm-target
	cargo build --locked --package lazaret-cli

demo: debug-build
	@for agent in curious runaway; do \
		$(SCRATCH_HOME) CARGO_TARGET_DIR=$(TARGET)/guests $(TARGET)/debug/lazaret build examples/agents/$$agent \
			--out $(TARGET)/$$agent.wasm >$(TARGET)/demo.log 2>&1 || { cat $(TARGET)/demo.log >&2; exit 1; }; done
	@$(SCRATCH_HOME) sh examples/demo.sh $(TARGET)/debug $(TARGET)

demo-desk: debug-build
	@python3 -B examples/desk/start.py $(TARGET)/debug/lazaret $(TARGET)/tmp/demo-desk $(LISTEN)

test: wasm-target
	$(SCRATCH_HOME) cargo test --locked --workspace

# The whole workspace is named so that nothing is built twice. Only one of its crates has this test.
containment: SHELL := bash -o pipefail
containment: wasm-target
	$(SCRATCH_HOME) cargo test --locked --workspace --test containment --quiet -- every_case --ignored --nocapture \
		| grep -v '^running\|^test result: ok' | cat -s

containment-mutations: wasm-target
	$(SCRATCH_HOME) bash tests/containment/mutate.sh $(TARGET)

usefulness: debug-build $(TOOLS)/agentdojo/installed
	$(TOOLS)/agentdojo/bin/python -B tests/usefulness/run.py $(TARGET)/debug/lazaret $(SUITES)

fuzz: SECONDS := 600
fuzz: TARGETS := component manifest json schema mbox tape result-file lock
fuzz: wasm-target
	$(SCRATCH_HOME) bash fuzz/run.sh $(TARGET) $(SECONDS) $(TARGETS)

# The tests of mailboxes mostly wait. Others need the processor, and have deadlines.
test-interop: wasm-target tools
	LAZARET_TOOLS=$(TOOLS) cargo test --locked --workspace --test interop -- --test-threads 4 mail::
	LAZARET_TOOLS=$(TOOLS) cargo test --locked --workspace --test interop -- --test-threads 1 --skip mail::

lint: wasm-target toolchains
	cargo fmt --all --check
	python3 tests/layers.py
	for patch in tests/containment/mutations/*.patch; do git apply --check $$patch || exit; done
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --workspace --test interop --test fuzz -- --deny warnings
	cargo clippy --locked --package lazaret-agent-plan --target wasm32-wasip1 -- --deny warnings
	cargo clippy --locked --package lazaret --no-default-features -- --deny warnings
	$(VENV)/ruff check --no-cache
	$(VENV)/ruff format --no-cache --check
	$(VENV)/mypy --cache-dir $(TOOLS)/mypy
	$(VENV)/mypy --cache-dir $(TOOLS)/mypy tests/usefulness
	$(VENV)/mypy --cache-dir $(TOOLS)/mypy guest-sdk/python examples/agents/order-status/python
	$(VENV)/mypy --cache-dir $(TOOLS)/mypy python/lazaret examples/python bench/client_calls.py
	NODE_PATH=$(NODE) $(NODE)/.bin/eslint --max-warnings 0
	$(NODE)/.bin/tsc --project guest-sdk/js

bench: wasm-target toolchains programs
	cargo build --locked --release --package lazaret-cli --package lazaret-bench
	cargo build --locked --release --package lazaret-agent-read --bin native-read
	$(PRECOMPILE)
	@command -v bwrap >/dev/null || $(SUDO) apt-get install -qq --yes bubblewrap || true
	@command -v tesseract >/dev/null || $(SUDO) apt-get install -qq --yes tesseract-ocr || true
	PATH="$$PATH:$(VENV):$(NODE)/.bin" python3 -B bench/run.py $(TARGET)/release $(PARTS)

wheel: wasm-target
	python3 -B package/build.py $(TARGET)/dist --only-wheel

package: wasm-target
	python3 -B package/build.py $(TARGET)/dist

test-install: package
	bash package/test_wheel.sh $(TARGET)/dist
	bash package/test_install.sh $(TARGET)/dist $(TARGET)

# Advisories need their database, and it says so if that cannot be reached.
check-dependencies: export PATH := $(TOOLS)/audit/bin:$(PATH)
check-dependencies: $(TOOLS)/audit/bin/cargo-deny
	cargo-machete host guest-sdk/macros guests bench examples
	cargo-deny --locked check --hide-inclusion-graph licenses bans sources
	@if timeout 60 cargo-deny fetch db 2>/dev/null; then cargo-deny --locked check advisories; \
		else echo "advisories NOT CHECKED: their database cannot be reached"; fi

$(TOOLS)/audit/bin/cargo-deny:
	micromamba create --yes --quiet --prefix $(TOOLS)/audit --override-channels --channel conda-forge cargo-deny cargo-machete

wasm-target:
	@for target in wasm32-wasip1 wasm32-wasip2; do \
		test -d "$$(rustc --print target-libdir --target $$target)" || rustup target add $$target || exit; done

tools: toolchains programs $(TOOLS)/old-mcp/installed $(TOOLS)/llama/bin/llama-server $(TOOLS)/model.gguf

toolchains: $(VENV)/installed $(NODE)/installed

# Each program, with its Debian package. Set CHROMIUM to use a browser that has another name.
programs: NEEDED := $(or $(CHROMIUM),chromium):chromium chromedriver:chromium-driver curl:curl docker-registry:docker-registry \
	/usr/lib/dovecot/imap:dovecot-imapd /usr/lib/dovecot/submission:dovecot-submissiond htpasswd:apache2-utils \
	minisign:minisign nats-server:nats-server openssl:openssl skopeo:skopeo
programs: MISSING = $(foreach it,$(NEEDED),$(shell command -v $(word 1,$(subst :, ,$(it))) >/dev/null || echo $(word 2,$(subst :, ,$(it)))))
programs:
	@test -z "$(strip $(MISSING))" || { $(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $(MISSING); }

$(NODE)/installed: tests/package.json
	@command -v npm >/dev/null || { echo "this needs Node.js 20 or later, with npm" >&2; exit 1; }
	mkdir -p $(TOOLS)/node && cp $< $(TOOLS)/node
	cd $(TOOLS)/node && npm install --no-audit --no-fund --loglevel error
	touch $@

$(VENV)/installed: tests/requirements.txt
	python3 -m venv $(TOOLS)/venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@

$(TOOLS)/old-mcp/installed: tests/interop/old-requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(TOOLS)/agentdojo/installed: tests/usefulness/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(TOOLS)/llama/bin/llama-server:
	@command -v micromamba >/dev/null || { echo "make test-interop needs micromamba, to install llama.cpp" >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(TOOLS)/llama --override-channels --channel conda-forge 'llama.cpp=*=cpu*'

$(TOOLS)/model.gguf: tests/interop/fetch_model.py | $(VENV)/installed
	$(VENV)/python $< $@
