//! Reads the clock, and as many random bytes as its input says.

use lazaret_guest::{Failure, File, agent, now, random_bytes};

#[agent(capabilities = ["clock", "random"])]
fn tell_time(count: u32, _: Vec<File>) -> Result<(u64, Vec<u8>), Failure> {
    Ok((
        now().duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs(),
        random_bytes(count),
    ))
}
