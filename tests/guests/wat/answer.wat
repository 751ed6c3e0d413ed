;; Answers.
(func $run (param i32) (result i32) (call $answer))
