//! From the paths of shards to their sources.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_runtime::map_in_parallel;
use infeed_storage::{Result, Storage, StoredFile, WAITING_THREADS, is_url};

use crate::{Format, OpenOptions, RecordSource, indexed, names, parquet};

/// Finds or builds each shard's index. A file that is not in the format given with it is refused,
/// and a repeated one is opened once.
pub fn open_shards<'a>(
    shards: impl Iterator<Item = (&'a PathBuf, Option<Format>)>,
    storage: &Storage,
    options: &OpenOptions,
) -> Result<Vec<Arc<dyn RecordSource>>> {
    let (mut distinct, mut known) = (Vec::new(), HashMap::new());
    let position = |shard| {
        *known.entry(shard).or_insert_with(|| {
            distinct.push(shard);
            distinct.len() - 1
        })
    };
    let positions: Vec<_> = shards.map(position).collect();
    let is_remote = distinct.iter().any(|(path, _)| is_url(path));
    let threads = options.threads.max(if is_remote { WAITING_THREADS } else { 1 });
    let options = OpenOptions { threads, ..options.clone() };
    let files = map_in_parallel(&distinct, threads, |&(path, format)| {
        let file = StoredFile::open(path, storage)?;
        let format = format.or_else(|| looks_like_parquet(&file).then_some(Format::Parquet));
        Ok((file, format))
    })?;

    let is_parquet = |shard: &(StoredFile, Option<Format>)| shard.1 == Some(Format::Parquet);
    let tables: Vec<_> = files.iter().filter(|it| is_parquet(it)).map(|it| it.0.clone()).collect();
    let (others, formats): (Vec<_>, Vec<_>) =
        files.iter().filter(|it| !is_parquet(it)).cloned().unzip();
    let mut opened =
        [indexed::open(&others, &formats, &options)?, parquet::open(&tables, &options)?]
            .map(Vec::into_iter);
    let sources: Vec<_> =
        files.iter().flat_map(|it| opened[usize::from(is_parquet(it))].next()).collect();
    Ok(positions.into_iter().map(|at| Arc::clone(&sources[at])).collect())
}

/// The format that a file's name or its first bytes show.
pub fn format_of(path: &Path) -> Result<Format> {
    let file = StoredFile::open(path, &Storage::default())?;
    if looks_like_parquet(&file) { Ok(Format::Parquet) } else { indexed::format_of(&file) }
}

/// As far as can be told without a request.
fn looks_like_parquet(file: &StoredFile) -> bool {
    ["parquet", "parq", "pq"].contains(&&*names::extension(&file.path().to_string_lossy()))
        || !file.is_remote() && starts_as_parquet(file).unwrap_or(false)
}

pub(crate) fn starts_as_parquet(file: &StoredFile) -> io::Result<bool> {
    let mut head = [0; 4];
    file.object().stream(0)?.read_at(&mut head, 0)?;
    Ok(&head == b"PAR1")
}
