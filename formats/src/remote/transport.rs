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

/// The wait for an answer includes sending the body, so uploads get this many time-outs.
const UPLOAD_PATIENCE: u32 = 20;

/// An answer that is no success.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {status} {reason}")]
pub struct Refusal {
    pub status: u16,
    /// The service's name for the error, such as `NoSuchBucket`, or else HTTP's.
    pub reason: String,
}

/// Holds how long the server may stay silent.
#[derive(Clone, Copy, Debug)]
pub struct Connector(pub Duration);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let with = |timeout| options.clone().with_timeout_disabled().with_read_timeout(timeout);
        let (client, upload_options) = (connect(&with(self.0))?, with(self.0 * UPLOAD_PATIENCE));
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
        let response =
            uploader.and_then(Option::as_ref).unwrap_or(&self.client).execute(request).await?;
        let status = response.status();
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
