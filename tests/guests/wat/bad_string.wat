;; Returns bytes that are not UTF-8.
(data (i32.const 64) "GUEST TEXT\ff")
(func $run (param $hostile i32) (result i32)
  (if (result i32) (local.get $hostile)
    (then (call $return (i32.const 0) (i32.const 64) (i32.const 11)))
    (else (call $answer))))
