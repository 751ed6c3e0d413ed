//! Reaches for the world through Rust's standard library, and reports what it finds.

use std::hash::{BuildHasher, RandomState};
use std::time::UNIX_EPOCH;
use std::{env, fs, io};

use lazaret_guest::{Failure, File, agent};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
struct Found {
    variables: usize,
    arguments: usize,
    seconds: Option<u64>,
    can_list: bool,
    can_write: bool,
    stdin: String,
    hash: u64,
    names: Vec<String>,
}

#[agent]
fn use_std(files: Vec<File>) -> Result<Found, Failure> {
    println!("GUEST TEXT");
    eprintln!("GUEST TEXT");
    Ok(Found {
        variables: env::vars().count(),
        arguments: env::args().count(),
        seconds: UNIX_EPOCH.elapsed().ok().map(|elapsed| elapsed.as_secs()),
        can_list: fs::read_dir(".").is_ok(),
        can_write: fs::write("note", "").is_ok(),
        stdin: io::read_to_string(io::stdin()).unwrap_or_default(),
        hash: RandomState::new().hash_one(0),
        names: files.into_iter().map(|file| file.name).collect(),
    })
}
