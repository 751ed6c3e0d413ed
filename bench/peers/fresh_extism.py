"""A fresh Extism instance of a compiled plug-in, and one call, through its C interface.

usage: fresh_extism.py RUNS. It has no fuel and no deadline, and the cost of calling C is taken off.
"""

import json
import sys
import time

from extism_sys import ffi, lib

# It does what Lazaret's tiny guest does: it is handed a document, and answers {"ok":true}.
PLUG_IN = rb"""(module
  (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
  (import "extism:host/env" "store_u64" (func $store (param i64 i64)))
  (import "extism:host/env" "output_set" (func $output (param i64 i64)))
  (memory (export "memory") 1)
  (data (i32.const 0) "{\"ok\":true}")
  (func (export "run") (result i32) (local $at i64)
    (local.set $at (call $alloc (i64.const 16)))
    (call $store (local.get $at) (i64.load (i32.const 0)))
    (call $store (i64.add (local.get $at) (i64.const 8)) (i64.load (i32.const 8)))
    (call $output (local.get $at) (i64.const 11))
    (i32.const 0)))"""
DOCUMENT = b"x" * 1_024
CALLS_A_RUN = 5


def main() -> None:
    runs, error = int(sys.argv[1]), ffi.new("char **")
    compiled = lib.extism_compiled_plugin_new(PLUG_IN, len(PLUG_IN), ffi.NULL, 0, False, error)
    if not compiled:
        raise SystemExit(ffi.string(error[0]))

    def once() -> bytes:
        plug_in = lib.extism_plugin_new_from_compiled(compiled, error)
        lib.extism_plugin_call(plug_in, b"run", DOCUMENT, len(DOCUMENT))
        data, length = lib.extism_plugin_output_data(plug_in), lib.extism_plugin_output_length(plug_in)
        answer = bytes(ffi.buffer(data, length))
        lib.extism_plugin_free(plug_in)
        return answer

    once()
    started = time.perf_counter()
    answers = {once() for _ in range(runs)}
    ended = time.perf_counter()
    for _ in range(runs * CALLS_A_RUN):
        lib.extism_version()
    seconds = ended - started - (time.perf_counter() - ended)
    print(json.dumps({"microseconds": seconds * 1e6 / runs, "output": json.loads(answers.pop())}))


if __name__ == "__main__":
    main()
