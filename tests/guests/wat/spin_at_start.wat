;; Spins in its start function, before any call. `answer` is its control.
(func $start (loop $again (br $again)))
(start $start)
(func $run (param i32) (result i32) (call $answer))
