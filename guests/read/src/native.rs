//! The same reader with no sandbox, for `make bench`.
//!
//! usage: `native-read FILE RUNS`. It prints the microseconds that a run took, and the answer for the
//! file and for each file directly inside it.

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
use std::io::Read;
use std::time::Instant;

use lazaret_reading::{Label, Parts, Request, Unread};

#[derive(Default)]
struct Enclosed(Vec<(Label, Result<Vec<u8>, Unread>)>);

impl Parts for Enclosed {
    fn hand(&mut self, label: Label, content: Result<&mut dyn Read, Unread>) {
        let mut bytes = Vec::new();
        let read = content.and_then(|it| it.read_to_end(&mut bytes).map_err(|_| Unread::Corrupt));
        self.0.push((label, read.map(|_| bytes)));
    }
}

fn read(name: &str, bytes: Vec<u8>) -> Result<String, Unread> {
    let mut enclosed = Enclosed::default();
    let mut answers = vec![file::read_file(&Request::default(), name, bytes, &mut enclosed)?];
    for (Label { name, content_type, charset, .. }, bytes) in enclosed.0 {
        let (request, name) =
            (Request { content_type, charset, ..Request::default() }, name.unwrap_or_default());
        answers.push(file::read_file(&request, &name, bytes?, &mut Enclosed::default())?);
    }
    serde_json::to_string(&answers).map_err(|_| Unread::Corrupt)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let (path, runs) = arguments.next().zip(arguments.next()).ok_or("give a file and a count")?;
    let (bytes, runs): (_, u32) = (std::fs::read(&path)?, runs.parse()?);
    let read = || read(&path, bytes.clone()).map_err(Unread::code);
    let (answers, started) = (read()?, Instant::now());
    (0..runs).try_for_each(|_| read().map(|answers| drop(black_box(answers))))?;
    println!(
        r#"{{"microseconds": {}, "outputs": {answers}}}"#,
        started.elapsed().as_secs_f64() * 1e6 / f64::from(runs)
    );
    Ok(())
}
