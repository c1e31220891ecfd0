//! What can be asked of one object, or of a folder of them.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::list::PaginatedListOptions;
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStoreExt};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::client::{Client, Transfer};
use super::object::RemoteObject;
use super::retry::Failure;
use super::store::Store;
use super::web::{Afresh, ExactUrl};
use crate::storage::Version;
use crate::url::query::{query_of, without_mark};
use crate::{Entry, Object, Pending, Service, Stream, Url};

const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 4;

const SIGNED: &str = "the URL's signature has expired or does not allow this; sign it again, for as \
    long as the run lasts";

impl Version {
    fn of(meta: &ObjectMeta) -> Self {
        let tag = match &meta.e_tag {
            Some(tag) if tag.ends_with('"') => tag.clone(),
            // Some stores quote a tag in a header and not in a listing.
            Some(tag) => format!("\"{tag}\""),
            None => meta.last_modified.to_string(),
        };
        Self { len: meta.size, tag: xxh3_64_with_seed(tag.as_bytes(), meta.size) }
    }
}

/// An object or a folder, which need not exist.
#[derive(Clone)]
pub struct Address {
    client: Arc<Client>,
    key: Key,
    /// For a web URL that `key` cannot spell.
    url: Option<Arc<str>>,
    /// The name under which its query is kept, if it has one.
    query_name: Option<Arc<str>>,
    /// Whether it is one of our side files. Where those are absent, a refusal is the usual answer.
    is_side_file: bool,
}

/// Starts a retried request. The block may use `$store`, `$address` and any variable by reference.
macro_rules! request {
    ($object:expr, |$store:ident, $address:ident| $attempt:block) => {{
        let $address = $object.clone();
        $object
            .client
            .start(move |$store| async move { $address.run(&$store, || async { $attempt }).await })
    }};
}

impl Address {
    /// The address of `name`, which `url` is the parts of.
    pub fn new(client: Arc<Client>, name: &str, url: Url) -> io::Result<Self> {
        let is_web = url.service == Service::Http;
        let key =
            if is_web { Key::from_url_path(without_mark(url.key)) } else { Key::parse(url.key) };
        let has_query = is_web && query_of(name)?.is_some();
        // A signature covers the path as it is written, and a key has no escaped slash.
        let is_exact = has_query || (is_web && url.key.to_ascii_lowercase().contains("%2f"));
        Ok(Self {
            client,
            key: key.map_err(|_| malformed())?,
            url: is_exact.then(|| without_mark(name).into()),
            query_name: has_query.then(|| name.into()),
            is_side_file: false,
        })
    }

    /// The object that a listing of this folder calls `name`.
    pub fn child(&self, name: &str) -> io::Result<Self> {
        let key = Key::parse(format!("{}/{name}", self.key)).map_err(|_| malformed())?;
        Ok(Self { key, ..self.clone() })
    }

    /// The object in the hidden folder beside this one, with `suffix` added to its name.
    pub fn beside(&self, suffix: &str) -> Self {
        let beside = |path: &str| crate::cache::beside(Path::new(path), suffix);
        let key = Key::parse(beside(self.key.as_ref()).to_string_lossy());
        Self {
            key: key.expect("a key stays valid with a suffix"),
            url: self.url.as_deref().map(|url| beside(url).to_string_lossy().into()),
            is_side_file: true,
            ..self.clone()
        }
    }

    async fn run<T, F>(&self, store: &Store, attempt: impl Fn() -> F) -> io::Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        if !self.is_side_file && self.query_name.is_none() {
            return store.run(attempt).await;
        }
        store.retry.run(attempt).await.map_err(|error| match error.kind() {
            kind @ io::ErrorKind::PermissionDenied if self.query_name.is_some() => {
                io::Error::new(kind, format!("{error}; {SIGNED}"))
            }
            // Otherwise the URL in the message would look as if it had lost its signature.
            kind if self.query_name.is_some() => {
                io::Error::new(kind, format!("{error} (the URL's query is sent, but never shown)"))
            }
            _ => error,
        })
    }

    async fn get(&self, store: &Store, mut options: GetOptions) -> Result<GetResult, Failure> {
        if let Some(url) = &self.url {
            // Looked up each time, so that a URL which is signed again serves those who read it now.
            let query = self.query_name.as_deref().map_or(Ok(None), query_of);
            options.extensions.insert(ExactUrl(match query.map_err(Failure::Final)? {
                Some(query) => format!("{url}?{query}"),
                None => url.to_string(),
            }));
        }
        Ok(store.objects().get_opts(&self.key, options).await?)
    }

    pub fn version(&self) -> io::Result<Version> {
        // A redirect may lead to a newer version by now.
        let afresh = || {
            let mut options = GetOptions::new();
            options.extensions.insert(Afresh);
            options
        };
        let ask = |options: GetOptions| {
            request!(self, |store, address| {
                Ok(Version::of(&address.get(&store, options.clone()).await?.meta))
            })
        };
        // A signature is for one method, also where a redirect leads to it. And only the answer to
        // a GET says that a token has expired.
        if self.query_name.is_none() {
            let address = self.clone();
            let head = self.client.start(move |store| async move {
                store.retry.run(|| address.get(&store, afresh().with_head(true))).await
            });
            use io::ErrorKind::{PermissionDenied, Unsupported};
            match head.wait() {
                Err(error) if [PermissionDenied, Unsupported].contains(&error.kind()) => {}
                answer => return answer.map(|answer| Version::of(&answer.meta)),
            }
        }
        match ask(afresh().with_range(Some(0..1))).wait() {
            // An empty object has no first byte.
            Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => {
                ask(afresh()).wait()
            }
            version => version,
        }
    }

    /// One version of it, whose reads fail once there is another.
    pub fn open(&self, version: Version) -> Arc<dyn Object> {
        Arc::new(RemoteObject::new(self.clone(), version))
    }

    /// The same, from front to back.
    pub fn download(&self, version: Version) -> Box<dyn Stream> {
        RemoteObject::new(self.clone(), version).download(1)
    }

    /// Reads pieces that follow each other from `start`, in one request, unless the object changed.
    pub fn read_pieces(
        &self,
        version: Version,
        start: u64,
        lens: Vec<usize>,
    ) -> Transfer<Vec<Vec<u8>>> {
        let end = start + lens.iter().sum::<usize>() as u64;
        request!(self, |store, address| {
            if start == end {
                return Ok(vec![Vec::new(); lens.len()]);
            }
            let options = GetOptions::new().with_range(Some(start..end));
            let answer = address.get(&store, options).await?;
            if Version::of(&answer.meta) != version {
                return Err(Failure::Changed);
            }
            let (mut body, mut chunk) = (answer.into_stream(), Bytes::new());
            let mut pieces = Vec::with_capacity(lens.len());
            for &len in &lens {
                let mut piece = crate::memory::room_for(len).map_err(Failure::Final)?;
                while piece.len() < len {
                    if chunk.is_empty() {
                        chunk = body.try_next().await?.ok_or(Failure::Short)?;
                    }
                    piece.extend_from_slice(&chunk.split_to(chunk.len().min(len - piece.len())));
                }
                pieces.push(piece);
            }
            // A connection is reused only once its body is seen to end.
            let _ = body.try_next().await;
            Ok(pieces)
        })
    }

    /// Reads the whole object, or as much of a range as it has.
    pub fn read(&self, range: Option<Range<u64>>) -> Pending<Vec<u8>> {
        let transfer = request!(self, |store, address| {
            let options = GetOptions::new().with_range(range.clone());
            let answer = address.get(&store, options).await?;
            let len = answer.range.end - answer.range.start;
            // Not `bytes()`, which would trust the stated length with an allocation.
            let chunks: Vec<Bytes> = answer.into_stream().try_collect().await?;
            let bytes = chunks.concat();
            if bytes.len() as u64 == len { Ok(bytes) } else { Err(Failure::Short) }
        });
        Box::new(|| transfer.wait())
    }

    /// What this folder holds whose name begins with `start`, in sub-folders too if `is_deep`.
    pub fn list(&self, start: &str, is_deep: bool) -> io::Result<Vec<Entry>> {
        let folder =
            if self.key.as_ref().is_empty() { String::new() } else { format!("{}/", self.key) };
        let prefix = format!("{folder}{start}");
        let address = self.clone();
        let pages = self.client.start(move |store| async move {
            let (mut entries, mut page_token) = (Vec::new(), None);
            loop {
                let delimiter = (!is_deep).then(|| "/".into());
                let options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
                let prefix = Some(&*prefix).filter(|prefix| !prefix.is_empty());
                let list =
                    || async { Ok(store.bucket()?.list_paginated(prefix, options.clone()).await?) };
                let page = store.run(list).await?;
                let name = |key: &Key| Some(key.as_ref().strip_prefix(&folder)?.to_owned());
                entries.extend(page.result.objects.iter().filter_map(|it| {
                    // A listing's times are finer than a header's, so they give no version.
                    let version = it.e_tag.is_some().then(|| Version::of(it).tag);
                    Some(Entry { name: name(&it.location)?, len: Some(it.size), version })
                }));
                let folders = page.result.common_prefixes.iter().filter_map(name);
                entries.extend(folders.map(|name| Entry { name, len: None, version: None }));
                page_token = page.page_token.filter(|token| !token.is_empty());
                if page_token.is_none() {
                    address.check_versions(&store, &mut entries).await;
                    return Ok(entries);
                }
            }
        });
        pages.wait()
    }

    /// Drops a listing's versions unless the store is seen to give the same in its headers. If it
    /// did not, each read would report a changed object.
    async fn check_versions(&self, store: &Store, entries: &mut [Entry]) {
        let sample = entries.iter().find(|it| it.version.is_some() && it.len > Some(0));
        let Some(sample) = sample.filter(|_| !store.lists_true_versions.load(Relaxed)) else {
            return;
        };
        let head = || async {
            let object = self.child(&sample.name).map_err(Failure::Final)?;
            object.get(store, GetOptions::new().with_head(true)).await
        };
        match store.retry.run(head).await {
            Ok(answer) if Some(Version::of(&answer.meta).tag) == sample.version => {
                store.lists_true_versions.store(true, Relaxed);
            }
            _ => entries.iter_mut().for_each(|entry| entry.version = None),
        }
    }

    /// Creates or replaces the object, which appears whole or not at all.
    pub fn write(&self, bytes: Vec<u8>) -> io::Result<()> {
        let (key, bytes) = (self.key.clone(), Bytes::from(bytes));
        let put = self.client.start(move |store| async move {
            let put = || async {
                store.bucket()?;
                Ok(store.objects().put(&key, bytes.clone().into()).await?)
            };
            store.run(put).await
        });
        put.wait().map(drop)
    }

    /// Like [`write`](Self::write), from a file of any size.
    pub fn upload(&self, file: &File) -> io::Result<()> {
        let len = file.metadata()?.len();
        let part_bytes = PART_BYTES.max(len.div_ceil(MOST_PARTS));
        let read = |start: u64| {
            let mut bytes = vec![0; part_bytes.min(len - start) as usize];
            file.read_exact_at(&mut bytes, start).map(|()| bytes)
        };
        if len <= part_bytes {
            return self.write(read(0)?);
        }
        let key = self.key.clone();
        let begin = self.client.start(move |store| async move {
            store.run(|| async { Ok(store.bucket()?.create_multipart(&key).await?) }).await
        });
        let id = begin.wait()?;
        let parts = self.upload_parts(&id, (0..len).step_by(part_bytes as usize).map(read));
        let completed = parts.and_then(|parts| self.complete(id.clone(), parts, len));
        if completed.is_err() {
            // Parts that are left behind are billed, so this outlasts an interrupt.
            let key = self.key.clone();
            let abort = self.client.start(move |store| async move {
                store.run(|| async { Ok(store.bucket()?.abort_multipart(&key, &id).await?) }).await
            });
            abort.wait_at_most(Duration::from_secs(2));
        }
        completed
    }

    fn complete(&self, id: String, parts: Vec<PartId>, len: u64) -> io::Result<()> {
        let key = self.key.clone();
        let end = self.client.start(move |store| async move {
            let complete = || async {
                Ok(store.bucket()?.complete_multipart(&key, &id, parts.clone()).await?)
            };
            store.run(complete).await.map(drop)
        });
        match end.wait() {
            // The upload is unknown if an earlier try completed it and its answer was lost.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.version().ok().filter(|version| version.len == len).map(drop).ok_or(error)
            }
            outcome => outcome,
        }
    }

    fn upload_parts(
        &self,
        id: &str,
        parts: impl Iterator<Item = io::Result<Vec<u8>>>,
    ) -> io::Result<Vec<PartId>> {
        let (mut in_flight, mut done) = (VecDeque::new(), Vec::new());
        for (index, bytes) in parts.enumerate() {
            let (key, id, bytes) = (self.key.clone(), id.to_owned(), Bytes::from(bytes?));
            in_flight.push_back(self.client.start(move |store| async move {
                let put = || async {
                    Ok(store.bucket()?.put_part(&key, &id, index, bytes.clone().into()).await?)
                };
                store.run(put).await
            }));
            if in_flight.len() == PARTS_IN_FLIGHT {
                done.extend(in_flight.pop_front().map(Transfer::wait).transpose()?);
            }
        }
        done.into_iter().map(Ok).chain(in_flight.into_iter().map(Transfer::wait)).collect()
    }

    pub fn remove(&self) -> io::Result<()> {
        request!(self, |store, address| { Ok(store.objects().delete(&address.key).await?) }).wait()
    }
}

fn malformed() -> io::Error {
    io::Error::other("the name has an empty part, `.`, `..` or a control character; check the URL")
}
