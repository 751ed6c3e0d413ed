;; Stubs for the WASI 0.2 imports of an interpreter. `plug.rs` wraps these definitions in a module.
;;
;; A result that is larger than one value is returned by its address:
;;     0  zeros: an empty list, `none`, or `ok` with nothing in it
;;    32  an error of the second kind: `closed` for a stream, `access-denied` for a socket
;;    48  `ok(65536)`
;;    64  room for any other result
;;   128  room for the one list that a call takes or gives

;; In a test build, this is an import instead.
(func $print (param i32 i32))

(memory (export "memory") 1)
(data (i32.const 32) "\01\00\00\00\01\00\00\00\01")
(data (i32.const 56) "\00\00\01")

(func $room (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
  (local $pages i32)
  (local.set $pages
    (i32.sub (i32.add (i32.shr_u (i32.add (local.get $size) (i32.const 128)) (i32.const 16)) (i32.const 1))
      (memory.size)))
  (if (i32.gt_s (local.get $pages) (i32.const 0)) (then (drop (memory.grow (local.get $pages)))))
  (i32.const 128))

(func $list (param $length i32) (result i32)
  (i32.store (i32.const 64) (i32.const 128))
  (i32.store (i32.const 68) (local.get $length))
  (i32.const 64))

;; No environment, folder, terminal or network.
(func $environment.get-environment (result i32) (i32.const 0))
(func $environment.get-arguments (result i32) (i32.const 0))
(func $environment.initial-cwd (result i32) (i32.const 0))
(func $preopens.get-directories (result i32) (i32.const 0))
(func $terminal-stdin.get-terminal-stdin (result i32) (i32.const 0))
(func $terminal-stdout.get-terminal-stdout (result i32) (i32.const 0))
(func $terminal-stderr.get-terminal-stderr (result i32) (i32.const 0))
(func $instance-network.instance-network (result i32) (call $new-network (i32.const 0)))
(func $tcp-create-socket.create-tcp-socket (param i32) (result i32) (i32.const 32))
(func $udp-create-socket.create-udp-socket (param i32) (result i32) (i32.const 32))
(func $ip-name-lookup.resolve-addresses (param i32 i32 i32) (result i32) (i32.const 32))

;; Standard input is closed, and writes to the output streams succeed at once.
(func $stdin.get-stdin (result i32) (call $new-input-stream (i32.const 0)))
(func $stdout.get-stdout (result i32) (call $new-output-stream (i32.const 0)))
(func $stderr.get-stderr (result i32) (call $new-output-stream (i32.const 0)))
(func $streams.input-stream.read (param i32 i64) (result i32) (i32.const 32))
(func $streams.input-stream.blocking-read (param i32 i64) (result i32) (i32.const 32))
(func $streams.input-stream.subscribe (param i32) (result i32) (call $new-pollable (i32.const 0)))
(func $streams.output-stream.subscribe (param i32) (result i32) (call $new-pollable (i32.const 0)))
(func $streams.output-stream.check-write (param i32) (result i32) (i32.const 48))
(func $streams.output-stream.flush (param i32) (result i32) (i32.const 0))
(func $streams.output-stream.blocking-flush (param i32) (result i32) (i32.const 0))
(func $streams.output-stream.write (param i32 i32 i32) (result i32)
  (call $print (local.get 1) (local.get 2))
  (i32.const 0))
(func $streams.output-stream.blocking-write-and-flush (param i32 i32 i32) (result i32)
  (call $print (local.get 1) (local.get 2))
  (i32.const 0))

;; Time starts at zero. Each reading adds a microsecond, and a sleep advances the clock without waiting.
(global $nanoseconds (mut i64) (i64.const 0))
(func $monotonic-clock.now (result i64)
  (global.set $nanoseconds (i64.add (global.get $nanoseconds) (i64.const 1000)))
  (global.get $nanoseconds))
(func $monotonic-clock.resolution (result i64) (i64.const 1000))
(func $datetime (param $time i64) (result i32)
  (i64.store (i32.const 64) (i64.div_u (local.get $time) (i64.const 1000000000)))
  (i64.store32 (i32.const 72) (i64.rem_u (local.get $time) (i64.const 1000000000)))
  (i32.const 64))
(func $wall-clock.now (result i32) (call $datetime (call $monotonic-clock.now)))
(func $wall-clock.resolution (result i32) (call $datetime (i64.const 1000)))

;; A pollable is represented by the time, in milliseconds, at which it becomes ready.
(func $monotonic-clock.subscribe-instant (param $due i64) (result i32)
  (local.set $due (i64.add (i64.div_u (local.get $due) (i64.const 1000000)) (i64.const 1)))
  (call $new-pollable
    (select (i32.wrap_i64 (local.get $due)) (i32.const -1) (i64.lt_u (local.get $due) (i64.const 0xffffffff)))))
(func $monotonic-clock.subscribe-duration (param $length i64) (result i32)
  (call $monotonic-clock.subscribe-instant (i64.add (global.get $nanoseconds) (local.get $length))))
(func $due (param $pollable i32) (result i64)
  (i64.mul (i64.extend_i32_u (local.get $pollable)) (i64.const 1000000)))
(func $poll.pollable.ready (param $pollable i32) (result i32)
  (i64.le_u (call $due (local.get $pollable)) (call $monotonic-clock.now)))
(func $poll.pollable.block (param $pollable i32)
  (if (i32.eqz (call $poll.pollable.ready (local.get $pollable)))
    (then (global.set $nanoseconds (call $due (local.get $pollable))))))

;; Advances the clock to the earliest pollable, and returns its index.
(func $poll.poll (param $all i32) (param $count i32) (result i32)
  (local $first i32) (local $soonest i32) (local $next i32)
  (local.set $soonest (i32.const -1))
  (loop $each
    (local.set $count (i32.sub (local.get $count) (i32.const 1)))
    (local.set $next (i32.load (i32.add (local.get $all) (i32.shl (local.get $count) (i32.const 2)))))
    (if (i32.le_u (local.get $next) (local.get $soonest))
      (then (local.set $soonest (local.get $next)) (local.set $first (local.get $count))))
    (br_if $each (local.get $count)))
  (call $poll.pollable.block (local.get $soonest))
  (i32.store (i32.const 128) (local.get $first))
  (call $list (i32.const 1)))

;; The same stream in every run, from a xorshift generator.
(global $state (mut i64) (i64.const 88172645463325252))
(func $random.get-random-u64 (result i64)
  (global.set $state (i64.xor (global.get $state) (i64.shl (global.get $state) (i64.const 13))))
  (global.set $state (i64.xor (global.get $state) (i64.shr_u (global.get $state) (i64.const 7))))
  (global.set $state (i64.xor (global.get $state) (i64.shl (global.get $state) (i64.const 17))))
  (global.get $state))
(func $random.get-random-bytes (param $length i64) (result i32)
  (local $left i32)
  (drop (call $room (i32.const 0) (i32.const 0) (i32.const 1) (local.tee $left (i32.wrap_i64 (local.get $length)))))
  (block $done
    (loop $next
      (br_if $done (i32.eqz (local.get $left)))
      (local.set $left (i32.sub (local.get $left) (i32.const 1)))
      (i64.store8 offset=128 (local.get $left) (call $random.get-random-u64))
      (br $next)))
  (call $list (i32.wrap_i64 (local.get $length))))
(func $insecure.get-insecure-random-u64 (result i64) (call $random.get-random-u64))
(func $insecure.get-insecure-random-bytes (param i64) (result i32) (call $random.get-random-bytes (local.get 0)))
(func $insecure-seed.insecure-seed (result i32) (i32.const 0))
