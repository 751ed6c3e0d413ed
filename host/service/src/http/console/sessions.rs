//! The console's sessions. They are kept in memory, so a restart signs everybody out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lazaret::{Sha, hex, lock};

use crate::tenant::Tenant;

pub(super) const LIFETIME: Duration = Duration::from_secs(12 * 3_600);

/// A further sign-in with one token ends that token's oldest session.
const MAX_FOR_A_TOKEN: usize = 256;

/// Keyed by the digest of the cookie, so that a lookup's timing reveals nothing about one.
#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<Sha, (Arc<Tenant>, Instant)>>);

pub(super) fn random() -> Result<[u8; 32], getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map(|()| bytes)
}

fn key(cookie: &str) -> Sha {
    Sha::of(&[cookie.as_bytes()])
}

impl Sessions {
    /// Returns the value for the cookie.
    pub(super) fn open(&self, tenant: Arc<Tenant>) -> Result<String, getrandom::Error> {
        let (cookie, mut all) = (hex(&random()?), lock(&self.0));
        all.retain(|_, (_, opened)| opened.elapsed() < LIFETIME);
        let own = all.iter().filter(|(_, (other, _))| other.name == tenant.name);
        let is_full = own.clone().count() >= MAX_FOR_A_TOKEN;
        if let Some(oldest) =
            own.min_by_key(|(_, (_, opened))| *opened).filter(|_| is_full).map(|(key, _)| *key)
        {
            all.remove(&oldest);
        }
        all.insert(key(&cookie), (tenant, Instant::now()));
        Ok(cookie)
    }

    pub(super) fn tenant_of(&self, cookie: &str) -> Option<Arc<Tenant>> {
        lock(&self.0)
            .get(&key(cookie))
            .filter(|(_, opened)| opened.elapsed() < LIFETIME)
            .map(|(tenant, _)| tenant.clone())
    }

    pub(super) fn close(&self, cookie: &str) {
        lock(&self.0).remove(&key(cookie));
    }
}
