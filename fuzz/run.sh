#!/usr/bin/env bash
# Fuzzes each target in turn. Its corpus, its log and what it finds stay in TARGET_FOLDER/fuzz/NAME.
#
# usage: run.sh TARGET_FOLDER SECONDS NAME...
set -euo pipefail

target_folder=$1 seconds=$2
shift 2
program=$(RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh cargo test --locked --workspace --test fuzz --no-run \
    --features lazaret-fuzz/link --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*fuzz-[^"]*\)".*/\1/p')

status=0
for name; do
    folder=$target_folder/fuzz/$name
    mkdir -p "$folder/corpus"
    if FUZZ_TARGET=$name FUZZ_FOLDER=$folder "$program" "$folder/corpus" -artifact_prefix="$folder/" \
        -max_total_time="$seconds" -timeout=20 -max_len=16384 2>"$folder/log"; then
        echo "$name: $(tail -n 1 "$folder/log")"
    else
        grep -A 2 'panicked at\|ERROR: libFuzzer\|Test unit written' "$folder/log" || true
        echo "$name: FAILED, see $folder/log"
        status=1
    fi
done
exit $status
