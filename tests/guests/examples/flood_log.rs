//! Logs a line as often as its input says.

use lazaret_guest::{Failure, File, agent, log};

#[agent(capabilities = ["log"])]
fn flood_log((line, times): (String, u32), _: Vec<File>) -> Result<(), Failure> {
    (0..times).for_each(|_| log(&line));
    Ok(())
}
