//! Locking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that holds these locks can panic, so a poisoned one still guards a sound value.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
