//! The host's work on pixels: OCR, and encoding a picture for a model. Nothing here leaves the process.

use std::sync::Arc;

use lazaret_core::{Failure, Pixels, Recognized};
use tokio::sync::Semaphore;

/// Each method may block.
pub trait VisionBackend: Send + Sync {
    /// Loads the OCR models, once. False means that none are installed.
    fn load_ocr(&self) -> Result<bool, Failure>;

    /// `meter` is given the fuel that each step costs, and says whether that step may run.
    fn recognize(
        &self,
        pixels: &Pixels,
        meter: &(dyn Fn(u64) -> bool + Sync),
    ) -> Result<Recognized, Failure>;

    fn to_jpeg(&self, pixels: &Pixels) -> Option<Vec<u8>>;
}

pub struct Vision {
    pub(crate) backend: Arc<dyn VisionBackend>,
    /// Reading a scan takes a core and much memory, so only this many files are read at once.
    pub(crate) slots: Semaphore,
}

impl Vision {
    pub fn new(backend: Arc<dyn VisionBackend>, concurrent: usize) -> Self {
        Self { backend, slots: Semaphore::new(concurrent) }
    }
}
