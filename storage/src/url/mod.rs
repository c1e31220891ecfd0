//! The URLs that name objects.

pub mod query;

use std::path::Path;

/// What answers at a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    /// Google Cloud Storage.
    Gcs,
    /// Amazon S3, or a store like it.
    S3,
    /// A web server.
    Http,
}

/// A URL, split where the object's key begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Url<'a> {
    /// What answers there.
    pub service: Service,
    /// Such as `gs://bucket`.
    pub origin: &'a str,
    /// The bucket, or the host and port.
    pub name: &'a str,
    /// The rest, without its first slash.
    pub key: &'a str,
}

impl<'a> Url<'a> {
    /// Splits a URL, or says what is wrong with it.
    pub fn parse(text: &'a str) -> Result<Self, String> {
        check_for_credentials(text)?;
        let (scheme, rest) = split_scheme(text).ok_or("not a URL")?;
        let service = match &*scheme.to_ascii_lowercase() {
            "gs" | "gcs" => Service::Gcs,
            "s3" | "s3a" => Service::S3,
            "http" | "https" => Service::Http,
            _ => {
                return Err(format!(
                    "{scheme}:// URLs cannot be read; use gs://, s3://, https:// or a path"
                ));
            }
        };
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed = |c: char| {
            c.is_ascii_alphanumeric()
                || "-._".contains(c)
                || (service == Service::Http && "[]:".contains(c))
        };
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(format!("{name:?} is not the name of a bucket or host; check the URL"));
        }
        Ok(Self { service, origin: &text[..text.len() - rest.len() + name.len()], name, key })
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric());
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// Whether `path` is a URL, and so names no local file.
pub fn is_url(path: impl AsRef<Path>) -> bool {
    path.as_ref().to_str().and_then(split_scheme).is_some()
}

/// Refuses a URL that holds a password or a signature, since specs and messages repeat URLs. The
/// refusal leaves them out. A web URL to read passes once [`hide_query`](query::hide_query) has seen it.
pub fn check_for_credentials(source: &str) -> Result<(), String> {
    let Some((scheme, rest)) = split_scheme(source) else { return Ok(()) };
    let authority = rest.split(['/', '?']).next().unwrap_or(rest);
    // A secret key may hold a slash, which then comes before the `@`.
    let has_password = authority.split_once(':').is_some_and(|(_, port)| {
        !authority.starts_with('[') && port.parse::<u16>().is_err() && rest.contains('@')
    });
    let is_web = scheme.to_ascii_lowercase().starts_with("http");
    let part = match rest.split_once('?') {
        _ if authority.contains('@') || has_password => "a user name or password",
        Some((_, query)) if is_web || query.contains('=') => "a query (from the `?` on)",
        _ => return Ok(()),
    };
    Err(format!(
        "a {scheme}:// URL holds {part}, which specs and logs would repeat; leave that out, and \
         give credentials in the environment (for a web server, INFEED_HTTP_AUTHORIZATION)"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_split_at_the_key() {
        let url = Url::parse("gs://my.bucket/a/train-?.tfrec").unwrap();
        assert_eq!(
            (url.origin, url.name, url.key),
            ("gs://my.bucket", "my.bucket", "a/train-?.tfrec")
        );
        assert_eq!(Url::parse("http://[::1]:80/v@2/a").unwrap().key, "v@2/a");
        assert_eq!(Url::parse("s3://bucket").unwrap().key, "");
        assert!(Url::parse("ftp://host/a").unwrap_err().contains("ftp://"));
        assert!(Url::parse("s3://*/a").is_err() && Url::parse("s3:///a").is_err());
        assert!(is_url("s3://a") && !is_url("data/http://a") && !is_url("a:train"));
    }

    #[test]
    fn refusals_never_repeat_a_secret() {
        for url in [
            "https://me:hunter2@host/a",
            "https://hunter2@host/a",
            "s3://KEY:hunter2/x+y@bucket/a",
            "https://host/a?X-Amz-Signature=hunter2",
            "https://host?hunter2",
            "s3://bucket/a?token=hunter2",
            "ftp://me:hunter2@host/a",
        ] {
            assert!(!Url::parse(url).unwrap_err().contains("hunter2"), "{url}");
        }
    }
}
