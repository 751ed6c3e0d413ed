//! The benchmarks that call the library. They share one program, because each program is slow to link.
//!
//! usage: `library BENCHMARK [ARGUMENT]...`

mod child_cost;
mod plans;
mod rules;
mod sandboxed_read;
mod sealing;

fn main() -> anyhow::Result<()> {
    lazaret::serve_as_compiler();
    match std::env::args().nth(1).as_deref() {
        Some("child-cost") => child_cost::measure().map_err(anyhow::Error::msg),
        Some("plans") => plans::measure(),
        Some("rules") => rules::measure(),
        Some("sandboxed-read") => sandboxed_read::measure(),
        Some("sealing") => sealing::measure(),
        _ => anyhow::bail!("name child-cost, plans, rules, sandboxed-read or sealing"),
    }
}
