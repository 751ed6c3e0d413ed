#!/bin/sh
# Cargo runs this in place of rustc for the project's own crates. Only the parsers get libFuzzer's counters,
# so the compiled dependencies can be reused and stable Rust is enough.
case $CARGO_CRATE_NAME in
lazaret | lazaret_core | lazaret_engine | lazaret_kernel | fuzz)
    exec "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
        -Cllvm-args=-sanitizer-coverage-trace-compares
    ;;
*) exec "$@" ;;
esac
