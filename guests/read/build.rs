//! Gives the reader a heap that is large enough for most mail.

/// Growing a guest's memory is a system call that interrupts the host's other threads. That is also why
/// the default allocator stays: talc grows the memory in every run, and takes 2% more fuel.
const INITIAL_HEAP: usize = 256 << 10;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_FAMILY").is_ok_and(|family| family == "wasm") {
        println!("cargo::rustc-link-arg-cdylib=--initial-heap={INITIAL_HEAP}");
    }
}
