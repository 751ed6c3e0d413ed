//! The on-disk cache of compiled code.
//!
//! Compiled code is native code, so whoever can make the host load it controls the host. An entry is the
//! artifact followed by an HMAC-SHA-256 over the component's digest, the engine's hash and the artifact. An
//! entry whose HMAC does not match is recompiled and replaced.

use std::cmp::Reverse;
use std::fs::File;
use std::hash::Hash;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::time::SystemTime;

use aws_lc_rs::{constant_time, hmac};
use lazaret_core::{Escaped, Size};
use tempfile::NamedTempFile;
use wasmtime::component::Component;

use super::compiler::{Compiler, own_executable};
use super::key::CacheKey;
use super::{Home, LoadError, key, precompiled};
use crate::{Agent, Hashing, Sha, create_private_folder, read_file_within};

const TAG_LENGTH: usize = 32;
const MAX_ENTRY: Size = Size::mib(1024);

/// Above this total size, the least recently used entries are deleted.
const MAX_TOTAL: Size = Size::mib(2_048);

pub(super) struct Cache {
    compiler: Compiler,
    engine_hash: [u8; 32],
    home: Option<Home>,
    key: OnceLock<Option<CacheKey>>,
    warned: Once,
}

/// Code that Lazaret compiled: just now, or earlier and verified by its HMAC tag, or as a part of this executable.
struct Artifact(Vec<u8>);

/// One component's cache file, and an HMAC already fed with the component and engine digests.
struct CacheEntry {
    path: PathBuf,
    tag: hmac::Context,
}

impl Cache {
    pub(super) fn new(compiler: Compiler, home: Option<Home>) -> Self {
        let mut hasher = Hashing::default();
        compiler.engine.precompile_compatibility_hash().hash(&mut hasher);
        let engine_hash = hasher.finish().0;
        Self { compiler, engine_hash, home, key: OnceLock::new(), warned: Once::new() }
    }

    pub(super) fn load_or_compile(&self, agent: &Agent) -> Result<Component, LoadError> {
        let program = agent.is_builtin().then(|| own_executable().and_then(File::open).ok());
        if let Some(component) = program.flatten().and_then(|it| self.load_precompiled(it, agent)) {
            tracing::debug!(agent = agent.name(), "loaded from the executable");
            return Ok(component);
        }
        let entry = self.entry(agent);
        if let Some(component) =
            entry.as_ref().and_then(CacheEntry::read).and_then(|artifact| self.load(&artifact).ok())
        {
            tracing::debug!(agent = agent.name(), "loaded from the cache");
            return Ok(component);
        }
        let compiled = Artifact(self.compiler.compile(agent)?);
        tracing::debug!(agent = agent.name(), "compiled");
        if let Some(Err(error)) = entry.map(|entry| entry.write(&compiled)) {
            self.warn(&error);
        }
        self.load(&compiled).map_err(|_| LoadError::TooLarge)
    }

    /// Wasmtime refuses code that was compiled with other settings, or for features that this processor lacks.
    fn load_precompiled(&self, program: File, agent: &Agent) -> Option<Component> {
        let loaded = self.load(&Artifact(precompiled::read(program, agent.digest())?));
        loaded
            .inspect_err(|cause| tracing::debug!(%cause, "its precompiled code does not fit"))
            .ok()
    }

    #[expect(unsafe_code, reason = "loading compiled code")]
    fn load(&self, artifact: &Artifact) -> wasmtime::Result<Component> {
        // SAFETY: an `Artifact` is the unaltered output of `precompile_component`, in this program.
        // A cached one's tag was checked on these very bytes, in memory, so the file cannot change.
        // A precompiled one is from this program's own file, and is as trustworthy as the rest of that.
        unsafe { Component::deserialize(&self.compiler.engine, &artifact.0) }
    }

    pub(super) fn check(&self) -> io::Result<&Path> {
        let home = self.home()?;
        key::read_or_make(&home.data)?;
        create_private_folder(&home.cache)?;
        NamedTempFile::new_in(&home.cache).map(|_| &*home.cache)
    }

    fn home(&self) -> io::Result<&Home> {
        self.home
            .as_ref()
            .ok_or_else(|| io::Error::other("there is no home folder; set LAZARET_HOME"))
    }

    fn entry(&self, agent: &Agent) -> Option<CacheEntry> {
        let key = self.key.get_or_init(|| {
            self.home()
                .and_then(|home| key::read_or_make(&home.data))
                .inspect_err(|error| self.warn(error))
                .ok()
        });
        let identity = [agent.digest(), self.engine_hash].concat();
        let mut tag = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()?));
        tag.update(&identity);
        let name = format!("{}.cwasm", Sha::of(&[&identity]));
        Some(CacheEntry { tag, path: self.home.as_ref()?.cache.join(name) })
    }

    fn warn(&self, cause: &io::Error) {
        self.warned.call_once(|| {
            tracing::warn!(
                "compiled code cannot be cached, so every start is slow: {}",
                Escaped(&cause.to_string())
            );
        });
    }
}

impl CacheEntry {
    fn tag_of(&self, code: &[u8]) -> hmac::Tag {
        let mut tag = self.tag.clone();
        tag.update(code);
        tag.sign()
    }

    fn read(&self) -> Option<Artifact> {
        // Opening a named pipe would wait for ever.
        let file = Some(&self.path).filter(|path| path.is_file())?;
        let mut bytes = read_file_within(file, MAX_ENTRY).ok()??;
        let tag = bytes.split_off(bytes.len().saturating_sub(TAG_LENGTH));
        let authentic =
            constant_time::verify_slices_are_equal(self.tag_of(&bytes).as_ref(), &tag).is_ok();
        if !authentic {
            tracing::warn!(
                "{} was altered, so it is compiled again",
                Escaped(&self.path.to_string_lossy())
            );
        }
        // Eviction uses the modification time. Failure is harmless: a read-only cache is never evicted from.
        _ = File::open(file).and_then(|file| file.set_modified(SystemTime::now()));
        authentic.then_some(Artifact(bytes))
    }

    fn write(self, artifact: &Artifact) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        create_private_folder(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(&artifact.0)?;
        file.write_all(self.tag_of(&artifact.0).as_ref())?;
        file.persist(&self.path)?;
        evict(folder, MAX_TOTAL)
    }
}

fn evict(folder: &Path, limit: Size) -> io::Result<()> {
    let described = folder.read_dir()?.filter_map(|entry| {
        let path =
            Some(entry.ok()?.path()).filter(|it| it.extension().is_some_and(|it| it == "cwasm"))?;
        let found = path.symlink_metadata().ok()?;
        Some((Reverse(found.modified().ok()?), found.len(), path))
    });
    let (mut newest_first, mut total) = (Vec::from_iter(described), 0_u64);
    newest_first.sort_unstable();
    for (_, length, path) in newest_first {
        total = total.saturating_add(length);
        if total > limit.0 {
            // Another process may have deleted the file already.
            _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{CompileLimits, Layout};
    use super::*;

    #[test]
    fn precompiled_code_is_loaded_only_for_its_own_component_settings_and_processor() {
        let cache = |layout: Layout| {
            let engine = wasmtime::Engine::new(&layout.settings()).unwrap();
            Cache::new(Compiler { engine, layout, limits: CompileLimits::default() }, None)
        };
        let (pooled, agent) = (cache(Layout::Pooled), Agent::builtin("read").unwrap());
        let code = pooled.compiler.engine.precompile_component(b"\0asm\x0d\0\x01\0").unwrap();
        let program = |digest, code: &[u8]| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&[7; 100]).unwrap();
            precompiled::append(&mut file, digest, code).unwrap();
            precompiled::append(&mut file, [1; 32], b"another agent's code").unwrap();
            file
        };
        assert!(pooled.load_precompiled(program(agent.digest(), &code), &agent).is_some());
        assert!(pooled.load_precompiled(program([2; 32], &code), &agent).is_none());
        let other_settings = cache(Layout::OnDemand);
        assert!(other_settings.load_precompiled(program(agent.digest(), &code), &agent).is_none());

        // The code lists the processor features that it uses. This makes them ones that no processor has.
        let mut foreign = code.clone();
        for at in (0..code.len()).filter(|at| code[*at..].starts_with(b"has_")) {
            foreign[at] = b'x';
        }
        assert!(pooled.load_precompiled(program(agent.digest(), &foreign), &agent).is_none());
    }

    #[test]
    fn the_entries_that_were_used_longest_ago_are_evicted_and_no_other_file() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["notes.txt", "old.cwasm", "middle.cwasm", "new.cwasm"];
        for (name, seconds) in names.iter().zip(1..) {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        evict(folder.path(), Size(25)).unwrap();
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, true, true]);
    }
}
