//! Setting up a store from the environment: endpoint, credentials and time-outs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as AwsKey, resolve_bucket_region};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{
    ClientOptions, CredentialProvider, HeaderMap, HeaderValue, ObjectStore, RetryConfig,
};
use tokio::sync::Semaphore;

use super::retry::Retry;
use super::transport::Connector;
use super::{Service, Url, aws_profile};
use crate::os;

const DEFAULT_TIMEOUT_SECONDS: f64 = 30.0;
const DEFAULT_RETRY_SECONDS: f64 = 30.0;
const MOST_REQUESTS: u64 = 1024;
const METADATA_PATIENCE: Duration = Duration::from_secs(3);

/// Set once this machine is seen to have no metadata server, which takes seconds to find out.
static NO_AWS_METADATA: AtomicBool = AtomicBool::new(false);
static NO_GOOGLE_METADATA: AtomicBool = AtomicBool::new(false);

/// What buckets can do and web servers cannot.
pub trait Bucket: PaginatedListStore + MultipartStore {}

impl<T: PaginatedListStore + MultipartStore> Bucket for T {}

/// One bucket or web server.
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    bucket: Option<Arc<dyn Bucket>>,
    pub retry: Retry,
    /// The requests that may be in flight, granted in the order asked.
    pub requests: Semaphore,
}

impl Store {
    pub async fn new(origin: String) -> io::Result<Self> {
        // Fails only if the program has chosen its own, which then serves as well.
        #[allow(deprecated, reason = "the provider that rustls prefers takes minutes to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let url = Url::parse(&origin).map_err(io::Error::other)?;
        let timeout = number("INFEED_TIMEOUT_SECONDS", DEFAULT_TIMEOUT_SECONDS)?;
        let options = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_read_timeout(Duration::from_secs_f64(timeout));
        let store = match url.service {
            Service::Gcs => google(url.name, options).await,
            Service::S3 => amazon(url.name, options).await,
            Service::Http => web(url.origin, options),
        };
        let (objects, bucket, advice) = store?;
        let patience = number("INFEED_RETRY_SECONDS", DEFAULT_RETRY_SECONDS)?;
        // Each request takes a socket, and the trainer needs descriptors too.
        let usual = (os::descriptor_limit() / 4).clamp(1, MOST_REQUESTS);
        Ok(Self {
            objects,
            bucket,
            retry: Retry::new(Duration::from_secs_f64(patience), advice.into()),
            requests: Semaphore::new(number("INFEED_MAX_REQUESTS", usual as f64)?.ceil() as usize),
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

async fn google(bucket: &str, options: ClientOptions) -> io::Result<Parts> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(bucket)
        .with_client_options(options)
        .with_http_connector(Connector)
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

async fn amazon(bucket: &str, options: ClientOptions) -> io::Result<Parts> {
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
        let region =
            tokio::time::timeout(METADATA_PATIENCE, resolve_bucket_region(bucket, &options));
        if let Ok(Ok(region)) = region.await {
            builder = builder.with_region(region);
        }
    }
    let builder = builder
        .with_client_options(options)
        .with_http_connector(Connector)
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

fn web(origin: &str, mut options: ClientOptions) -> io::Result<Parts> {
    if let Some(text) =
        variable("INFEED_HTTP_AUTHORIZATION").filter(|_| !is_set("INFEED_ANONYMOUS"))
    {
        let cause = "INFEED_HTTP_AUTHORIZATION must be one line of ASCII, such as \"Bearer TOKEN\"";
        let mut value = HeaderValue::from_str(text.trim()).map_err(|_| io::Error::other(cause))?;
        value.set_sensitive(true);
        let headers = HeaderMap::from_iter([(reqwest::header::AUTHORIZATION, value)]);
        options = options.with_default_headers(headers);
    }
    let builder = HttpBuilder::new().with_url(origin).with_client_options(options);
    let store = builder.with_http_connector(Connector).with_retry(no_retries()).build();
    let advice = "set INFEED_HTTP_AUTHORIZATION to a valid header, such as \"Bearer TOKEN\"";
    Ok((Arc::new(store.map_err(io::Error::other)?), None, advice))
}

/// Whether the machine's metadata server gives credentials.
async fn answers<T>(
    provider: &dyn CredentialProvider<Credential = T>,
    absent: &AtomicBool,
) -> bool {
    if absent.load(Relaxed) {
        return false;
    }
    let ask = async {
        for _ in 0..3 {
            if provider.get_credential().await.is_ok() {
                return true;
            }
        }
        false
    };
    let answers = tokio::time::timeout(METADATA_PATIENCE, ask).await.unwrap_or(false);
    absent.store(!answers, Relaxed);
    answers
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

fn number(name: &str, default: f64) -> io::Result<f64> {
    let Some(text) = variable(name) else { return Ok(default) };
    let number = text.trim().parse().ok().filter(|number| (1e-3..=1e6).contains(number));
    number
        .ok_or_else(|| io::Error::other(format!("{name} is {text:?}; set it to a number above 0")))
}
