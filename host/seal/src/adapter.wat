;; Stubs for WASI preview 1 that give no access to the system.
;;
;; Rust's standard library calls these functions. They import only the guest's
;; own memory, so a component that is encoded with them has no WASI import.
;; The encoder keeps just the ones that the guest uses.
;;
;; Error numbers: 0 success, 8 bad descriptor, 58 not supported.
(module
  (import "env" "memory" (memory 0))
  ;; In a test build, this is an import instead.
  (func $print (param i32 i32))

  ;; No arguments and no environment.
  (func $nothing_to_list (param $count i32) (param $bytes i32) (result i32)
    (i32.store (local.get $count) (i32.const 0))
    (i32.store (local.get $bytes) (i32.const 0))
    (i32.const 0))
  (export "args_sizes_get" (func $nothing_to_list))
  (export "environ_sizes_get" (func $nothing_to_list))
  (func (export "args_get") (export "environ_get") (param i32 i32) (result i32) (i32.const 0))

  ;; Every clock always reads zero.
  (func (export "clock_time_get") (param i32 i64) (param $time i32) (result i32)
    (i64.store (local.get $time) (i64.const 0))
    (i32.const 0))
  (func (export "clock_res_get") (param i32) (param $resolution i32) (result i32)
    (i64.store (local.get $resolution) (i64.const 1))
    (i32.const 0))

  ;; The same stream in every run: the top byte of a linear congruential generator.
  (global $state (mut i64) (i64.const 1))
  (func (export "random_get") (param $at i32) (param $left i32) (result i32)
    (block $done
      (loop $next
        (br_if $done (i32.eqz (local.get $left)))
        (global.set $state
          (i64.add
            (i64.mul (global.get $state) (i64.const 6364136223846793005))
            (i64.const 1442695040888963407)))
        (i64.store8 (local.get $at) (i64.shr_u (global.get $state) (i64.const 56)))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $next)))
    (i32.const 0))

  ;; Output is discarded but reported as written, so that `println!` does not panic.
  (func (export "fd_write")
    (param $fd i32) (param $buffer i32) (param $left i32) (param $written i32) (result i32)
    (local $total i32)
    (if (i32.gt_u (i32.sub (local.get $fd) (i32.const 1)) (i32.const 1))
      (then (return (i32.const 8))))
    (block $done
      (loop $next
        (br_if $done (i32.eqz (local.get $left)))
        (call $print (i32.load (local.get $buffer)) (i32.load offset=4 (local.get $buffer)))
        (local.set $total (i32.add (local.get $total) (i32.load offset=4 (local.get $buffer))))
        (local.set $buffer (i32.add (local.get $buffer) (i32.const 8)))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $next)))
    (i32.store (local.get $written) (local.get $total))
    (i32.const 0))

  ;; An agent ends by returning. Leaving any other way is a trap.
  (func (export "proc_exit") (param i32) unreachable)
  (func (export "proc_raise") (param i32) (result i32) unreachable)

  ;; There is nothing to wait for, so a sleep ends at once.
  (func (export "sched_yield") (result i32) (i32.const 0))
  (func (export "poll_oneoff")
    (param $wanted i32) (param $event i32) (param $count i32) (param $events i32) (result i32)
    (if (i32.or (i32.ne (local.get $count) (i32.const 1)) (i32.load8_u offset=8 (local.get $wanted)))
      (then (return (i32.const 58))))
    (i64.store (local.get $event) (i64.load (local.get $wanted)))
    (i32.store offset=8 (local.get $event) (i32.const 0))
    (i32.store (local.get $events) (i32.const 1))
    (i32.const 0))

  ;; No file, folder or socket is open. One function serves each signature.
  (func (export "fd_close") (export "fd_datasync") (export "fd_sync")
    (param i32) (result i32) (i32.const 8))
  (func (export "fd_fdstat_get") (export "fd_fdstat_set_flags") (export "fd_filestat_get")
    (export "fd_prestat_get") (export "fd_renumber") (export "fd_tell") (export "sock_shutdown")
    (param i32 i32) (result i32) (i32.const 8))
  (func (export "fd_prestat_dir_name") (export "path_create_directory")
    (export "path_remove_directory") (export "path_unlink_file") (export "sock_accept")
    (param i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_read")
    (param i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_get") (export "path_symlink") (export "sock_send")
    (param i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_readlink") (export "path_rename") (export "sock_recv")
    (param i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "path_link")
    (param i32 i32 i32 i32 i32 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_filestat_set_size")
    (param i32 i64) (result i32) (i32.const 8))
  (func (export "fd_allocate") (export "fd_fdstat_set_rights")
    (param i32 i64 i64) (result i32) (i32.const 8))
  (func (export "fd_advise") (export "fd_filestat_set_times")
    (param i32 i64 i64 i32) (result i32) (i32.const 8))
  (func (export "fd_seek")
    (param i32 i64 i32 i32) (result i32) (i32.const 8))
  (func (export "fd_pread") (export "fd_pwrite") (export "fd_readdir")
    (param i32 i32 i32 i64 i32) (result i32) (i32.const 8))
  (func (export "path_filestat_set_times")
    (param i32 i32 i32 i32 i64 i64 i32) (result i32) (i32.const 8))
  (func (export "path_open")
    (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32) (i32.const 8))
)
