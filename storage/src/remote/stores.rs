//! Setting up a store from the environment: endpoint, credentials and time-outs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, io};

use infeed_runtime::Backoff;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as AwsKey, resolve_bucket_region};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{
    ClientOptions, CredentialProvider, HeaderMap, HeaderValue, ObjectStore, RetryConfig,
};

use super::retry::Retry;
use super::sockets::Sockets;
use super::transport::Connector;
use super::{Service, Url, aws_profile};

const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
const DEFAULT_RETRY_SECONDS: f64 = 30.0;
const METADATA_PATIENCE: Duration = Duration::from_secs(3);

/// How long a metadata server that gave nothing is left alone: asking takes seconds.
const METADATA_REST_SECONDS: u64 = 120;

/// When that rest ends, in seconds since 1970.
static NO_AWS_METADATA: AtomicU64 = AtomicU64::new(0);
static NO_GOOGLE_METADATA: AtomicU64 = AtomicU64::new(0);

/// What buckets can do and web servers cannot.
pub trait Bucket: PaginatedListStore + MultipartStore {}

impl<T: PaginatedListStore + MultipartStore> Bucket for T {}

/// One bucket or web server.
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    bucket: Option<Arc<dyn Bucket>>,
    pub retry: Retry,
    pub sockets: Sockets,
}

impl Store {
    pub async fn new(origin: String) -> io::Result<Self> {
        // Fails only if the program has chosen its own, which then serves as well.
        #[allow(deprecated, reason = "the provider that rustls prefers takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let url = Url::parse(&origin).map_err(io::Error::other)?;
        let timeout = number("INFEED_TIMEOUT_SECONDS")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let sockets = Sockets::join(number("INFEED_MAX_REQUESTS")?.map(|it| it.ceil() as usize));
        let connector =
            Connector { timeout: Duration::from_secs_f64(timeout), idle_sockets: sockets.idle() };
        let store = match url.service {
            Service::Gcs => google(url.name, connector).await,
            Service::S3 => amazon(url.name, connector).await,
            Service::Http => web(url.origin, connector),
        };
        let (objects, bucket, advice) = store?;
        let patience = number("INFEED_RETRY_SECONDS")?.unwrap_or(DEFAULT_RETRY_SECONDS);
        Ok(Self {
            objects,
            bucket,
            retry: Retry::new(Duration::from_secs_f64(patience), advice.into()),
            sockets,
        })
    }

    pub fn bucket(&self) -> io::Result<&dyn Bucket> {
        let cause = "a web server cannot be listed or written to; use gs:// or s3://";
        self.bucket.as_deref().ok_or_else(|| io::Error::other(cause))
    }
}

/// The store, and what to do if it refuses access.
type Parts = (Arc<dyn ObjectStore>, Option<Arc<dyn Bucket>>, &'static str);

const NOT_ALLOWED: &str = "check that the credentials are current and allow this";

async fn google(bucket: &str, connector: Connector) -> io::Result<Parts> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(bucket)
        .with_client_options(usual_options())
        .with_http_connector(connector)
        .with_retry(no_retries());
    let emulator = variable("STORAGE_EMULATOR_HOST");
    if let Some(host) = &emulator {
        let scheme = if host.contains("://") { "" } else { "http://" };
        builder = builder.with_base_url(&format!("{scheme}{}", host.trim_end_matches('/')));
    }
    let keys = [
        GoogleKey::ServiceAccount,
        GoogleKey::ServiceAccountKey,
        GoogleKey::ApplicationCredentials,
        GoogleKey::BearerToken,
    ];
    let is_given = keys.iter().any(|key| builder.get_config_value(key).is_some());
    let login =
        env::home_dir().map(|it| it.join(".config/gcloud/application_default_credentials.json"));
    let build = |builder: GoogleCloudStorageBuilder| {
        builder.build().map(Arc::new).map_err(|error| misconfigured("Google", &error))
    };
    if !is_set("INFEED_ANONYMOUS") && (is_given || emulator.is_none()) {
        let store = build(builder.clone())?;
        if is_given
            || login.is_some_and(|login| login.exists())
            || (!is_set("NO_GCE_CHECK")
                && answers(&**store.credentials(), &NO_GOOGLE_METADATA).await)
        {
            return Ok((store.clone(), Some(store), NOT_ALLOWED));
        }
    }
    let store = build(builder.with_skip_signature(true).with_bearer_token(""))?;
    let advice = "access was anonymous: run `gcloud auth application-default login`, or set \
                  GOOGLE_APPLICATION_CREDENTIALS";
    Ok((store.clone(), Some(store), advice))
}

async fn amazon(bucket: &str, connector: Connector) -> io::Result<Parts> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let has = |builder: &AmazonS3Builder, keys: &[AwsKey]| {
        keys.iter().any(|key| builder.get_config_value(key).is_some())
    };
    let credentials = [
        AwsKey::AccessKeyId,
        AwsKey::WebIdentityTokenFile,
        AwsKey::ContainerCredentialsRelativeUri,
        AwsKey::ContainerCredentialsFullUri,
    ];
    let endpoints = [AwsKey::Endpoint, AwsKey::S3Endpoint];
    let profile = aws_profile::read();
    let groups: [(&[AwsKey], &[&str]); 3] = [
        (&credentials, &["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]),
        (&endpoints, &["endpoint_url"]),
        (&[AwsKey::Region], &["region"]),
    ];
    for (keys, names) in groups {
        if has(&builder, keys) {
            continue;
        }
        for (name, value) in names.iter().filter_map(|&name| profile.get_key_value(name)) {
            builder = builder.with_config(name.parse().map_err(io::Error::other)?, value);
        }
    }
    // The user's usual region need not be this bucket's.
    if !has(&builder, &endpoints) {
        let options = usual_options();
        if let Some(region) = try_for_a_while(|| resolve_bucket_region(bucket, &options)).await {
            builder = builder.with_region(region);
        }
    }
    let builder = builder
        .with_client_options(usual_options())
        .with_http_connector(connector)
        .with_retry(no_retries());
    let is_given = has(&builder, &credentials);
    let build = |builder: AmazonS3Builder| {
        builder.build().map(Arc::new).map_err(|error| misconfigured("AWS", &error))
    };
    if !is_set("INFEED_ANONYMOUS") {
        let store = build(builder.clone())?;
        if is_given
            || (!is_set("AWS_EC2_METADATA_DISABLED")
                && answers(&**store.credentials(), &NO_AWS_METADATA).await)
        {
            return Ok((store.clone(), Some(store), NOT_ALLOWED));
        }
    }
    let store = build(builder.with_skip_signature(true))?;
    let advice = "access was anonymous: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, as `aws \
                  configure export-credentials --format env` does for any profile";
    Ok((store.clone(), Some(store), advice))
}

fn web(origin: &str, connector: Connector) -> io::Result<Parts> {
    let mut options = usual_options();
    if let Some(value) = authorization_for(origin)? {
        options = options
            .with_default_headers(HeaderMap::from_iter([(reqwest::header::AUTHORIZATION, value)]));
    }
    let builder = HttpBuilder::new().with_url(origin).with_client_options(options);
    let store = builder.with_http_connector(connector).with_retry(no_retries()).build();
    let advice = "set INFEED_HTTP_AUTHORIZATION, as in \"https://HOST=Bearer TOKEN\"";
    Ok((Arc::new(store.map_err(io::Error::other)?), None, advice))
}

/// Each header is for one named origin, so that no dataset's URL can draw another's token.
fn authorization_for(origin: &str) -> io::Result<Option<HeaderValue>> {
    let text = variable("INFEED_HTTP_AUTHORIZATION").filter(|_| !is_set("INFEED_ANONYMOUS"));
    let malformed = || {
        io::Error::other(
            "INFEED_HTTP_AUTHORIZATION must read \"https://HOST=Bearer TOKEN\", with `;` between hosts",
        )
    };
    for entry in text.iter().flat_map(|text| text.split_terminator(';')) {
        let (named, value) = entry
            .split_once('=')
            .filter(|(named, _)| named.contains("://"))
            .ok_or_else(malformed)?;
        if named.trim().trim_end_matches('/').eq_ignore_ascii_case(origin) {
            let mut value = HeaderValue::from_str(value.trim()).map_err(|_| malformed())?;
            value.set_sensitive(true);
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// Custom endpoints and web servers may well be plain HTTP.
fn usual_options() -> ClientOptions {
    ClientOptions::new().with_allow_http(true)
}

/// Whether the machine's metadata server gives credentials.
async fn answers<T>(
    provider: &dyn CredentialProvider<Credential = T>,
    rest_end: &AtomicU64,
) -> bool {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    if now < rest_end.load(Relaxed) {
        return false;
    }
    let answers = try_for_a_while(|| provider.get_credential()).await.is_some();
    rest_end.store(if answers { 0 } else { now + METADATA_REST_SECONDS }, Relaxed);
    answers
}

/// Tries for a few seconds at something that we can do without.
async fn try_for_a_while<T, E, F: Future<Output = Result<T, E>>>(
    attempt: impl Fn() -> F,
) -> Option<T> {
    let persist = async {
        let mut backoff = Backoff::default();
        loop {
            if let Ok(value) = attempt().await {
                return value;
            }
            tokio::time::sleep(backoff.pause()).await;
        }
    };
    tokio::time::timeout(METADATA_PATIENCE, persist).await.ok()
}

/// [`Retry`] does that, for bodies and listings as well.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// A parser's complaint quotes what it was reading, which here may be a key.
fn misconfigured(cloud: &str, error: &object_store::Error) -> io::Error {
    let text = error.to_string();
    let cause = text.split(['"', '`']).next().unwrap_or_default().trim_end_matches([' ', ':']);
    io::Error::other(format!(
        "the {cloud} settings cannot be used ({cause}); mend them, or set INFEED_ANONYMOUS=1"
    ))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| !["0", "false", "no"].contains(&&*value.to_lowercase()))
}

fn number(name: &str) -> io::Result<Option<f64>> {
    let parse = |text: String| {
        let number = text.trim().parse().ok().filter(|number| (1e-3..=1e6).contains(number));
        let refusal = || format!("{name} is {text:?}; set it to a number above 0");
        number.ok_or_else(|| io::Error::other(refusal()))
    };
    variable(name).map(parse).transpose()
}
