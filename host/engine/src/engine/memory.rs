//! One memory limit for a whole sandbox. Wasmtime's own limit applies to each memory separately.

use lazaret_core::{Code, Failure, Setting, Size};
use wasmtime::{ResourceLimiter, Result};

use super::{MAX_PARTS, MAX_TABLE_ELEMENTS};

pub struct MemoryMeter {
    limit: Size,
    used: usize,
}

impl MemoryMeter {
    pub fn new(limit: Size) -> Self {
        Self { limit, used: 0 }
    }

    /// Exceeding the limit ends the run with `out_of_memory`. If `memory.grow` merely failed, the guest would
    /// abort and look like any other crash.
    fn grow(&mut self, bytes: usize, within_own_maximum: bool) -> Result<bool> {
        let wanted = self.used.saturating_add(bytes);
        if wanted > self.limit.bytes() {
            let message = format!(
                "it needs more than {} of memory; raise it with {}",
                self.limit,
                Setting::Memory
            );
            return Err(Failure::new(Code::OutOfMemory, message).into());
        }
        if within_own_maximum {
            self.used = wanted;
        }
        Ok(within_own_maximum)
    }
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(desired.saturating_sub(current), maximum.is_none_or(|maximum| desired <= maximum))
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> Result<()> {
        Err(Failure::new(Code::OutOfMemory, "the system would not give it more memory").into())
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            let message = format!("it needs a table of more than {MAX_TABLE_ELEMENTS} elements");
            return Err(Failure::new(Code::OutOfMemory, message).into());
        }
        let bytes = desired.saturating_sub(current).saturating_mul(size_of::<usize>());
        self.grow(bytes, maximum.is_none_or(|maximum| desired <= maximum))
    }

    fn instances(&self) -> usize {
        MAX_PARTS as usize
    }
}
