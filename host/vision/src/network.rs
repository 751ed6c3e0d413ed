//! Runs an ONNX model, and charges fuel for each run before it starts.

use std::sync::{Arc, Mutex};

use lazaret_core::lock;
use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};

/// Is given the fuel that the next step costs, and says whether that step may run.
pub type Meter<'a> = &'a (dyn Fn(u64) -> bool + Sync);

/// Why OCR gave no result.
#[derive(Debug, thiserror::Error)]
pub enum OcrError {
    /// The meter refused a step.
    #[error("OCR was stopped")]
    Stopped,
    /// A model cannot be loaded, or is not of the right kind.
    #[error("the {role} model cannot be used: {cause}")]
    Model {
        /// `detection` or `recognition`.
        role: &'static str,
        /// What is wrong with it.
        cause: String,
    },
}

pub(crate) struct Network {
    pub(crate) model: Model,
    role: &'static str,
    fuel_per_pixel: u64,
}

/// What the steps of reading one picture share.
pub(crate) struct Session<'a> {
    meter: Meter<'a>,
    thread: Arc<ThreadPool>,
}

/// The threads that are not reading a picture.
///
/// They are kept because the allocator holds freed memory for each thread. With a new thread for each
/// picture, a batch would hold far more than its pictures in progress need.
#[derive(Default)]
pub(crate) struct Threads(Mutex<Vec<Arc<ThreadPool>>>);

impl Threads {
    /// A picture gets one thread, which takes the least processor time. Inputs are read side by side.
    pub(crate) fn run<T: Send>(
        &self,
        meter: Meter<'_>,
        work: impl FnOnce(&Session<'_>) -> T + Send,
    ) -> T {
        let idle = lock(&self.0).pop();
        let thread = idle.unwrap_or_else(|| Arc::new(ThreadPool::with_num_threads(1)));
        let session = Session { meter, thread };
        let result = session.thread.run(|| work(&session));
        lock(&self.0).push(session.thread);
        result
    }
}

impl Network {
    pub(crate) fn load(
        role: &'static str,
        file: Vec<u8>,
        fuel_per_pixel: u64,
    ) -> Result<Self, OcrError> {
        let loaded = ModelOptions::with_all_ops().prepack_weights(true).load(file);
        let model = loaded.map_err(|error| OcrError::Model { role, cause: error.to_string() })?;
        Ok(Self { model, role, fuel_per_pixel })
    }

    pub(crate) fn unusable(&self, cause: impl ToString) -> OcrError {
        OcrError::Model { role: self.role, cause: cause.to_string() }
    }

    /// Runs the model on `count` pictures, each as three planes. Returns the output's shape and values.
    pub(crate) fn run<const RANK: usize>(
        &self,
        session: &Session<'_>,
        [count, height, width]: [usize; 3],
        planes: Vec<f32>,
    ) -> Result<([usize; RANK], Vec<f32>), OcrError> {
        if !(session.meter)((count * height * width) as u64 * self.fuel_per_pixel) {
            return Err(OcrError::Stopped);
        }
        let input = Value::from_shape([count, 3, height, width], planes);
        let input = input.map_err(|error| self.unusable(error))?;
        let options = RunOptions::default().with_thread_pool(Some(session.thread.clone()));
        let output = self.model.run_one(input.into(), Some(options));
        let output = output.map_err(|error| self.unusable(error))?;
        output.into_shape_vec().map_err(|error| self.unusable(error))
    }
}

/// Writes a pixel into three planes of `area` values. The models take blue first, and values from -1 to 1.
pub(crate) fn put_pixel(planes: &mut [f32], area: usize, at: usize, [red, green, blue]: [f32; 3]) {
    for (plane, value) in [blue, green, red].into_iter().enumerate() {
        planes[plane * area + at] = value / 127.5 - 1.0;
    }
}
