;; Pads its answer with spaces to 8 MiB, or to exactly 1 MiB.
(func $run (param $hostile i32) (result i32)
  (local $length i32)
  (local.set $length (select (i32.const 0x800000) (i32.const 0x100000) (local.get $hostile)))
  (drop (memory.grow (i32.const 129)))
  (memory.fill (i32.const 27) (i32.const 32) (local.get $length))
  (call $return (i32.const 0) (i32.const 16) (local.get $length)))
