//! The templates and SDKs are embedded, and Cargo does not see a file that is added to them.

fn main() {
    println!("cargo::rerun-if-changed=../../guest-sdk");
    println!("cargo::rerun-if-changed=../../wit");
}
