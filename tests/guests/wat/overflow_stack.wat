;; Recurses without end, or a hundred deep.
(func $GUEST_TEXT (param $left i32)
  (if (local.get $left) (then (call $GUEST_TEXT (i32.sub (local.get $left) (i32.const 1))))))
(func $run (param $hostile i32) (result i32)
  (call $GUEST_TEXT (select (i32.const -1) (i32.const 100) (local.get $hostile)))
  (call $answer))
