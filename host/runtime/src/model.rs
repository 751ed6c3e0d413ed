//! The models that agents can be given: a provider's, or a scripted one for tests.
//!
//! ```
//! use lazaret::model::{Model, Reply};
//!
//! let model = Model::scripted(|prompt| match prompt.last_turn().contains("kettle") {
//!     true => Reply::text(r#"{"summary": "A kettle leaks."}"#),
//!     false => Reply::refusal(),
//! });
//! let config = lazaret::Config::default().model("default", model).allow("model:default")?;
//! # Ok::<(), lazaret::Error>(())
//! ```

pub use lazaret_backends::{Api, Endpoint, Model, Reply};
pub use lazaret_kernel::Prompt;
