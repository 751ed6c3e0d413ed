//! Runs a schema check where it can hold up no other run.

use std::sync::Arc;

use lazaret_core::{Failure, Rejection, Schema, schema};
use lazaret_engine::blocking;
use serde_json::Value;
use tokio::time::Instant;

use crate::report::host_failed;

/// Holds JSON against schemas. A guest's fiber has too small a stack to await this.
pub(crate) async fn check_json(
    text: String,
    schemas: Arc<[Schema]>,
    deadline: Instant,
) -> Result<Result<Value, Rejection>, Failure> {
    let is_quick = schema::is_quick(text.len(), &schemas);
    checked(is_quick, deadline, move |out_of_time| schema::check(&text, &schemas, out_of_time))
        .await
}

/// Runs a check. One that may take long gets a thread, so that it holds up no other run and
/// the deadline holds even within a pattern's match.
pub(crate) async fn checked<T: Send + 'static>(
    is_quick: bool,
    deadline: Instant,
    check: impl FnOnce(&dyn Fn() -> bool) -> Result<T, Rejection> + Send + 'static,
) -> Result<Result<T, Rejection>, Failure> {
    let check = move || check(&|| Instant::now() >= deadline);
    if is_quick {
        return Ok(check());
    }
    match tokio::time::timeout_at(deadline, blocking(check)).await {
        Ok(finished) => finished.map_err(|_| host_failed()),
        Err(_) => Ok(Err(Rejection::OutOfTime)),
    }
}
