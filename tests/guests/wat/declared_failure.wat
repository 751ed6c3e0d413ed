;; Fails with a code that a manifest can declare.
(data (i32.const 64) "GUEST_TEXT")
(func $run (param $hostile i32) (result i32)
  (if (result i32) (local.get $hostile)
    (then (call $return (i32.const 1) (i32.const 64) (i32.const 10)))
    (else (call $answer))))
