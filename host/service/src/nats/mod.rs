//! Jobs on NATS JetStream: a work queue, an object store and key-value buckets.

mod attempt;
mod connect;
mod durability;
mod job;
mod objects;
mod prepare;
mod queues;
mod quotas;
mod record;
mod slots;
mod store;
mod submit;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use async_nats::connection::State;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::stream::{DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{self, kv, object_store, stream};
use tokio::time::{Instant, sleep, timeout};

pub use self::job::Submission;
pub use self::quotas::NatsQuotas;
pub(crate) use self::record::Record;
pub use self::submit::Awaited;
pub use self::worker::Worker;
use crate::settings::{Nats, Settings};

/// How long a step is retried while the server is unreachable, as during a restart.
const RETRY_WINDOW: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// A NATS connection, with Lazaret's streams and buckets. Cloning it is cheap.
#[derive(Clone)]
pub struct NatsClient(Arc<Shared>);

struct Shared {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    namespace: String,
    jobs: stream::Stream,
    /// The queue of the jobs that belong to no tenant.
    queue: PullConsumer,
    /// The tenants' queues that this process has sent to, and so knows to exist.
    known_queues: std::sync::Mutex<std::collections::HashSet<String>>,
    /// Each job's record, and idempotency keys.
    runs: kv::Store,
    /// Budget records. These never expire.
    budgets: kv::Store,
    objects: object_store::ObjectStore,
    /// Serializes this process's budget updates, which would otherwise conflict and be retried.
    budget_lock: tokio::sync::Mutex<()>,
    has_warned_of_no_workers: std::sync::atomic::AtomicBool,
    has_warned_of_a_hand_back: std::sync::atomic::AtomicBool,
}

impl NatsClient {
    /// Connects, and creates any missing streams and buckets. Existing ones keep their settings.
    pub async fn connect(urls: &str, settings: &Settings) -> anyhow::Result<Self> {
        let nats @ Nats { namespace, .. } = &settings.nats;
        let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '-' || it == '_';
        ensure!(
            (1..=32).contains(&namespace.len()) && namespace.chars().all(is_plain),
            "`namespace` under [nats] is up to 32 letters, digits, `-` or `_`"
        );
        let client = connect::client(urls, nats, &settings.policies).await?;
        let shared = Shared::set_up(client, nats).await;
        let remedy = "cannot set up JetStream; is the server started with -js, and may this user make streams?";
        Ok(Self(Arc::new(shared.map_err(|error| anyhow!("{remedy} ({error})"))?)))
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.0.client.connection_state() == State::Connected
    }

    /// The largest payload that leaves room for headers within the server's `max_payload`.
    fn room_in_a_message(&self) -> usize {
        let most = self.0.client.max_payload();
        most - (most / 2).min(4 << 10)
    }

    fn subject(&self, rest: &str) -> String {
        format!("{}.{rest}", self.0.namespace)
    }

    /// How long records and objects are kept.
    fn retention(&self) -> Duration {
        Some(self.0.runs.stream.cached_info().config.max_age)
            .filter(|age| !age.is_zero())
            .unwrap_or(Duration::MAX)
    }

    fn has_outlived_its_record(&self, run: lazaret::RunId) -> bool {
        run.time().elapsed().is_ok_and(|age| age >= self.retention())
    }

    /// How long a job may go without a heartbeat before another worker gets it.
    fn claim_timeout(&self) -> Duration {
        self.0.queue.cached_info().config.ack_wait
    }
}

impl Shared {
    async fn set_up(client: async_nats::Client, nats: &Nats) -> anyhow::Result<Self> {
        let (jetstream, namespace) = (jetstream::new(client.clone()), nats.namespace.clone());
        let (num_replicas, max_age) = (nats.replicas.get().into(), nats.retention.0);
        let stream = |name: &str| stream::Config {
            name: format!("{namespace}_{name}"),
            subjects: vec![format!("{namespace}.{name}")],
            num_replicas,
            ..Default::default()
        };
        let jobs = jetstream
            .get_or_create_stream(stream::Config {
                retention: RetentionPolicy::WorkQueue,
                subjects: vec![format!("{namespace}.jobs"), format!("{namespace}.jobs.*")],
                ..stream("jobs")
            })
            .await?;
        jetstream.get_or_create_stream(stream::Config { max_age, ..stream("set_aside") }).await?;
        let workers =
            queues::consumer("workers", format!("{namespace}.jobs"), nats.claim_timeout.0);
        let runs = bucket(&jetstream, &format!("{namespace}_runs"), max_age, num_replicas).await?;
        let budgets =
            bucket(&jetstream, &format!("{namespace}_purses"), Duration::ZERO, num_replicas)
                .await?;
        let bucket = format!("{namespace}_objects");
        let objects = match jetstream.get_object_store(&bucket).await {
            Ok(store) => store,
            Err(_) => {
                jetstream
                    .create_object_store(object_store::Config {
                        bucket,
                        max_age,
                        num_replicas,
                        ..Default::default()
                    })
                    .await?
            }
        };
        Ok(Self {
            queue: jobs.get_or_create_consumer("workers", workers).await?,
            jobs,
            known_queues: Default::default(),
            client,
            jetstream,
            namespace,
            runs,
            budgets,
            objects,
            budget_lock: Default::default(),
            has_warned_of_no_workers: Default::default(),
            has_warned_of_a_hand_back: Default::default(),
        })
    }
}

/// Opens a key-value bucket, creating it as a plain stream. The client's own method fails on server
/// version 2.9, and lets a lagging replica answer reads.
async fn bucket(
    jetstream: &jetstream::Context,
    name: &str,
    max_age: Duration,
    num_replicas: usize,
) -> anyhow::Result<kv::Store> {
    let shape = stream::Config {
        name: format!("KV_{name}"),
        subjects: vec![format!("$KV.{name}.>")],
        max_messages_per_subject: 1,
        discard: DiscardPolicy::New,
        allow_rollup: true,
        deny_delete: true,
        max_age,
        num_replicas,
        ..Default::default()
    };
    jetstream.get_or_create_stream(shape).await?;
    Ok(jetstream.get_key_value(name).await?)
}

/// Retries `step` for up to `RETRY_WINDOW`. A failed try may have taken effect, so `step` must be idempotent.
async fn with_retries<T, Step>(one_try: Duration, step: impl Fn() -> Step) -> anyhow::Result<T>
where
    Step: Future<Output = anyhow::Result<T>>,
{
    let (started, mut pause) = (Instant::now(), 2);
    loop {
        let error = match timeout(one_try, step()).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("the server did not answer"),
        };
        if started.elapsed() >= RETRY_WINDOW {
            return Err(error);
        }
        sleep(Duration::from_millis(fastrand::u64(1..=pause))).await;
        pause = (2 * pause).min(1_000);
    }
}
