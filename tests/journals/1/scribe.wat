;; Writes `kept` to the file `note` in the folder `notes`, and answers `true`.
(component
  (import "lazaret:agent/files@0.1.0" (instance $files
    (type $record (record (field "code" string) (field "message" string)))
    (export "failure" (type $failure (eq $record)))
    (export "write" (func (param "folder" string) (param "path" string) (param "bytes" (list u8))
      (result (result (error $failure)))))))

  (core module $heap
    (memory (export "memory") 1)
    (global $free (mut i32) (i32.const 1024))
    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $free)
      (global.set $free
        (i32.and (i32.add (i32.add (global.get $free) (local.get $size)) (i32.const 7)) (i32.const -8)))))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $write (canon lower (func $files "write") (memory $memory) (realloc $realloc)))

  (core module $guest
    (import "host" "memory" (memory 1))
    (import "host" "write" (func $write (param i32 i32 i32 i32 i32 i32 i32)))
    (data (i32.const 0) "\00\00\00\00\19\00\00\00\04\00\00\00")
    (data (i32.const 16) "noteskepttrue")
    (func (export "run") (param i32 i32 i32 i32) (result i32)
      (call $write (i32.const 16) (i32.const 5) (i32.const 16) (i32.const 4) (i32.const 21) (i32.const 4) (i32.const 64))
      (i32.const 0)))
  (core instance $instance
    (instantiate $guest (with "host" (instance (export "memory" (memory $memory)) (export "write" (func $write))))))

  (type $document (record (field "name" string) (field "bytes" (list u8))))
  (func $run
    (param "input" string) (param "documents" (list $document)) (result (result string (error string)))
    (canon lift (core func $instance "run") (memory $memory) (realloc $realloc)))
  (instance $agent (export "document" (type $document)) (export "run" (func $run)))
  (export "lazaret:agent/agent@0.1.0" (instance $agent))
)
