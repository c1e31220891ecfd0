//! Which failures of a request are worth another try, and what to say of the others.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, iter};

use infeed_runtime::sync::Mutex;
use infeed_runtime::{Backoff, warn};
use object_store::client::{HttpError, HttpErrorKind};

use super::transport::{Refusal, Unusable};
use crate::LEAVE_ALONE;

/// The waits that a server asks for may add up to this many times the patience. A quota's window
/// lasts minutes, and is sure to end.
const ASKED_WAITS_PER_PATIENCE: u32 = 20;
/// A longer wait would look like a hang, so it is announced.
const LONGEST_SILENT_WAIT: Duration = Duration::from_secs(10);

/// The reasons of a 400 that mean credentials which are no longer good.
const EXPIRED: [&str; 4] =
    ["ExpiredToken", "InvalidToken", "TokenRefreshRequired", "invalid_grant"];

/// Why one try failed.
pub enum Failure {
    Store(object_store::Error),
    /// The body ended early, though the server kept to the protocol.
    Short,
    /// The object is not the one that was indexed.
    Changed,
    Final(io::Error),
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error)
    }
}

pub struct Retry {
    patience: Duration,
    has_answered: AtomicBool,
    /// No request is sent before then, since the server asked one of them to wait.
    quiet_until: Mutex<Instant>,
}

enum Verdict {
    Final(io::Error),
    Passing(String),
    /// The server says when to come back.
    Postponed(String, Duration),
    Unreachable(String),
}

impl Retry {
    pub fn new(patience: Duration) -> Self {
        Self { patience, has_answered: false.into(), quiet_until: Mutex::new(Instant::now()) }
    }

    /// Repeats `attempt`, with growing pauses, until it works or patience runs out. Refused access
    /// gives `PermissionDenied`, to which the caller adds the way out.
    pub async fn run<T, F>(&self, attempt: impl Fn() -> F) -> io::Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (mut first_failure, mut backoff, mut tries) = (None, Backoff::default(), 0);
        let mut asked = Duration::ZERO;
        loop {
            tries += 1;
            self.keep_quiet().await;
            let verdict = match attempt().await {
                Ok(value) => {
                    self.has_answered.store(true, Relaxed);
                    return Ok(value);
                }
                Err(failure) => self.judge(failure),
            };
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            match verdict {
                Verdict::Final(error) => return Err(error),
                Verdict::Postponed(cause, wait) => {
                    asked = asked.saturating_add(wait);
                    if asked > self.patience * ASKED_WAITS_PER_PATIENCE {
                        return Err(io::Error::other(format!(
                            "{cause}, and asked for {} s of waiting; try later, or raise \
                             INFEED_RETRY_SECONDS, of which such waits get \
                             {ASKED_WAITS_PER_PATIENCE} times",
                            asked.as_secs()
                        )));
                    }
                    self.postpone(&cause, wait);
                    first_failure = None;
                }
                Verdict::Unreachable(cause)
                    if tries >= Backoff::FEWEST_TRIES && !self.has_answered.load(Relaxed) =>
                {
                    return Err(io::Error::other(format!(
                        "the server cannot be reached ({cause}); check the address and the network"
                    )));
                }
                Verdict::Passing(cause) | Verdict::Unreachable(cause)
                    if tries >= Backoff::FEWEST_TRIES && waited >= self.patience =>
                {
                    return Err(io::Error::other(format!(
                        "{cause}, in the last of {tries} tries over {:.1} s; try later, or raise \
                         INFEED_RETRY_SECONDS",
                        waited.as_secs_f64()
                    )));
                }
                _ => {}
            }
            tokio::time::sleep(backoff.pause()).await;
        }
    }

    fn postpone(&self, cause: &str, wait: Duration) {
        let (now, mut until) = (Instant::now(), self.quiet_until.lock());
        let is_news = now + wait > *until + LONGEST_SILENT_WAIT && wait > LONGEST_SILENT_WAIT;
        *until = until.max(now + wait);
        drop(until);
        if is_news {
            warn(&format!("{cause}; waiting for {} s, as it asks", wait.as_secs()));
        }
    }

    async fn keep_quiet(&self) {
        loop {
            let left = self.quiet_until.lock().saturating_duration_since(Instant::now());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }

    fn judge(&self, failure: Failure) -> Verdict {
        let error = match failure {
            Failure::Store(error) => error,
            Failure::Short => return Verdict::Passing("the answer was cut short".into()),
            Failure::Changed => return Verdict::Final(changed()),
            Failure::Final(error) => return Verdict::Final(error),
        };
        let causes = || iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        if let Some(refusal) = causes().find_map(|cause| cause.downcast_ref::<Refusal>()) {
            return self.judge_refusal(refusal);
        }
        if let Some(cause) = causes().find_map(|cause| cause.downcast_ref::<Unusable>()) {
            return Verdict::Final(io::Error::other(cause.to_string()));
        }
        let root = causes().last().map(ToString::to_string).unwrap_or_default();
        match causes().find_map(|cause| cause.downcast_ref()).map(HttpError::kind) {
            Some(HttpErrorKind::Connect) if root.contains("invalid peer certificate") => {
                Verdict::Final(io::Error::other(format!(
                    "the server's certificate is not trusted ({root}); check the host's name, or \
                     set SSL_CERT_FILE to a PEM file that holds your own certificate authority"
                )))
            }
            Some(HttpErrorKind::Connect) => Verdict::Unreachable(root),
            Some(HttpErrorKind::Timeout) => {
                Verdict::Passing("the server did not answer within INFEED_TIMEOUT_SECONDS".into())
            }
            Some(_) => Verdict::Passing(format!("the connection broke ({root})")),
            None if matches!(error, object_store::Error::NotSupported { .. }) => {
                let cause = "the server does not answer range requests, and records are read in \
                             any order; download the shards, or serve them another way";
                Verdict::Final(io::Error::other(cause))
            }
            None => Verdict::Passing(format!("the answer could not be understood ({root})")),
        }
    }

    fn judge_refusal(&self, refusal: &Refusal) -> Verdict {
        self.has_answered.store(true, Relaxed);
        let denied = || io::Error::new(io::ErrorKind::PermissionDenied, refusal.to_string());
        let (kind, advice) = match refusal.status {
            408 | 429 | 500 | 502.. => {
                return match refusal.wait {
                    Some(wait) => Verdict::Postponed(refusal.to_string(), wait),
                    None => Verdict::Passing(refusal.to_string()),
                };
            }
            401 | 403 => return Verdict::Final(denied()),
            400 if EXPIRED.contains(&&*refusal.reason) => return Verdict::Final(denied()),
            // The caller asks again with a GET.
            400 | 405 | 501 if refusal.is_to_head => (io::ErrorKind::Unsupported, "check the URL"),
            400 if refusal.reason == "RequestTimeout" => {
                return Verdict::Passing(refusal.to_string());
            }
            416 => return Verdict::Final(changed()),
            404 => (io::ErrorKind::NotFound, "check the URL"),
            _ => (
                io::ErrorKind::Other,
                "check the URL, the endpoint, the region and the credentials",
            ),
        };
        Verdict::Final(io::Error::new(kind, format!("{refusal}; {advice}")))
    }
}

fn changed() -> io::Error {
    io::Error::new(
        io::ErrorKind::StaleNetworkFileHandle,
        format!("the object changed while in use; {LEAVE_ALONE}"),
    )
}
