;; Fails with one of the host's codes.
(data (i32.const 64) "model_failed")
(func $run (param $hostile i32) (result i32)
  (if (result i32) (local.get $hostile)
    (then (call $return (i32.const 1) (i32.const 64) (i32.const 12)))
    (else (call $answer))))
