//! One bucket or web server, whose credentials are looked up again when it refuses them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use infeed_runtime::sync::Mutex;
use object_store::ObjectStore;

use super::retry::{Failure, Retry};
use super::setup::{self, Bucket, Parts, number};
use super::sockets::Sockets;
use super::transport::Connector;

const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
const DEFAULT_RETRY_SECONDS: f64 = 30.0;

pub struct Store {
    origin: String,
    connector: Connector,
    parts: Mutex<Arc<Parts>>,
    /// How often the credentials have been looked up again.
    renewals: AtomicU64,
    /// Held while they are, so that one request does it for all that were refused.
    renewing: tokio::sync::Mutex<()>,
    pub retry: Retry,
    pub sockets: Sockets,
    /// Whether a listing has been seen to give the same version as the object itself.
    pub lists_true_versions: AtomicBool,
}

impl Store {
    pub async fn new(origin: String) -> io::Result<Self> {
        // Fails only if the program has chosen its own, which then serves as well.
        #[allow(deprecated, reason = "the provider that rustls prefers takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let timeout = number("INFEED_TIMEOUT_SECONDS")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let patience = number("INFEED_RETRY_SECONDS")?.unwrap_or(DEFAULT_RETRY_SECONDS);
        let sockets = Sockets::join(number("INFEED_MAX_REQUESTS")?.map(|it| it.ceil() as usize));
        let connector =
            Connector { timeout: Duration::from_secs_f64(timeout), idle_sockets: sockets.idle() };
        Ok(Self {
            parts: Mutex::new(setup::connect(&origin, connector).await?.into()),
            origin,
            connector,
            renewals: 0.into(),
            renewing: ().into(),
            retry: Retry::new(Duration::from_secs_f64(patience)),
            sockets,
            lists_true_versions: false.into(),
        })
    }

    /// Ask for it in each try, since it changes with the credentials.
    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        Arc::clone(&self.parts.lock().objects)
    }

    /// Like [`objects`](Self::objects), for what only buckets can do.
    pub fn bucket(&self) -> Result<Arc<dyn Bucket>, Failure> {
        let cause = "a web server cannot be listed or written to; use gs:// or s3://";
        self.parts.lock().bucket.clone().ok_or_else(|| Failure::Final(io::Error::other(cause)))
    }

    /// Retries `attempt`. If access is refused, it runs once more with the credentials of that time.
    pub async fn run<T, F>(&self, attempt: impl Fn() -> F) -> io::Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let is_denied = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        let renewals = self.renewals.load(SeqCst);
        match self.retry.run(&attempt).await {
            Err(error) if is_denied(&error) => self.renew(renewals).await,
            outcome => return outcome,
        }
        self.retry.run(&attempt).await.map_err(|error| match is_denied(&error) {
            true => io::Error::new(error.kind(), format!("{error}; {}", self.parts.lock().advice)),
            false => error,
        })
    }

    /// Looks the credentials up, unless that has been done more than `seen` times by now.
    async fn renew(&self, seen: u64) {
        let _turn = self.renewing.lock().await;
        if self.renewals.load(SeqCst) != seen {
            return;
        }
        setup::end_metadata_rest();
        if let Ok(new) = setup::connect(&self.origin, self.connector).await {
            let mut parts = self.parts.lock();
            // The environment may by now be meant for another dataset.
            if new.endpoint == parts.endpoint && !new.is_anonymous {
                *parts = new.into();
            }
        }
        self.renewals.fetch_add(1, SeqCst);
    }
}
