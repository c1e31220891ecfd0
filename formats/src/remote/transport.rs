//! The HTTP layer under the stores. It keeps the bodies of error responses out of messages, since
//! they can echo keys and tokens.

use async_trait::async_trait;
use futures_util::StreamExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

/// An answer that is no success.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {status} {reason}")]
pub struct Refusal {
    pub status: u16,
    /// The service's name for the error, such as `NoSuchBucket`, or else HTTP's.
    pub reason: String,
}

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // A machine with no certificates installed can still use plain HTTP, as metadata servers do.
        let client = ReqwestConnector::default().connect(options).or_else(|_| {
            ReqwestConnector::default().connect(&options.clone().with_no_system_certificates(true))
        })?;
        Ok(HttpClient::new(Transport(client)))
    }
}

#[derive(Debug)]
struct Transport(HttpClient);

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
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
