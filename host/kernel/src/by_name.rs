//! A table of things that are made once and then shared.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lazaret_core::lock;

pub struct ByName<T>(Mutex<HashMap<String, Arc<T>>>);

impl<T> ByName<T> {
    pub fn get(&self, name: &str) -> Option<Arc<T>> {
        lock(&self.0).get(name).cloned()
    }

    /// If two callers make one at the same time, both get the first.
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
