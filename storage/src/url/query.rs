//! The queries of web URLs, which may hold a signature and so stay in this process's memory.
//!
//! A URL loses its query where it enters infeed. Specs, messages and the cache see only the name
//! that is left, and a request looks the query up by that name.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use infeed_runtime::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::{Service, Url};
use crate::Numbered;

/// Follows the name of an object that its query helps to choose, and comes before a digest.
const MARK: &str = "#query-";

/// The parameters that grant access or set an answer's headers, and so do not choose the object.
const SIGNING_PREFIXES: [&str; 5] = ["x-amz-", "x-goog-", "response-", "sig=", "signature="];
/// Names that are a signature's only beside certain others. Any server may use them for itself.
const SIGNING_NAMES: [(&[&str], &str); 3] = [
    (&["signature"], "awsaccesskeyid expires googleaccessid key-pair-id policy"),
    (&["x-amz-signature"], "x-id"),
    (
        &["sig", "sv"],
        "rscc rscd rsce rscl rsct saoid scid sdd se ses si sip ske skoid sks skt sktid skv sp spr \
         sr srt ss st suoid sv",
    ),
];
/// What a site's download button adds to a link.
const AS_ATTACHMENT: [&str; 4] = ["download", "download=", "download=1", "download=true"];

static QUERIES: Mutex<Queries> =
    Mutex::new(Queries { single: BTreeMap::new(), numbered: Vec::new() });

struct Queries {
    single: BTreeMap<String, String>,
    /// Those of names with `{0..9}` in them, the newest last.
    numbered: Vec<(String, String)>,
}

/// The name under which a source may be shown and stored: a web URL without its query, or else the
/// source itself. Requests for that name carry the query that this process was last given for it.
///
/// A URL that is signed again keeps its name. Any other parameter may choose the object, as in
/// `download?id=7`, so the name then ends in a digest of those.
pub fn hide_query(source: &str) -> String {
    // With no key before it, the `?` may be part of a password.
    let is_web = |url: &str| {
        Url::parse(url).is_ok_and(|it| it.service == Service::Http && !it.key.is_empty())
    };
    let Some((url, query)) = source.split_once('?').filter(|(url, _)| is_web(url)) else {
        return source.to_owned();
    };
    let query = query.split('#').next().unwrap_or_default();
    let choosing: Vec<_> = query.split('&').filter(|it| may_choose(it, query)).collect();
    let name = match choosing.is_empty() {
        true => url.to_owned(),
        false => format!("{url}{MARK}{:016x}", xxh3_64(choosing.join("&").as_bytes())),
    };
    with_queries(|queries| {
        if name.contains('{') {
            queries.single.retain(|single, _| !is_among(single, &name));
            queries.numbered.retain(|(numbered, _)| *numbered != name);
            queries.numbered.push((name.clone(), query.to_owned()));
        }
        queries.single.insert(name.clone(), query.to_owned());
    });
    name
}

/// The newest query for a name that [`hide_query`] gave, or for one of its numbered shards.
pub fn query_of(name: &str) -> io::Result<Option<String>> {
    let query = with_queries(|queries| {
        let numbered = || queries.numbered.iter().rfind(|it| is_among(name, &it.0)).map(|it| &it.1);
        queries.single.get(name).or_else(numbered).cloned()
    });
    match query.flatten() {
        None if without_mark(name) != name => Err(io::Error::other(
            "this URL had a query, which specs do not keep; give the whole URL to this process",
        )),
        query => Ok(query),
    }
}

/// A name without the digest of its query.
pub fn without_mark(name: &str) -> &str {
    let is_digest = |text: &str| text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once(MARK).filter(|(_, digest)| is_digest(digest)).map_or(name, |(url, _)| url)
}

/// Never waits for long: after a fork, the thread that held the lock may be gone.
fn with_queries<T>(work: impl FnOnce(&mut Queries) -> T) -> Option<T> {
    QUERIES.try_lock_for(Duration::from_secs(5)).map(|mut queries| work(&mut queries))
}

/// Whether one of a query's parameters may help to choose the object.
fn may_choose(parameter: &str, query: &str) -> bool {
    let is_named = |parameter: &str, name: &str| {
        parameter.split('=').next().is_some_and(|it| it.eq_ignore_ascii_case(name))
    };
    let is_in_signature = SIGNING_NAMES.iter().any(|(beside, names)| {
        names.split(' ').any(|name| is_named(parameter, name))
            && beside.iter().all(|name| query.split('&').any(|other| is_named(other, name)))
    });
    let parameter = parameter.to_ascii_lowercase();
    !(parameter.is_empty()
        || is_in_signature
        || SIGNING_PREFIXES.iter().any(|prefix| parameter.starts_with(prefix))
        || AS_ATTACHMENT.contains(&&*parameter))
}

/// Whether `name` is one of those that `numbered` stands for.
fn is_among(name: &str, numbered: &str) -> bool {
    Numbered::parse(numbered).is_some_and(|numbered| numbered.includes(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_parameters_that_may_choose_the_object_change_the_name() {
        for query in [
            "X-Amz-Date=1&X-Amz-Signature=2&x-id=GetObject",
            "Expires=1&Policy=2&Signature=3&Key-Pair-Id=4",
            "sv=1&se=2&sig=3",
            "download=true",
            "",
        ] {
            assert_eq!(hide_query(&format!("https://host/a?{query}")), "https://host/a");
        }
        let name = |query: &str| hide_query(&format!("https://host/get?{query}"));
        assert_eq!(name("id=1&Signature=a"), name("id=1&Signature=b"));
        for start in
            ["id", "download", "st", "policy", "x-id", "sig=0&sp", "signature=0&si", "sign"]
        {
            assert_ne!(name(&format!("{start}=train")), name(&format!("{start}=val")), "{start}");
        }
        assert_eq!(without_mark(&name("id=1")), "https://host/get");
        for source in ["gs://bucket/a-?.tar", "a?b=c", "https://me:word@host/a?b=c"] {
            assert_eq!(hide_query(source), source);
        }
    }

    #[test]
    fn numbered_shards_get_the_newest_query() {
        let query = |name| query_of(&format!("https://host/{name}.tar")).unwrap();
        hide_query("https://host/n-03.tar?sig=1");
        hide_query("https://host/n-{00..11}.tar?sig=2");
        hide_query("https://host/n-04.tar?sig=3");
        let found = ["n-03", "n-04", "n-11", "n-12"].map(query);
        assert_eq!(
            found.each_ref().map(Option::as_deref),
            [Some("sig=2"), Some("sig=3"), Some("sig=2"), None]
        );
    }
}
