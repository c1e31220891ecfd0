//! The HTTP layer under the stores. It keeps the bodies of error responses out of messages, since
//! they can echo keys and tokens.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientOptions, HeaderMap};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, RANGE};

use super::asked_wait::asked_wait;

/// The wait for an answer includes sending the body, so uploads get this many time-outs.
const UPLOAD_PATIENCE: u32 = 20;
const IDLE_UPLOAD_SOCKETS: usize = 4;

/// An answer that is no success.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the server answered {status} {reason}")]
pub struct Refusal {
    pub status: u16,
    /// The service's name for the error, such as `NoSuchBucket`, or else HTTP's.
    pub reason: String,
    /// How long the server asks to be left alone.
    pub wait: Option<Duration>,
    /// Whether it answers a `HEAD`, and so has no body to give the service's reason in.
    pub is_to_head: bool,
}

/// An answer that is of no use, and would be the same at another try.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Unusable {
    #[error(
        "the server sent a web page (HTML) and not the file, as it does to ask for a sign-in; use \
         the file's own download URL, and give credentials in the environment"
    )]
    WebPage,
    #[error(
        "the object is stored with `Content-Encoding: gzip`, so the server inflates it and ignores \
         ranges; clear that setting, or upload the object again without it"
    )]
    Transcoded,
    #[error("the server's redirects go round in a circle or lead to no web URL; check the URL")]
    Redirect,
    #[error("the URL, or one that it redirects to, is too long or malformed; check the URL")]
    Url,
}

impl From<Unusable> for HttpError {
    fn from(cause: Unusable) -> Self {
        Self::new(HttpErrorKind::Unknown, cause)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Connector {
    /// How long the server may stay silent.
    pub timeout: Duration,
    pub idle_sockets: usize,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let with = |timeout, idle_sockets| {
            let options = options.clone().with_pool_max_idle_per_host(idle_sockets);
            options.with_timeout_disabled().with_read_timeout(timeout)
        };
        let client = connect(&with(self.timeout, self.idle_sockets))?;
        let upload_options = with(self.timeout * UPLOAD_PATIENCE, IDLE_UPLOAD_SOCKETS);
        Ok(HttpClient::new(Transport { client, upload_options, uploader: OnceLock::new() }))
    }
}

fn connect(options: &ClientOptions) -> object_store::Result<HttpClient> {
    let connect = |options| ReqwestConnector::default().connect(options);
    // A machine with no certificates installed can still use plain HTTP, as metadata servers do.
    let without_certificates = options.clone().with_no_system_certificates(true);
    connect(options).or_else(|_| connect(&without_certificates))
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    upload_options: ClientOptions,
    uploader: OnceLock<Option<HttpClient>>,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_upload = request.body().content_length() >= 1 << 20;
        let uploader =
            is_upload.then(|| self.uploader.get_or_init(|| connect(&self.upload_options).ok()));
        let (method, headers) = (request.method().clone(), request.headers().clone());
        let response =
            uploader.and_then(Option::as_ref).unwrap_or(&self.client).execute(request).await?;
        checked(&method, &headers, response).await
    }
}

/// The response to a request with this method and these headers, if it is a success.
pub async fn checked(
    method: &Method,
    asked: &HeaderMap,
    response: HttpResponse,
) -> Result<HttpResponse, HttpError> {
    let (status, headers) = (response.status(), response.headers());
    let text = |name: &str| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    // An answer with just the range is the object, whatever type it was stored under.
    let ignores_range = status == 200 && asked.contains_key(RANGE);
    if ignores_range && text(CONTENT_TYPE.as_str()).starts_with("text/html") {
        return Err(Unusable::WebPage.into());
    }
    if text("x-goog-stored-content-encoding") == "gzip"
        && [Method::GET, Method::HEAD].contains(method)
        && (ignores_range || !headers.contains_key(CONTENT_LENGTH))
    {
        return Err(Unusable::Transcoded.into());
    }
    if status.is_success() {
        return Ok(response);
    }
    let wait = asked_wait(headers);
    let start = response.into_body().bytes_stream().next().await.and_then(Result::ok);
    let reason = start.and_then(|start| error_code(&String::from_utf8_lossy(&start)));
    let reason = reason.unwrap_or_else(|| status.canonical_reason().unwrap_or("").to_owned());
    let refusal =
        Refusal { status: status.as_u16(), reason, wait, is_to_head: method == Method::HEAD };
    Err(HttpError::new(HttpErrorKind::Unknown, refusal))
}

fn error_code(body: &str) -> Option<String> {
    // Google's token service says this, in JSON, of a login that has lapsed.
    if body.contains("\"invalid_grant\"") {
        return Some("invalid_grant".into());
    }
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    (code.len() < 64 && code.chars().all(|c| c.is_ascii_alphabetic())).then(|| code.to_owned())
}
