//! A tenant's share of the run slots, the queue, the upload buffer and the CPU cores.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lazaret::Size;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::TenantContext;
use crate::refusal::{Kind, Refusal};

const KIB: usize = 1_024;

pub(crate) struct Capacity {
    /// One permit for each run that is queued or running.
    permits: Arc<Semaphore>,
    pub(crate) run_slots: Arc<Semaphore>,
    pub(crate) all_run_slots: usize,
    /// One permit for each KiB of request bodies in memory.
    buffer: Arc<Semaphore>,
    /// The tenant's own threads. Guests yield only every few milliseconds, so the OS scheduler is needed
    /// to keep one tenant's guests from delaying another's.
    threads: Option<Runtime>,
}

/// The capacity that one request reserves, from before its body is read until its run has ended.
pub(crate) struct Reservation {
    /// Holds no permit until the body has arrived, so that slow clients cannot fill the queue.
    in_queue: OwnedSemaphorePermit,
    bytes: OwnedSemaphorePermit,
}

impl Capacity {
    /// The bytes that a multipart form may hold in addition to its documents.
    pub(crate) const FORM_ALLOWANCE: usize = 2 << 20;

    pub(super) fn new(
        name: &str,
        weight: usize,
        runs_here: bool,
        largest: Size,
        tenant_context: &TenantContext<'_>,
    ) -> std::io::Result<Self> {
        let serve = &tenant_context.settings.serve;
        let part = |whole: usize| {
            (whole as u128 * weight as u128 / tenant_context.all_shares.max(1) as u128) as usize
        };
        let run_slots = part(serve.running.get().into()).max(1);
        let buffer =
            part(serve.buffer.bytes()).max(largest.bytes().saturating_add(Self::FORM_ALLOWANCE));
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let threads = (runs_here && (1..tenant_context.all_shares).contains(&weight)).then(|| {
            Builder::new_multi_thread()
                .worker_threads(part(cores).max(1))
                .thread_name(name)
                .enable_all()
                .build()
        });
        Ok(Self {
            permits: Arc::new(Semaphore::new(run_slots + part(serve.queue.into()))),
            run_slots: Arc::new(Semaphore::new(run_slots)),
            all_run_slots: run_slots,
            buffer: Arc::new(Semaphore::new(buffer.div_ceil(KIB))),
            threads: threads.transpose()?,
        })
    }

    /// Returns an empty reservation. Fails if the queue is full now, before the request's body is read.
    pub(crate) fn reservation(&self) -> Result<Reservation, Refusal> {
        let none_of = |all: &Arc<Semaphore>| {
            all.clone().try_acquire_many_owned(0).map_err(|_| queue_is_full())
        };
        let reservation =
            Reservation { in_queue: none_of(&self.permits)?, bytes: none_of(&self.buffer)? };
        if self.permits.available_permits() > 0 { Ok(reservation) } else { Err(queue_is_full()) }
    }

    pub(crate) fn executor(&self) -> Handle {
        self.threads.as_ref().map_or_else(Handle::current, |threads| threads.handle().clone())
    }
}

impl Drop for Capacity {
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Reservation {
    pub(crate) fn join_queue(&mut self) -> Result<(), Refusal> {
        take_more(&mut self.in_queue, 1).ok_or_else(queue_is_full)
    }

    /// Grows the buffer reservation to `bytes` in total.
    pub(crate) fn hold(&mut self, bytes: usize) -> Result<(), Refusal> {
        let more = bytes.div_ceil(KIB).saturating_sub(self.bytes.num_permits());
        take_more(&mut self.bytes, more).ok_or_else(buffer_is_full)
    }

    /// Checks that the buffer has room for `bytes` now, without reserving any.
    pub(crate) fn could_hold(&self, bytes: usize) -> Result<(), Refusal> {
        let has_room = bytes.div_ceil(KIB) <= self.bytes.semaphore().available_permits();
        has_room.then_some(()).ok_or_else(buffer_is_full)
    }
}

fn take_more(held: &mut OwnedSemaphorePermit, more: usize) -> Option<()> {
    held.merge(held.semaphore().clone().try_acquire_many_owned(more.try_into().ok()?).ok()?);
    Some(())
}

fn queue_is_full() -> Refusal {
    Kind::Busy.retryable_because("the queue is full; try again shortly")
}

fn buffer_is_full() -> Refusal {
    Kind::Busy.retryable_because("too many large documents are in progress; try again shortly")
}
