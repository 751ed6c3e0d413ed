//! The same reader with no sandbox, for `make bench`.
//!
//! usage: `native-read FILE RUNS`. It prints the microseconds that a run took, and its answer.

mod archive;
mod calendar;
mod file;
mod html;
mod image;
mod mail;
mod outlook;
mod rtf;
mod sniff;
mod text;

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use lazaret_reading::{Host, Request, Unread};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let (path, runs) = arguments.next().zip(arguments.next()).ok_or("give a file and a count")?;
    let (bytes, runs): (_, u32) = (std::fs::read(&path)?, runs.parse()?);
    // The file must have no parts, since there is no host to hand them to.
    let read = || -> Result<String, Box<dyn Error>> {
        let part = file::read_file(&Request::default(), &path, bytes.clone(), &mut Host);
        Ok(serde_json::to_string(&part.map_err(Unread::code)?)?)
    };
    let (answer, started) = (read()?, Instant::now());
    (0..runs).try_for_each(|_| read().map(|answer| drop(black_box(answer))))?;
    println!(
        r#"{{"microseconds": {}, "output": {answer}}}"#,
        started.elapsed().as_secs_f64() * 1e6 / f64::from(runs)
    );
    Ok(())
}
