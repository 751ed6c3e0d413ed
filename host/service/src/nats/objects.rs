//! The object store, which holds documents, components and large results by their SHA-256.

use std::time::{Duration, SystemTime};

use async_nats::jetstream::object_store::{GetErrorKind, InfoErrorKind, ObjectMetadata};
use lazaret::{Sha, Size};
use tokio::io::AsyncReadExt;

use super::{NatsClient, REQUEST_TIMEOUT, with_retries};

/// A transfer that is slower than this is restarted.
const SLOWEST_BYTES_A_SECOND: u64 = 1 << 20;

/// Larger messages hold up others on the same connection.
const LARGEST_CHUNK: usize = 128 << 10;

/// Why an object cannot be fetched even though the server is reachable.
#[derive(Debug, PartialEq)]
pub(super) enum FetchError {
    Missing,
    TooLarge,
    Changed,
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    Sha::of(&[bytes]).to_string()
}

fn time_for(bytes: u64) -> Duration {
    REQUEST_TIMEOUT + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND)
}

impl NatsClient {
    /// Stores `bytes`, unless a recent copy exists. Returns their digest.
    pub async fn put(&self, bytes: &[u8]) -> anyhow::Result<String> {
        let name = sha256(bytes);
        with_retries(time_for(bytes.len() as u64), || async {
            let stored = match self.0.objects.info(&name).await {
                Err(error) if error.kind() == InfoErrorKind::NotFound => None,
                info => Some(info?).filter(|info| !info.deleted).and_then(|info| info.modified),
            };
            let age = stored.map(|time| SystemTime::from(time).elapsed().unwrap_or_default());
            if age.is_none_or(|age| age > self.retention() / 10) {
                let chunk_size = Some(self.room_in_a_message().min(LARGEST_CHUNK));
                let object =
                    ObjectMetadata { name: name.clone(), chunk_size, ..Default::default() };
                self.0.objects.put(object, &mut &*bytes).await?;
            }
            Ok(())
        })
        .await?;
        Ok(name)
    }

    pub(super) async fn get(
        &self,
        name: &str,
        limit: Size,
    ) -> anyhow::Result<Result<Vec<u8>, FetchError>> {
        with_retries(time_for(limit.0) + REQUEST_TIMEOUT, || async {
            let object =
                match tokio::time::timeout(REQUEST_TIMEOUT, self.0.objects.get(name)).await? {
                    Err(error) if error.kind() == GetErrorKind::NotFound => {
                        return Ok(Err(FetchError::Missing));
                    }
                    object => object?,
                };
            let size = object.info.size as u64;
            if size > limit.0 {
                return Ok(Err(FetchError::TooLarge));
            }
            // `take` is needed because the client waits for ever for the chunks of an empty object.
            let mut bytes = Vec::with_capacity(size as usize);
            match tokio::time::timeout(time_for(size), object.take(size).read_to_end(&mut bytes))
                .await?
            {
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                    return Ok(Err(FetchError::Changed));
                }
                read => read?,
            };
            Ok(if sha256(&bytes) == name { Ok(bytes) } else { Err(FetchError::Changed) })
        })
        .await
    }
}
