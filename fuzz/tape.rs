//! A tape from a journal: reading its rows, and playing it to the component that made it.

use std::collections::HashMap;
use std::sync::LazyLock;

use lazaret::{Agent, Sha};
use lazaret_engine::{Engine, EngineSettings};
use lazaret_journal::{Filter, Journal, RecordedTree};
use lazaret_kernel::{GuestExit, Tape};

use crate::{EXECUTOR, project_file, scratch};

type Code = Box<dyn Send + Sync>;

static ENGINE: LazyLock<Engine> =
    LazyLock::new(|| Engine::new(EngineSettings::default(), None).unwrap());

/// The recorded trees in the journal of version 0.1.0.
static TREES: LazyLock<Vec<RecordedTree>> = LazyLock::new(|| {
    let (packed, path) =
        (project_file("tests/released/0.1/desk/journal.sqlite.gz"), scratch("journal.sqlite"));
    let mut file = std::fs::File::create(&path).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(&packed[..]), &mut file).unwrap();
    let journal = Journal::open(&path).unwrap();
    let runs = journal.runs(&Filter::default()).unwrap();
    runs.iter().filter_map(|run| journal.recorded_tree(run.run).ok()).collect()
});

/// The engine keeps compiled code only while someone holds it.
static COMPONENTS: LazyLock<HashMap<Sha, (Agent, Code)>> = LazyLock::new(|| {
    let compiled = |(digest, agent): (Sha, Agent)| {
        let code: Code = Box::new(EXECUTOR.block_on(ENGINE.load(&agent)).ok().unwrap());
        (digest, (agent, code))
    };
    TREES.iter().flat_map(|tree| tree.components.clone()).map(compiled).collect()
});

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    assert!(!COMPONENTS.is_empty());
    let tapes = TREES.iter().flat_map(|tree| &tree.tapes);
    tapes
        .map(|(_, it)| serde_json::to_vec(&(&it.opening, &it.exchanges, &it.closing)).unwrap())
        .collect()
}

fn play(data: &[u8]) -> Option<(u64, u64, GuestExit)> {
    let (opening, exchanges, closing) = serde_json::from_slice(data).ok()?;
    let tape = Tape { opening, exchanges, closing };
    let (agent, _) = COMPONENTS.get(&tape.opening.component)?;
    let played = EXECUTOR.block_on(tape.play(&ENGINE, agent)).ok()?;
    Some((played.step, played.fuel, played.replayed))
}

pub(crate) fn check(data: &[u8]) {
    assert!(play(data) == play(data), "a replay depends on more than its tape");
}
