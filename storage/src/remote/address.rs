//! What can be asked of one object, or of a folder of them.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::list::PaginatedListOptions;
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::client::{Client, Transfer};
use super::retry::Failure;
use super::{Service, Url};
use crate::Entry;

const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 4;

/// What tells one upload of an object from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub len: u64,
    pub tag: u64,
}

impl Version {
    fn of(meta: &ObjectMeta) -> Self {
        let tag = meta.e_tag.clone().unwrap_or_else(|| meta.last_modified.to_string());
        Self { len: meta.size, tag: xxh3_64_with_seed(tag.as_bytes(), meta.size) }
    }
}

/// An object or a folder, which need not exist.
#[derive(Clone)]
pub struct Address {
    client: Arc<Client>,
    key: Key,
}

/// Starts a retried request. The block may use `$store`, `$key` and any variable by reference.
macro_rules! request {
    ($object:expr, |$store:ident, $key:ident| $attempt:block) => {{
        let $key = $object.key.clone();
        $object
            .client
            .start(move |$store| async move { $store.retry.run(|| async { $attempt }).await })
    }};
}

impl Address {
    pub fn new(client: Arc<Client>, url: Url) -> io::Result<Self> {
        let key = match url.service {
            Service::Http => Key::from_url_path(url.key),
            _ => Key::parse(url.key),
        };
        let cause = "the name has an empty part, `.`, `..` or a control character; check the URL";
        Ok(Self { client, key: key.map_err(|_| io::Error::other(cause))? })
    }

    /// The object in the hidden folder beside this one, with `suffix` added to its name.
    pub fn beside(&self, suffix: &str) -> Self {
        let key = crate::cache::beside(self.key.as_ref().as_ref(), suffix);
        let key = Key::parse(key.to_string_lossy()).expect("a key stays valid with a suffix");
        Self { client: Arc::clone(&self.client), key }
    }

    pub fn version(&self) -> io::Result<Version> {
        request!(self, |store, key| { Ok(Version::of(&store.objects.head(&key).await?)) }).wait()
    }

    /// Reads pieces that follow each other from `start`, in one request, unless the object changed.
    pub fn read_pieces(
        &self,
        version: Version,
        start: u64,
        lens: Vec<usize>,
    ) -> Transfer<Vec<Vec<u8>>> {
        let end = start + lens.iter().sum::<usize>() as u64;
        request!(self, |store, key| {
            if start == end {
                return Ok(vec![Vec::new(); lens.len()]);
            }
            let options = GetOptions::new().with_range(Some(start..end));
            let answer = store.objects.get_opts(&key, options).await?;
            if Version::of(&answer.meta) != version {
                return Err(Failure::Changed);
            }
            let (mut body, mut chunk) = (answer.into_stream(), Bytes::new());
            let mut pieces = Vec::with_capacity(lens.len());
            for &len in &lens {
                let mut piece = crate::memory::room_for(len).map_err(Failure::NoMemory)?;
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
    pub fn read(&self, range: Option<Range<u64>>) -> Transfer<Bytes> {
        request!(self, |store, key| {
            let options = GetOptions::new().with_range(range.clone());
            let answer = store.objects.get_opts(&key, options).await?;
            let len = answer.range.end - answer.range.start;
            // Not `bytes()`, which would trust the stated length with an allocation.
            let chunks: Vec<Bytes> = answer.into_stream().try_collect().await?;
            let bytes = Bytes::from(chunks.concat());
            if bytes.len() as u64 == len { Ok(bytes) } else { Err(Failure::Short) }
        })
    }

    /// What this folder holds whose name begins with `start`, in sub-folders too if `is_deep`.
    pub fn list(&self, start: &str, is_deep: bool) -> io::Result<Vec<Entry>> {
        let folder =
            if self.key.as_ref().is_empty() { String::new() } else { format!("{}/", self.key) };
        let prefix = format!("{folder}{start}");
        let pages = self.client.start(move |store| async move {
            let (bucket, mut entries, mut page_token) = (store.bucket()?, Vec::new(), None);
            loop {
                let delimiter = (!is_deep).then(|| "/".into());
                let options = PaginatedListOptions { delimiter, page_token, ..Default::default() };
                let prefix = Some(&*prefix).filter(|prefix| !prefix.is_empty());
                let list = || async { Ok(bucket.list_paginated(prefix, options.clone()).await?) };
                let page = store.retry.run(list).await?;
                let files = page.result.objects.into_iter().map(|it| (it.location, Some(it.size)));
                let folders = page.result.common_prefixes.into_iter().map(|key| (key, None));
                entries.extend(files.chain(folders).filter_map(|(key, len)| {
                    Some(Entry { name: key.as_ref().strip_prefix(&folder)?.to_owned(), len })
                }));
                page_token = page.page_token.filter(|token| !token.is_empty());
                if page_token.is_none() {
                    return Ok(entries);
                }
            }
        });
        pages.wait()
    }

    /// Creates or replaces the object, which appears whole or not at all.
    pub fn write(&self, bytes: Vec<u8>) -> io::Result<()> {
        let (key, bytes) = (self.key.clone(), Bytes::from(bytes));
        let put = self.client.start(move |store| async move {
            store.bucket()?;
            store
                .retry
                .run(|| async { Ok(store.objects.put(&key, bytes.clone().into()).await?) })
                .await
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
            let bucket = store.bucket()?;
            store.retry.run(|| async { Ok(bucket.create_multipart(&key).await?) }).await
        });
        let id = begin.wait()?;
        let parts = self.upload_parts(&id, (0..len).step_by(part_bytes as usize).map(read));
        let completed = parts.and_then(|parts| self.complete(id.clone(), parts, len));
        if completed.is_err() {
            // Parts that are left behind are billed, so this outlasts an interrupt.
            let key = self.key.clone();
            let abort = self.client.start(move |store| async move {
                store.bucket()?.abort_multipart(&key, &id).await.map_err(io::Error::other)
            });
            abort.wait_at_most(Duration::from_secs(2));
        }
        completed
    }

    fn complete(&self, id: String, parts: Vec<PartId>, len: u64) -> io::Result<()> {
        let key = self.key.clone();
        let end = self.client.start(move |store| async move {
            let bucket = store.bucket()?;
            let complete =
                || async { Ok(bucket.complete_multipart(&key, &id, parts.clone()).await?) };
            store.retry.run(complete).await.map(drop)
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
                let bucket = store.bucket()?;
                let put =
                    || async { Ok(bucket.put_part(&key, &id, index, bytes.clone().into()).await?) };
                store.retry.run(put).await
            }));
            if in_flight.len() == PARTS_IN_FLIGHT {
                done.extend(in_flight.pop_front().map(Transfer::wait).transpose()?);
            }
        }
        done.into_iter().map(Ok).chain(in_flight.into_iter().map(Transfer::wait)).collect()
    }

    pub fn remove(&self) -> io::Result<()> {
        request!(self, |store, key| { Ok(store.objects.delete(&key).await?) }).wait()
    }
}
