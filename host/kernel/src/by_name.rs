//! A thread-safe cache of shared values, keyed by name.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lazaret_core::lock;

pub struct ByName<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T> ByName<T> {
    pub fn get(&self, name: &str) -> Option<Arc<T>> {
        lock(&self.0).get(name).cloned()
    }

    /// Inserts `value` unless the name is taken, and returns the stored value. The first insert wins.
    pub fn insert(&self, name: &str, value: T) -> Arc<T> {
        let value = Arc::new(value);
        lock(&self.0).entry(name.to_owned()).or_insert_with(|| value.clone()).clone()
    }
}

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
