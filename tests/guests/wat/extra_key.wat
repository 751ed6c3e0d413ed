;; Adds a key that the schema does not allow.
(data (i32.const 64) "{\"ok\":true,\"GUEST TEXT\":1}")
(func $run (param $hostile i32) (result i32)
  (if (result i32) (local.get $hostile)
    (then (call $return (i32.const 0) (i32.const 64) (i32.const 26)))
    (else (call $answer))))
