;; An agent of version 0.1, with every key of the manifest. Never edit it.
(component
  (@custom "lazaret:manifest" "{\"manifest_version\": 1, \"name\": \"answer\", \"version\": \"1.0.0\", \"description\": \"Answers.\", \"capabilities\": [\"clock\"], \"content\": \"text\", \"input_schema\": {\"type\": \"object\"}, \"output_schema\": {\"type\": \"object\", \"properties\": {\"ok\": {\"const\": true}}}, \"failure_codes\": [\"late\"], \"limits\": {\"fuel\": \"1M\", \"memory\": \"1MiB\", \"timeout\": \"30s\", \"cost_usd\": 0.01}}")
  (;imports;)
  (core module $guest
    (memory (export "memory") 1)
    (data (i32.const 16) "{\"ok\":true}")

    (global $free (mut i32) (i32.const 4096))
    (func (export "realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $free)
      (global.set $free
        (i32.and (i32.add (i32.add (global.get $free) (local.get $size)) (i32.const 7)) (i32.const -8)))
      (if (i32.gt_u (global.get $free) (i32.shl (memory.size) (i32.const 16)))
        (then (drop (memory.grow (i32.shr_u (global.get $free) (i32.const 16)))))))

    (func $return (param $is_error i32) (param $text i32) (param $length i32) (result i32)
      (i32.store (i32.const 0) (local.get $is_error))
      (i32.store (i32.const 4) (local.get $text))
      (i32.store (i32.const 8) (local.get $length))
      (i32.const 0))
    (func $answer (result i32) (call $return (i32.const 0) (i32.const 16) (i32.const 11)))

    ;; Answers.
(func $run (param i32) (result i32) (call $answer))


    (func (export "run") (param $input i32) (param i32 i32 i32) (result i32)
      (call $run (i32.eq (i32.load8_u (local.get $input)) (i32.const 0x74)))))

  (core instance $instance (instantiate $guest))
  (type $document (record (field "name" string) (field "bytes" (list u8))))
  (func $run
    (param "input" string) (param "documents" (list $document)) (result (result string (error string)))
    (canon lift (core func $instance "run")
      (memory (core memory $instance "memory")) (realloc (core func $instance "realloc"))))
  (instance $agent (export "document" (type $document)) (export "run" (func $run)))
  (export "lazaret:agent/agent@0.1.0" (instance $agent))
)
