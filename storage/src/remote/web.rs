//! Requests to a web server: their exact URL, their credentials, and where they are redirected.
//!
//! A host such as Hugging Face allows few requests and redirects each to a signed URL that allows
//! many. That target is therefore kept, and the first URL is asked again only once it fails,
//! or when the object is opened anew.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, iter};

use async_trait::async_trait;
use infeed_runtime::sync::Mutex;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, HeaderValue};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, LOCATION};

use super::transport::{Connector, Refusal, Unusable, checked};

const MOST_REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Outcome = Result<HttpResponse, HttpError>;

/// The URL to ask in place of the one that `object_store` spells, which has no query and escapes
/// the path in its own way. It travels among a request's extensions.
#[derive(Clone)]
pub struct ExactUrl(pub String);

/// Among a request's extensions, has the first URL asked even if its target is known.
#[derive(Clone)]
pub struct Afresh;

#[derive(Debug)]
pub struct WebConnector {
    pub connector: Connector,
    /// Sent only to the origin of a request's first URL.
    pub authorization: Option<HeaderValue>,
}

impl HttpConnector for WebConnector {
    /// `object_store`'s client would not say where a redirect led, and would send the query along
    /// as the referrer.
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let builder = || {
            reqwest::Client::builder()
                .user_agent(concat!("infeed/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(self.connector.timeout)
                .pool_max_idle_per_host(self.connector.idle_sockets)
                .http1_only()
                .no_gzip()
                .no_brotli()
                .no_zstd()
                .no_deflate()
        };
        // A machine with no certificates installed can still use plain HTTP.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
        let client = client.map_err(|error| object_store::Error::Generic {
            store: "HTTP",
            source: error.into(),
        })?;
        Ok(HttpClient::new(Web {
            client: HttpClient::new(client),
            authorization: self.authorization.clone(),
            redirects: Mutex::default(),
        }))
    }
}

/// What is known of where a URL leads. It is locked while the first URL is asked, so that one
/// request asks for all that are in flight.
#[derive(Default)]
struct Redirect {
    target: Option<Arc<Url>>,
    /// When and how asking last failed. Those who waited for that try share its end.
    failure: Option<(Instant, HttpError)>,
}

struct Web {
    client: HttpClient,
    authorization: Option<HeaderValue>,
    /// By first URL, for those that redirect.
    redirects: Mutex<HashMap<Url, Arc<tokio::sync::Mutex<Redirect>>>>,
}

/// The URLs may be signed.
impl fmt::Debug for Web {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Web").finish_non_exhaustive()
    }
}

#[async_trait]
impl HttpService for Web {
    async fn call(&self, request: HttpRequest) -> Outcome {
        let exact = request.extensions().get::<ExactUrl>();
        let first = exact.map_or_else(|| request.uri().to_string(), |it| it.0.clone());
        let first = Url::parse(&first).map_err(|_| Unusable::Url)?;
        let known = self.redirects.lock().get(&first).cloned();
        if let Some(known) = known.filter(|_| request.extensions().get::<Afresh>().is_none()) {
            return self.send_redirected(&request, &first, &known).await;
        }
        let (outcome, end) = self.follow(&request, &first, &first).await;
        if outcome.is_ok() && end != first {
            let redirect = Redirect { target: Some(end.into()), failure: None };
            self.redirects.lock().insert(first, Arc::new(redirect.into()));
        } else if outcome.is_ok() {
            self.redirects.lock().remove(&first);
        }
        outcome
    }
}

impl Web {
    /// Sends a request for a URL that is known to redirect.
    async fn send_redirected(
        &self,
        request: &HttpRequest,
        first: &Url,
        known: &tokio::sync::Mutex<Redirect>,
    ) -> Outcome {
        // The second round takes the target that another request has found meanwhile.
        for _ in 0..2 {
            let arrived = Instant::now();
            let mut redirect = known.lock().await;
            let Some(target) = redirect.target.clone() else {
                if let Some((_, error)) = redirect.failure.as_ref().filter(|it| it.0 > arrived) {
                    return Err(copy_of(error));
                }
                let (outcome, end) = self.follow(request, first, first).await;
                match &outcome {
                    Err(error) if end == *first && status_of(error) != Some(416) => {
                        redirect.failure = Some((Instant::now(), copy_of(error)));
                    }
                    _ => redirect.target = Some(end.into()),
                }
                return outcome;
            };
            drop(redirect);
            let (outcome, end) = self.follow(request, first, &target).await;
            let is_lost = outcome.as_ref().is_err_and(has_expired);
            if is_lost || end != *target {
                known.lock().await.target.take_if(|kept| Arc::ptr_eq(kept, &target));
            }
            if !is_lost {
                return outcome;
            }
        }
        self.follow(request, first, first).await.0
    }

    /// The outcome at the end of the redirects from `start`, and the URL that gave it.
    async fn follow(&self, request: &HttpRequest, first: &Url, start: &Url) -> (Outcome, Url) {
        let mut url = start.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = match self.send(request, first, &url).await {
                Ok(response) => response,
                failure => return (failure, url),
            };
            if ![301, 302, 303, 307, 308].contains(&response.status().as_u16()) {
                return (checked(request.method(), request.headers(), response).await, url);
            }
            let location = response.headers().get(LOCATION);
            match location.and_then(|it| url.join(str::from_utf8(it.as_bytes()).ok()?).ok()) {
                Some(next) if ["http", "https"].contains(&next.scheme()) => url = next,
                _ => break,
            }
        }
        (Err(Unusable::Redirect.into()), url)
    }

    async fn send(&self, request: &HttpRequest, first: &Url, url: &Url) -> Outcome {
        let mut request = request.clone();
        *request.uri_mut() = url.as_str().parse().map_err(|_| Unusable::Url)?;
        if let Some(value) = self.authorization.as_ref().filter(|_| url.origin() == first.origin())
        {
            request.headers_mut().insert(AUTHORIZATION, value.clone());
        }
        self.client.execute(request).await
    }
}

/// Whether a target's failure may mean that it serves no longer, and not that it is busy.
fn has_expired(error: &HttpError) -> bool {
    match status_of(error) {
        Some(status) => ![408, 416, 429, 503].contains(&status),
        None => ![HttpErrorKind::Request, HttpErrorKind::Interrupted].contains(&error.kind()),
    }
}

fn status_of(error: &HttpError) -> Option<u16> {
    Some(error.source()?.downcast_ref::<Refusal>()?.status)
}

/// An error that is judged and worded as `error` is.
fn copy_of(error: &HttpError) -> HttpError {
    let root =
        iter::successors(Some(error as &dyn Error), |&it| it.source()).last().unwrap_or(error);
    match (root.downcast_ref::<Refusal>(), root.downcast_ref::<Unusable>()) {
        (Some(refusal), _) => HttpError::new(error.kind(), refusal.clone()),
        (_, Some(&cause)) => cause.into(),
        _ => HttpError::new(error.kind(), io::Error::other(root.to_string())),
    }
}
