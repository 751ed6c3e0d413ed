//! The Python package, against the debug binary.

use std::process::Command;

use crate::installed;
use crate::support::{Desk, ran, repository};

/// Python with the package of this checkout.
pub fn python(desk: &Desk) -> Command {
    let mut python = desk.program(installed().join("venv/bin/python").to_str().unwrap());
    python.env("PYTHONPATH", repository().join("python")).env("PYTHONDONTWRITEBYTECODE", "1");
    python.env("LAZARET_PROGRAM", env!("CARGO_BIN_EXE_lazaret"));
    python
}

#[test]
fn the_package_passes_its_own_tests() {
    let desk = Desk::new().at_home();
    let mut pytest = python(&desk);
    pytest
        .args(["-m", "pytest", "-q", "-p", "no:cacheprovider"])
        .arg(repository().join("python/tests"));
    ran(&mut pytest, b"").exited(0, &["passed"]);
}
