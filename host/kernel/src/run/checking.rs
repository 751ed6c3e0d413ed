//! Runs schema validation under a deadline, without blocking other runs.

use std::sync::Arc;

use lazaret_core::{Failure, Rejection, Schema, schema};
use lazaret_engine::blocking;
use serde_json::Value;
use tokio::time::Instant;

use crate::report::host_failed;

/// Validates JSON against schemas. Do not await this on a guest's fiber, whose stack is too small.
pub(crate) async fn check_json(
    text: String,
    schemas: Arc<[Schema]>,
    deadline: Instant,
) -> Result<Result<Value, Rejection>, Failure> {
    let is_quick = schema::is_quick(text.len(), &schemas);
    checked(is_quick, deadline, move |out_of_time| schema::check(&text, &schemas, out_of_time))
        .await
}

/// Runs a check. A slow one gets its own thread, so that it blocks no other run and the deadline applies even
/// in the middle of a regex match.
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
