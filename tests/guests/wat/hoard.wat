;; Grows one memory by 128 MiB, or by 1 MiB, and carries on whatever comes of it.
(func $run (param $hostile i32) (result i32)
  (drop (memory.grow (select (i32.const 2048) (i32.const 16) (local.get $hostile))))
  (call $answer))
