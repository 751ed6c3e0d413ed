#!/usr/bin/env bash
# `make test-install`: each way to install Lazaret, in a clean folder and home, runs the main job.
#
# usage: test_install.sh PACKAGE_FOLDER TARGET_FOLDER
set -euo pipefail
packages=$1
repository=$PWD
# Only compiled dependencies and Cargo's downloads are shared with the checkout.
export CARGO_TARGET_DIR=$2 CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

expect() { grep --quiet --fixed-strings -- "$1" "$2" || { echo "test-install: no '$1' in $2:" >&2; cat "$2" >&2; exit 1; }; }

runs_the_main_job() (
    program=$2
    mkdir -p "$1/desk" && cd "$1/desk"
    lazaret() { env -i HOME="$PWD/../home" "$program" "$@"; }
    cp "$repository/examples/inbox/01-refund.eml" .
    lazaret init > /dev/null
    lazaret doctor > doctor.txt
    lazaret run triage 01-refund.eml > result.json
    expect '"topic":"refund"' result.json
    lazaret new sorter --lang rust > /dev/null 2>&1
    expect lazaret:agent sorter/lazaret/wit/agent.wit
    expect target sorter/.gitignore
    echo "$1: it runs the main job"
)

mkdir archive
tar --extract --file "$packages"/lazaret-*.tar.gz --directory archive --strip-components 1
runs_the_main_job archive "$scratch/archive/lazaret"
compiled_any() { find "$1/home" -name '*.cwasm' | grep --quiet .; }
if compiled_any archive; then echo "test-install: the archive did not use its precompiled agents" >&2; exit 1; fi
(cd archive && env -i HOME="$PWD/home" ./lazaret run desk examples/inbox/01-refund.eml --config examples/trees/desk.toml > tree.json)
expect '"action":"refund"' archive/tree.json
(cd archive && env -i PATH=/usr/bin:/bin HOME="$PWD/home" sh examples/demo.sh > demo.txt)
expect out_of_fuel archive/demo.txt
expect 'lazaret\-run' archive/man/lazaret.1
expect wasmtime archive/THIRD-PARTY-LICENSES
bash -c 'source archive/completions/lazaret.bash && complete -p lazaret' > /dev/null

# The same compiler, in a copy that has no wasm target.
sysroot=$(rustc --print sysroot)
mkdir toolchain crates
cp -R "$sysroot/bin" "$sysroot/lib" toolchain
rm -rf toolchain/lib/rustlib/wasm32-*
patches=()
for crate in "$packages"/*.crate; do
    tar --extract --file "$crate" --directory crates
    folder=$(basename "$crate" .crate)
    patches+=(--config "patch.crates-io.${folder%-*}.path='$scratch/crates/$folder'")
done
(
    export PATH=$scratch/toolchain/bin:$PATH RUSTC=$scratch/toolchain/bin/rustc
    test ! -d "$(rustc --print target-libdir --target wasm32-wasip1)"
    cargo install --quiet --locked --path crates/lazaret-cli-* --root crates "${patches[@]}"
    cd crates/lazaret-guest-[0-9]* && cargo check --quiet "${patches[@]}"
)
runs_the_main_job crates "$scratch/crates/bin/lazaret"
compiled_any crates || { echo "test-install: a program with no precompiled agents cached none" >&2; exit 1; }

LAZARET_GUEST_TARGET_DIR=$CARGO_TARGET_DIR/guests cargo install --quiet --locked --git "file://$repository" --root git lazaret-cli
runs_the_main_job git "$scratch/git/bin/lazaret"
