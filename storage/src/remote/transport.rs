//! The HTTP layer under the stores. It keeps the bodies of error responses out of messages, since
//! they can echo keys and tokens.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use reqwest::header::{CONTENT_TYPE, RANGE};

/// The wait for an answer includes sending the body, so uploads get this many time-outs.
const UPLOAD_PATIENCE: u32 = 20;
const IDLE_UPLOAD_SOCKETS: usize = 4;

/// An answer that is no success.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {status} {reason}")]
pub struct Refusal {
    pub status: u16,
    /// The service's name for the error, such as `NoSuchBucket`, or else HTTP's.
    pub reason: String,
}

/// A page in place of the data.
#[derive(Debug, thiserror::Error)]
#[error(
    "the server sent a web page (HTML) and not the file, as it does to ask for a sign-in; use the \
     file's own download URL, and give credentials in the environment"
)]
pub struct WebPage;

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
        let wants_range = request.headers().contains_key(RANGE);
        let response =
            uploader.and_then(Option::as_ref).unwrap_or(&self.client).execute(request).await?;
        let status = response.status();
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        // An answer with just the range is the object, whatever type it was stored under.
        if status == 200
            && wants_range
            && content_type.is_some_and(|it| it.starts_with("text/html"))
        {
            return Err(HttpError::new(HttpErrorKind::Unknown, WebPage));
        }
        if status.is_success() {
            return Ok(response);
        }
        let start = response.into_body().bytes_stream().next().await.and_then(Result::ok);
        let reason = start.and_then(|start| error_code(&String::from_utf8_lossy(&start)));
        let reason = reason.unwrap_or_else(|| status.canonical_reason().unwrap_or("").to_owned());
        Err(HttpError::new(HttpErrorKind::Unknown, Refusal { status: status.as_u16(), reason }))
    }
}

fn error_code(body: &str) -> Option<String> {
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    (code.len() < 64 && code.chars().all(|c| c.is_ascii_alphabetic())).then(|| code.to_owned())
}
