//! Stdout and stderr that are discarded outside `lazaret test`, and deterministic random bytes.
//! Both cost fuel per byte.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::async_trait;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::PendingFuel;
use crate::sandbox::gate::console::Console;

#[derive(Clone)]
pub(crate) struct GuestOutput {
    pub(super) console: Option<Arc<Console>>,
    pub(super) pending_fuel: PendingFuel,
}

impl IsTerminal for GuestOutput {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestOutput {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Pollable for GuestOutput {
    async fn ready(&mut self) {}
}

impl OutputStream for GuestOutput {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.pending_fuel.add(bytes.len() as u64);
        self.console.iter().for_each(|console| console.write(&bytes));
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

/// SplitMix64, spelt out because recorded runs depend on its exact values.
pub(super) struct FixedStream {
    state: u64,
    pending_fuel: PendingFuel,
}

impl FixedStream {
    pub(super) fn new(seed: u64, pending_fuel: &PendingFuel) -> Self {
        Self { state: seed, pending_fuel: pending_fuel.clone() }
    }

    fn next(&mut self) -> u64 {
        self.pending_fuel.add(1);
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }
}

impl rand_core::TryRng for FixedStream {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.next() as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.next())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill_with(|| self.next() as u8);
        Ok(())
    }
}
