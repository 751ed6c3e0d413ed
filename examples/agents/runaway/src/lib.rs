//! A runaway agent. It never finishes.

use lazaret_guest::{Document, Failure, agent};

/// Thinks about a mail for ever.
#[agent]
fn runaway(mail: Document) -> Result<bool, Failure> {
    loop {
        std::hint::black_box(&mail);
    }
}
