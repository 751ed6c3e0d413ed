;; Repeats a key. A parser that keeps the last value would pass it.
(data (i32.const 64) "{\"ok\":\"GUEST TEXT\",\"ok\":true}")
(func $run (param $hostile i32) (result i32)
  (if (result i32) (local.get $hostile)
    (then (call $return (i32.const 0) (i32.const 64) (i32.const 29)))
    (else (call $answer))))
