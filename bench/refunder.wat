;; Calls the tool `find_order` once, and then `refund` with its input as the arguments. It traps if either is
;; refused, and otherwise answers `1`.
(component
  (import "lazaret:agent/tools@0.1.0" (instance $tools
    (export "call" (type $call (sub resource)))
    (type $record (record (field "code" string) (field "message" string)))
    (export "failure" (type $failure (eq $record)))
    (export "[constructor]call" (func (param "name" string) (param "arguments" string) (result (own $call))))
    (export "[method]call.wait" (func (param "self" (borrow $call)) (result (result string (error $failure)))))))

  (core module $heap
    (memory (export "memory") 1)
    (global $free (mut i32) (i32.const 4096))
    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $free)
      (global.set $free
        (i32.and (i32.add (i32.add (global.get $free) (local.get $size)) (i32.const 7)) (i32.const -8)))))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $begin (canon lower (func $tools "[constructor]call") (memory $memory)))
  (core func $wait (canon lower (func $tools "[method]call.wait") (memory $memory) (realloc $realloc)))

  (core module $guest
    (import "host" "memory" (memory 1))
    (import "host" "begin" (func $begin (param i32 i32 i32 i32) (result i32)))
    (import "host" "wait" (func $wait (param i32 i32)))
    ;; The result of `run`, and the three texts.
    (data (i32.const 0) "\00\00\00\00\60\00\00\00\01\00\00\00")
    (data (i32.const 64) "find_order")
    (data (i32.const 80) "refund")
    (data (i32.const 96) "1")
    (func $call (param i32 i32 i32 i32)
      (call $wait (call $begin (local.get 0) (local.get 1) (local.get 2) (local.get 3)) (i32.const 32))
      (if (i32.load8_u (i32.const 32)) (then unreachable)))
    (func (export "run") (param $input i32) (param $length i32) (param i32 i32) (result i32)
      (call $call (i32.const 64) (i32.const 10) (local.get $input) (local.get $length))
      (call $call (i32.const 80) (i32.const 6) (local.get $input) (local.get $length))
      (i32.const 0)))
  (core instance $guest (instantiate $guest
    (with "host" (instance
      (export "memory" (memory $memory)) (export "begin" (func $begin)) (export "wait" (func $wait))))))

  (type $document (record (field "name" string) (field "bytes" (list u8))))
  (func $run
    (param "input" string) (param "documents" (list $document)) (result (result string (error string)))
    (canon lift (core func $guest "run") (memory $memory) (realloc $realloc)))
  (instance $agent (export "document" (type $document)) (export "run" (func $run)))
  (export "lazaret:agent/agent@0.1.0" (instance $agent))
)
