;; Spins.
(func $run (param $hostile i32) (result i32)
  (loop $again (br_if $again (local.get $hostile)))
  (call $answer))
