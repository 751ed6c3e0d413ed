;; Two inner components. One hands the other 4 MiB of UTF-8 for ever, which the host turns into UTF-16.
(component $receiver
  (core module $code
    (memory (export "memory") 160)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 0))
    (func (export "take") (param i32 i32)))
  (core instance $code (instantiate $code))
  (func (export "take") (param "text" string)
    (canon lift (core func $code "take") string-encoding=utf16
      (memory (core memory $code "memory")) (realloc (core func $code "realloc")))))

(component $sender
  (import "take" (func $take (param "text" string)))
  (core module $text (memory (export "memory") 64))
  (core instance $text (instantiate $text))
  (core func $take (canon lower (func $take) (memory (core memory $text "memory"))))
  (core module $code
    (import "receiver" "take" (func $take (param i32 i32)))
    (func $send (loop $again (call $take (i32.const 0) (i32.const 0x400000)) (br $again)))
    (start $send))
  (core instance (instantiate $code (with "receiver" (instance (export "take" (func $take)))))))

(instance $receiver (instantiate $receiver))
(instance (instantiate $sender (with "take" (func $receiver "take"))))
