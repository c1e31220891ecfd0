//! Which failures of a request are worth another try, and what to say of the others.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, iter};

use infeed_runtime::Backoff;
use object_store::client::{HttpError, HttpErrorKind};

use super::transport::{Refusal, WebPage};
use crate::LEAVE_ALONE;

/// Why one try failed.
pub enum Failure {
    Store(object_store::Error),
    /// The body ended early, though the server kept to the protocol.
    Short,
    /// The object is not the one that was indexed.
    Changed,
    NoMemory(io::Error),
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error)
    }
}

pub struct Retry {
    patience: Duration,
    /// What to do when access is refused.
    access_advice: String,
    has_answered: AtomicBool,
}

enum Verdict {
    Final(io::Error),
    Passing(String),
    Unreachable(String),
}

impl Retry {
    pub fn new(patience: Duration, access_advice: String) -> Self {
        Self { patience, access_advice, has_answered: AtomicBool::new(false) }
    }

    /// Repeats `attempt`, with growing pauses, until it works or patience runs out.
    pub async fn run<T, F>(&self, attempt: impl Fn() -> F) -> io::Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (mut first_failure, mut backoff, mut tries) = (None, Backoff::default(), 0);
        loop {
            tries += 1;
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

    fn judge(&self, failure: Failure) -> Verdict {
        let error = match failure {
            Failure::Store(error) => error,
            Failure::Short => return Verdict::Passing("the answer was cut short".into()),
            Failure::Changed => return Verdict::Final(changed()),
            Failure::NoMemory(error) => return Verdict::Final(error),
        };
        let causes = || iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        if let Some(refusal) = causes().find_map(|cause| cause.downcast_ref::<Refusal>()) {
            return self.judge_refusal(refusal);
        }
        if causes().any(|cause| cause.is::<WebPage>()) {
            return Verdict::Final(io::Error::other(WebPage));
        }
        let root = causes().last().map(ToString::to_string).unwrap_or_default();
        match causes().find_map(|cause| cause.downcast_ref()).map(HttpError::kind) {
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
        let (kind, advice) = match refusal.status {
            408 | 429 | 500 | 502.. => return Verdict::Passing(refusal.to_string()),
            400 if refusal.reason == "RequestTimeout" => {
                return Verdict::Passing(refusal.to_string());
            }
            416 => return Verdict::Final(changed()),
            404 => (io::ErrorKind::NotFound, "check the URL"),
            401 | 403 => (io::ErrorKind::PermissionDenied, &*self.access_advice),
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
