//! Setting up a store from the environment: endpoint, credentials and time-outs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs, io};

use infeed_runtime::Backoff;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as AwsKey, resolve_bucket_region};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey};
use object_store::http::HttpBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{
    ClientConfigKey, ClientOptions, CredentialProvider, HeaderValue, ObjectStore, RetryConfig,
};

use super::aws_profile;
use super::transport::Connector;
use super::web::WebConnector;
use crate::{Service, Url};

const METADATA_PATIENCE: Duration = Duration::from_secs(3);

/// How long a metadata server that gave nothing is left alone: asking takes seconds.
const METADATA_REST_SECONDS: u64 = 120;

/// When that rest ends, in seconds since 1970.
static NO_AWS_METADATA: AtomicU64 = AtomicU64::new(0);
static NO_GOOGLE_METADATA: AtomicU64 = AtomicU64::new(0);

/// What buckets can do and web servers cannot.
pub trait Bucket: PaginatedListStore + MultipartStore {}

impl<T: PaginatedListStore + MultipartStore> Bucket for T {}

/// What the environment gives for one origin.
pub struct Parts {
    pub objects: Arc<dyn ObjectStore>,
    pub bucket: Option<Arc<dyn Bucket>>,
    /// `None` for the service's own.
    pub endpoint: Option<String>,
    pub is_anonymous: bool,
    /// What to do if access is refused.
    pub advice: &'static str,
}

impl Parts {
    fn of_bucket(
        store: Arc<impl ObjectStore + Bucket>,
        endpoint: Option<String>,
        advice: &'static str,
    ) -> Self {
        Self { objects: store.clone(), bucket: Some(store), endpoint, is_anonymous: false, advice }
    }
}

pub async fn connect(origin: &str, connector: Connector) -> io::Result<Parts> {
    let url = Url::parse(origin).map_err(io::Error::other)?;
    match url.service {
        Service::Gcs => google(url.name, connector).await,
        Service::S3 => amazon(url.name, connector).await,
        Service::Http => web(url.origin, connector),
    }
}

/// Lets the next store ask the metadata server, which may have started since it was last asked.
pub fn end_metadata_rest() {
    NO_AWS_METADATA.store(0, Relaxed);
    NO_GOOGLE_METADATA.store(0, Relaxed);
}

const NOT_ALLOWED: &str = "check that the credentials are current and allow this";
const GOOGLE_TOKEN: &str = "check that GOOGLE_BEARER_TOKEN allows this and has not expired, as it \
    usually does after an hour; for long runs use `gcloud auth application-default login` or \
    GOOGLE_APPLICATION_CREDENTIALS, which renew themselves";
const GOOGLE_LOGIN: &str = "check that the credentials allow this, and run `gcloud auth \
    application-default login` again if that login has expired";
const GOOGLE_ANONYMOUS: &str = "access was anonymous: run `gcloud auth application-default login`, \
    or set GOOGLE_APPLICATION_CREDENTIALS";
const GOOGLE_FEDERATED: &str = "access was anonymous, since federated and impersonated logins \
    cannot be used: give a service account's key in GOOGLE_APPLICATION_CREDENTIALS, or set \
    GOOGLE_BEARER_TOKEN to what `gcloud auth application-default print-access-token` prints";
const AWS_TEMPORARY: &str = "check that the temporary keys allow this and have not expired; for \
    long runs keep current ones in ~/.aws/credentials, which is read again at each refusal, and \
    unset AWS_ACCESS_KEY_ID";
const AWS_ANONYMOUS: &str = "access was anonymous: set AWS_ACCESS_KEY_ID and \
    AWS_SECRET_ACCESS_KEY, as `aws configure export-credentials --format env` does for any profile";
const WEB: &str = "set INFEED_HTTP_AUTHORIZATION, as in \"https://HOST=Bearer TOKEN\", or give a \
    signed URL to this process, since specs do not keep its query";

async fn google(bucket: &str, connector: Connector) -> io::Result<Parts> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(bucket)
        .with_config(GoogleKey::Client(ClientConfigKey::AllowHttp), "true")
        .with_http_connector(connector)
        .with_retry(no_retries());
    let emulator = variable("STORAGE_EMULATOR_HOST");
    if let Some(host) = &emulator {
        let scheme = if host.contains("://") { "" } else { "http://" };
        builder = builder.with_base_url(&format!("{scheme}{}", host.trim_end_matches('/')));
    }
    let has = |key| builder.get_config_value(&key).is_some();
    let has_token = has(GoogleKey::BearerToken);
    let needs_no_file =
        has_token || has(GoogleKey::ServiceAccount) || has(GoogleKey::ServiceAccountKey);
    let named = builder.get_config_value(&GoogleKey::ApplicationCredentials).map(PathBuf::from);
    let file = named.or_else(|| gcloud_login().filter(|_| emulator.is_none()));
    let file = file.filter(|_| !needs_no_file);
    let is_federated = file.as_ref().and_then(|it| fs::read_to_string(it).ok()).is_some_and(|it| {
        it.contains("\"external_account") || it.contains("\"impersonated_service_account\"")
    });
    if let Some(file) = &file {
        builder = builder.with_application_credentials(file.to_string_lossy());
    }
    let is_given = needs_no_file || file.is_some();
    let build = |builder: GoogleCloudStorageBuilder| {
        builder.build().map(Arc::new).map_err(|error| misconfigured("Google", &error))
    };
    if !is_set("INFEED_ANONYMOUS") && !is_federated && (is_given || emulator.is_none()) {
        let store = build(builder.clone())?;
        if is_given
            || (!is_set("NO_GCE_CHECK")
                && answers(&**store.credentials(), &NO_GOOGLE_METADATA).await)
        {
            let usual = if file.is_some() { GOOGLE_LOGIN } else { NOT_ALLOWED };
            return Ok(Parts::of_bucket(
                store,
                emulator,
                if has_token { GOOGLE_TOKEN } else { usual },
            ));
        }
    }
    let store = build(builder.with_skip_signature(true).with_bearer_token(""))?;
    let advice = if is_federated { GOOGLE_FEDERATED } else { GOOGLE_ANONYMOUS };
    Ok(Parts { is_anonymous: true, ..Parts::of_bucket(store, emulator, advice) })
}

/// The file that `gcloud auth application-default login` has written, if it has.
fn gcloud_login() -> Option<PathBuf> {
    let usual = || Some(env::home_dir()?.join(".config/gcloud"));
    let folders = variable("CLOUDSDK_CONFIG").map(PathBuf::from).into_iter().chain(usual());
    folders.map(|it| it.join("application_default_credentials.json")).find(|it| it.exists())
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
    let endpoint = endpoints.iter().rev().find_map(|key| builder.get_config_value(key));
    // The user's usual region need not be this bucket's.
    if endpoint.is_none() {
        let mut options = ClientOptions::new();
        if let Some(proxy) = builder.get_config_value(&AwsKey::Client(ClientConfigKey::ProxyUrl)) {
            options = options.with_proxy_url(proxy);
        }
        if let Some(region) = try_for_a_while(|| resolve_bucket_region(bucket, &options)).await {
            builder = builder.with_region(region);
        }
    }
    // Custom endpoints may well be plain HTTP.
    let builder =
        builder.with_allow_http(true).with_http_connector(connector).with_retry(no_retries());
    let advice = if has(&builder, &[AwsKey::Token]) { AWS_TEMPORARY } else { NOT_ALLOWED };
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
            return Ok(Parts::of_bucket(store, endpoint, advice));
        }
    }
    let store = build(builder.with_skip_signature(true))?;
    Ok(Parts { is_anonymous: true, ..Parts::of_bucket(store, endpoint, AWS_ANONYMOUS) })
}

fn web(origin: &str, connector: Connector) -> io::Result<Parts> {
    let authorization = authorization_for(origin)?;
    let is_anonymous = authorization.is_none();
    let builder = HttpBuilder::new().with_url(origin).with_retry(no_retries());
    let store = builder.with_http_connector(WebConnector { connector, authorization }).build();
    let objects = Arc::new(store.map_err(io::Error::other)?);
    Ok(Parts { objects, bucket: None, endpoint: None, is_anonymous, advice: WEB })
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

/// [`Retry`](super::retry::Retry) does that, for bodies and listings as well.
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

pub fn number(name: &str) -> io::Result<Option<f64>> {
    let parse = |text: String| {
        let number = text.trim().parse().ok().filter(|number| (1e-3..=1e6).contains(number));
        let refusal = || format!("{name} is {text:?}; set it to a number above 0");
        number.ok_or_else(|| io::Error::other(refusal()))
    };
    variable(name).map(parse).transpose()
}
