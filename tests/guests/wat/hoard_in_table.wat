;; Grows a table by a million elements, or by ten.
(table $table 0 funcref)
(func $run (param $hostile i32) (result i32)
  (drop (table.grow $table (ref.null func) (select (i32.const 1000000) (i32.const 10) (local.get $hostile))))
  (call $answer))
