//! The built-in agents' native code, which a release has at the end of its executable.
//!
//! Each entry is the code, the component's digest, the code's length and a marker. Whoever can change the
//! executable controls the host anyway, so an entry needs no HMAC as those in the cache do.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use super::compiler::own_executable;
use super::{Layout, compiler};
use crate::Agent;

const MARKER: [u8; 8] = *b"LZRTCODE";
const FOOTER_LENGTH: u64 = 32 + 8 + 8;

struct Entry {
    digest: [u8; 32],
    start: u64,
    length: u64,
}

/// Writes a copy of this executable that has the built-in agents compiled for this machine's processor.
pub fn write_precompiled(out: &mut File) -> io::Result<()> {
    let mut program = File::open(own_executable()?)?;
    let length = entries(&mut program)?.last().map_or(u64::MAX, |first| first.start);
    program.rewind()?;
    io::copy(&mut program.take(length), out)?;
    let engine = wasmtime::Engine::new(&Layout::Pooled.settings()).map_err(io::Error::other)?;
    for agent in Agent::all_builtins() {
        let agent = agent.map_err(io::Error::other)?;
        let code = compiler::precompile(&engine, agent.bytes()).map_err(io::Error::other)?;
        append(out, agent.digest(), &code)?;
    }
    Ok(())
}

pub(super) fn append(out: &mut File, digest: [u8; 32], code: &[u8]) -> io::Result<()> {
    let length = (code.len() as u64).to_le_bytes();
    [code, &digest, &length, &MARKER].into_iter().try_for_each(|part| out.write_all(part))
}

pub(super) fn read(mut program: File, digest: [u8; 32]) -> Option<Vec<u8>> {
    let entry = entries(&mut program).ok()?.into_iter().find(|entry| entry.digest == digest)?;
    let mut code = vec![0; entry.length.try_into().ok()?];
    program.seek(SeekFrom::Start(entry.start)).ok()?;
    program.read_exact(&mut code).ok().map(|()| code)
}

/// From the last entry to the first.
fn entries(program: &mut File) -> io::Result<Vec<Entry>> {
    let (mut end, mut all) = (program.metadata()?.len(), Vec::new());
    while let Some(footer) = end.checked_sub(FOOTER_LENGTH) {
        let (mut digest, mut length, mut marker) = ([0; 32], [0; 8], [0; 8]);
        program.seek(SeekFrom::Start(footer))?;
        for field in [&mut digest[..], &mut length, &mut marker] {
            program.read_exact(field)?;
        }
        let length = u64::from_le_bytes(length);
        let Some(start) = footer.checked_sub(length).filter(|_| marker == MARKER) else { break };
        all.push(Entry { digest, start, length });
        end = start;
    }
    Ok(all)
}
