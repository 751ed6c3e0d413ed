//! A small LRU cache, for values that callers can create without bound, such as compiled agents.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

/// An entry used this recently counts as in use, so that alternating callers do not evict each other's.
const IN_USE: Duration = Duration::from_secs(1);

const MOST_ENTRIES: usize = 256;

/// A map that evicts its least recently used entries.
pub struct Recent<Key, Value> {
    entries: HashMap<Key, (Value, Instant)>,
    most_idle: usize,
}

impl<Key: Eq + Hash + Clone, Value: Clone> Recent<Key, Value> {
    /// Creates a cache that keeps `most_idle` entries, and more only while they are in use.
    pub fn new(most_idle: usize) -> Self {
        Self { entries: HashMap::new(), most_idle }
    }

    /// Returns the value for `key`, and marks it as recently used.
    pub fn get(&mut self, key: &Key) -> Option<Value> {
        let (value, used) = self.entries.get_mut(key)?;
        *used = Instant::now();
        let value = value.clone();
        self.evict(Instant::now());
        Some(value)
    }

    /// Inserts a value, replacing any entry with the same key.
    pub fn insert(&mut self, key: Key, value: Value) {
        self.entries.insert(key, (value, Instant::now()));
        self.evict(Instant::now());
    }

    fn evict(&mut self, now: Instant) {
        while self.entries.len() > self.most_idle
            && let Some((key, (_, used))) = self.entries.iter().min_by_key(|(_, (_, used))| *used)
            && (now >= *used + IN_USE || self.entries.len() > MOST_ENTRIES)
        {
            self.entries.remove(&key.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_idle_go_in_order_of_use_and_the_busy_only_past_the_limit() {
        let mut recent = Recent::new(2);
        (0..4).for_each(|key| recent.insert(key, ()));
        recent.get(&0);
        recent.evict(Instant::now() + IN_USE);
        assert_eq!([0, 1, 2, 3].map(|key| recent.get(&key).is_some()), [true, false, false, true]);
        (4..1_000).for_each(|key| recent.insert(key, ()));
        assert!(recent.entries.len() <= MOST_ENTRIES);
    }
}
