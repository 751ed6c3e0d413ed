;; Calls the agent `child` 500 times in turn, and answers `1`. It traps if a call is refused.
(component
  (import "lazaret:agent/children@0.1.0" (instance $children
    (type $record (record (field "code" string) (field "message" string)))
    (export "failure" (type $failure (eq $record)))
    (export "call" (func (param "requests" (list string)) (result (list (result string (error $failure))))))))

  (core module $heap
    (memory (export "memory") 32)
    (global $free (mut i32) (i32.const 4096))
    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $free)
      (global.set $free
        (i32.and (i32.add (i32.add (global.get $free) (local.get $size)) (i32.const 7)) (i32.const -8)))))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $call (canon lower (func $children "call") (memory $memory) (realloc $realloc)))

  (core module $guest
    (import "host" "memory" (memory 32))
    (import "host" "call" (func $call (param i32 i32 i32)))
    ;; The result of `run`, a list of one request, and the two texts.
    (data (i32.const 0) "\00\00\00\00\60\00\00\00\01\00\00\00")
    (data (i32.const 16) "\40\00\00\00\11\00\00\00")
    (data (i32.const 64) "{\"agent\":\"child\"}")
    (data (i32.const 96) "1")
    (func (export "run") (param i32 i32 i32 i32) (result i32) (local $calls i32)
      (loop $again
        (call $call (i32.const 16) (i32.const 1) (i32.const 32))
        (if (i32.load8_u (i32.load (i32.const 32))) (then unreachable))
        (br_if $again (i32.lt_u (local.tee $calls (i32.add (local.get $calls) (i32.const 1))) (i32.const 500))))
      (i32.const 0)))
  (core instance $guest (instantiate $guest
    (with "host" (instance (export "memory" (memory $memory)) (export "call" (func $call))))))

  (type $document (record (field "name" string) (field "bytes" (list u8))))
  (func $run
    (param "input" string) (param "documents" (list $document)) (result (result string (error string)))
    (canon lift (core func $guest "run") (memory $memory) (realloc $realloc)))
  (instance $agent (export "document" (type $document)) (export "run" (func $run)))
  (export "lazaret:agent/agent@0.1.0" (instance $agent))
)
