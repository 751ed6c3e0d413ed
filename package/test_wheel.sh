#!/usr/bin/env bash
# A part of `make test-install`: the wheel works in a new environment that has no Rust.
#
# usage: test_wheel.sh PACKAGE_FOLDER
set -euo pipefail
wheel=$(echo "$1"/lazaret-*.whl)
repository=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

size=$(wc -c < "$wheel")
test "$size" -lt 90000000 || { echo "test-install: the wheel has $size bytes" >&2; exit 1; }
python3 -m venv venv
venv/bin/pip install --quiet "$wheel" pydantic-ai-slim uv
clean() { env -i HOME="$scratch/home" PATH="$scratch/venv/bin" VIRTUAL_ENV="$scratch/venv" "$@"; }

clean python "$repository/python/tests/docs_examples.py"
clean python "$repository/examples/python/quarantine.py" test "$repository/examples/scripted.toml" \
    "$repository/examples/inbox/01-refund.eml" | grep --quiet 55107
UV_CACHE_DIR=$scratch/uv venv/bin/uvx --quiet --from "$wheel" lazaret --version | grep --quiet '^lazaret '

# A guest imports `lazaret` too, and has to get the SDK.
clean lazaret new sorter --lang python > /dev/null 2>&1
venv/bin/pip install --quiet --requirement sorter/requirements.txt
clean lazaret build sorter --out sorter.wasm > /dev/null
clean lazaret run sorter.wasm sorter/samples/refund.eml | grep --quiet '"topic":"refund"'
echo "wheel: it has $size bytes, runs the docs' examples, and builds a guest"
