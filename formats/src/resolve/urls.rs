//! From a URL to the shards that it names, by the rules that hold for local paths.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use infeed_storage::{
    Entry, Error, Numbered, Result, Service, Storage, Url, check_for_credentials, hide_query,
};

use super::{refuse, select_shards, some_names};
use crate::tfds::{self, Tfds};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const MOST_NUMBERED: u64 = 1_000_000;

pub fn resolve(source: &str, storage: &Storage) -> Result<Vec<PathBuf>> {
    let source = &*hide_query(source);
    check_for_credentials(source).map_err(|cause| refuse("the list of sources", cause))?;
    let url = Url::parse(source).map_err(|cause| refuse(source, cause))?;
    if let Some(numbered) = expand_numbers(source).map_err(|cause| refuse(source, cause))? {
        return Ok(numbered);
    }
    let is_folder = url.key.is_empty() || url.key.ends_with('/');
    if url.service == Service::Http {
        if is_folder || url.key.contains('*') {
            let cause = "a web server cannot be listed; name each shard, or number them as in \
                         train-{00000..00127}.tfrec";
            return Err(refuse(source, cause));
        }
        return Ok(vec![source.into()]);
    }
    let bucket = Listings { source, storage };
    let is_pattern = url.key.contains(WILDCARDS);
    // Asking for a pattern as an object could be refused for the wrong reason.
    let may_be_object = !is_folder && !url.key.contains(['*', '?']);
    let listed = || if is_pattern { bucket.matching() } else { bucket.in_folder(url) };
    match may_be_object.then(|| storage.len_of(source.as_ref())) {
        Some(Ok(Some(_))) => Ok(vec![source.into()]),
        None | Some(Ok(None)) => listed(),
        // A policy for `data/*` refuses to say whether there is an object `data`.
        Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
            listed().map_err(|_| bucket.failed(error))
        }
        Some(Err(error)) => Err(bucket.failed(error)),
    }
}

/// Expands `{000..127}`, if the source has such a range.
pub fn expand_numbers(source: &str) -> Result<Option<Vec<PathBuf>>, String> {
    let Some(numbered) = Numbered::parse(source) else { return Ok(None) };
    let (first, last) = (*numbered.numbers.start(), *numbered.numbers.end());
    if last.checked_sub(first).is_none_or(|span| span >= MOST_NUMBERED) {
        return Err(format!("the numbers must rise, by less than {MOST_NUMBERED}"));
    }
    Ok(Some(numbered.names().map(Into::into).collect()))
}

struct Listings<'a> {
    source: &'a str,
    storage: &'a Storage,
}

impl Listings<'_> {
    fn matching(&self) -> Result<Vec<PathBuf>> {
        let literal = &self.source[..self.source.find(WILDCARDS).unwrap_or(self.source.len())];
        let (folder, start) = literal.rsplit_once('/').expect("a key follows a slash");
        let text = &self.source[folder.len() + 1..];
        let pattern = Pattern::new(text).map_err(|error| {
            refuse(self.source, format_args!("not a valid pattern: {}", error.msg))
        })?;
        let options = MatchOptions {
            require_literal_separator: true,
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        };
        let listed = self.storage.list_objects(folder, start, text.contains('/') || text == "**");
        let mut entries = listed.map_err(|error| self.failed(error))?;
        entries.retain(|entry| pattern.matches_with(&entry.name, options));
        if entries.is_empty() {
            return Err(self.nothing("no object matches this pattern", folder));
        }
        self.select(folder, &entries)
    }

    fn in_folder(&self, url: Url) -> Result<Vec<PathBuf>> {
        let folder = self.source.trim_end_matches('/');
        let mut entries = self.list(folder)?;
        let shards = match url.key.rsplit_once(':') {
            Some((_, split)) if entries.is_empty() => {
                let folder =
                    self.source[..self.source.len() - split.len() - 1].trim_end_matches('/');
                self.tfds(folder, &self.list(folder)?)?.map(|tfds| tfds.shards(Some(split)))
            }
            _ => self.tfds(folder, &entries)?.map(|tfds| tfds.shards(None)),
        };
        if let Some(shards) = shards {
            return shards.map_err(|cause| refuse(self.source, cause));
        }
        entries.retain(|entry| !entry.name.starts_with('.'));
        if entries.is_empty() && !url.key.is_empty() {
            let (parent, _) = folder.rsplit_once('/').expect("a key follows a slash");
            return Err(self.nothing("no such object or folder", parent));
        }
        self.select(folder, &entries)
    }

    fn tfds(&self, folder: &str, entries: &[Entry]) -> Result<Option<Tfds>> {
        let names = || entries.iter().map(|entry| entry.name.clone());
        if !names().any(|name| name == tfds::INFO) {
            let Some(version) = tfds::latest_version(names()) else { return Ok(None) };
            let folder = format!("{folder}/{version}");
            return self.tfds(&folder, &self.list(&folder)?);
        }
        let folder = Path::new(folder);
        let info =
            self.storage.read(&folder.join(tfds::INFO)).map_err(|error| self.failed(error))?;
        let present: HashSet<_> = names().map(|name| folder.join(name)).collect();
        Ok(Tfds::parse(folder, &info, |path| present.contains(path)))
    }

    fn select(&self, folder: &str, entries: &[Entry]) -> Result<Vec<PathBuf>> {
        let path = |entry: &Entry| PathBuf::from(format!("{folder}/{}", entry.name));
        let mut folders: HashSet<_> =
            entries.iter().filter(|it| it.len.is_none()).map(path).collect();
        // Consoles make an empty object for each folder, which a deep listing shows as a file.
        folders.extend(entries.iter().filter_map(|entry| path(entry).parent().map(Path::to_owned)));
        self.storage.remember(folder, entries);
        let exists = |path: &Path| self.storage.len_of(path).is_ok_and(|len| len.is_some());
        select_shards(
            self.source,
            entries.iter().map(path).collect(),
            |it| folders.contains(it),
            exists,
        )
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.storage.list(folder.as_ref()).map_err(|error| self.failed(error))
    }

    fn nothing(&self, cause: &str, folder: &str) -> Error {
        let names =
            self.list(folder).unwrap_or_default().into_iter().map(|it| PathBuf::from(it.name));
        let names: Vec<_> = names.filter(|name| !super::is_hidden(name.as_os_str())).collect();
        let names = if names.is_empty() { "nothing".into() } else { some_names(&names) };
        refuse(self.source, format_args!("{cause}; {folder} holds {names}"))
    }

    fn failed(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::NotFound => refuse(self.source, error),
            _ => Error::unreadable(self.source.as_ref(), error),
        }
    }
}
