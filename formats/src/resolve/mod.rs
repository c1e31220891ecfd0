//! From the files, folders, patterns and URLs that a user names to a list of shards.

mod splits;
mod urls;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use infeed_runtime::{map_in_parallel, some_of};
use infeed_storage::{Error, ErrorKind, Result, Storage, WAITING_THREADS, is_url};

pub use self::splits::check_one_split;
use crate::tfds::Tfds;

/// Files with these extensions describe a dataset and hold none of its records.
const NOTE_EXTENSIONS: [&str; 20] = [
    "crc", "csv", "html", "idx", "index", "json", "jsonl", "log", "md", "md5", "partial", "pbtxt",
    "py", "sha256", "tfindex", "toml", "tsv", "txt", "yaml", "yml",
];
const NOTE_NAMES: [&str; 7] =
    ["_SUCCESS", "_common_metadata", "_metadata", "LICENSE", "README", "Thumbs.db", "desktop.ini"];

/// Lists the shards that `sources` name.
///
/// The list keeps its order and repeats. A folder or a pattern stands for its files, sorted
/// bytewise, without hidden files and notes. A path that exists is never read as a pattern.
/// `folder:train` is a split of a TensorFlow Datasets folder.
pub fn resolve(sources: &[String]) -> Result<Vec<PathBuf>> {
    resolve_in(sources, &Storage::default())
}

/// Like [`resolve`], through connections that may be open already.
pub fn resolve_in(sources: &[String], storage: &Storage) -> Result<Vec<PathBuf>> {
    if sources.is_empty() {
        return Err(refuse("the list of sources", "it is empty; name a file, folder or pattern"));
    }
    let threads = if sources.iter().any(is_url) { WAITING_THREADS } else { 1 };
    let resolve = |source: &String| {
        if is_url(source) { urls::resolve(source, storage) } else { resolve_one(source) }
    };
    Ok(map_in_parallel(sources, threads, resolve)?.concat())
}

fn resolve_one(source: &str) -> Result<Vec<PathBuf>> {
    if let Some((tfds, split)) = Tfds::named_by(source) {
        return tfds.shards(split).map_err(|cause| refuse(source, cause));
    }
    let path = Path::new(source);
    let missing = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => return select_local(source, list_folder(path)?),
        Ok(_) => return Ok(vec![path.to_owned()]),
        Err(error) => error,
    };
    if let Cow::Owned(expanded) = expand_home(path) {
        return resolve_one(&expanded.to_string_lossy());
    }
    if let Some(numbered) = urls::expand_numbers(source).map_err(|it| refuse(source, it))? {
        let each = numbered.iter().map(|path| resolve_one(&path.to_string_lossy()));
        return Ok(each.collect::<Result<Vec<_>>>()?.concat());
    }
    if source.contains(['*', '?', '[']) {
        select_local(source, expand(source)?)
    } else if missing.kind() == io::ErrorKind::NotFound {
        Err(refuse(source, format_args!("no such file or folder{}", look_around(path))))
    } else {
        Err(Error::unreadable(path, missing))
    }
}

/// A path that starts with `~/` as a shell would read it, unless it exists as it is.
pub fn expand_home(path: &Path) -> Cow<'_, Path> {
    let home = env::home_dir().filter(|home| home.is_absolute() && !path.exists());
    path.strip_prefix("~").ok().zip(home).map_or(path.into(), |(rest, home)| home.join(rest).into())
}

fn list_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>();
    let mut paths: Vec<PathBuf> = list().map_err(|error| Error::unreadable(folder, error))?;
    paths.retain(|path| !path.file_name().is_some_and(is_hidden));
    Ok(paths)
}

fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    // A folder that exists is literal, even with brackets in its name.
    let whole = Path::new(pattern);
    let folder = whole.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let rest = whole.strip_prefix(folder).unwrap_or(whole);
    let escaped = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(rest);
    let matches = glob::glob(&escaped.to_string_lossy())
        .map_err(|error| refuse(pattern, format_args!("not a valid pattern: {}", error.msg)))?;

    let hidden_parts = |path: &Path| path.iter().filter(|part| is_hidden(part)).count();
    let mut paths = Vec::new();
    for path in matches {
        let path = path.map_err(|error| Error::unreadable(error.path(), error.error()))?;
        if hidden_parts(&path) <= hidden_parts(whole) {
            paths.push(path);
        }
    }
    if paths.is_empty() {
        let cause = format_args!("no file matches this pattern{}", look_around(whole));
        return Err(refuse(pattern, cause));
    }
    Ok(paths)
}

fn select_local(source: &str, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    select_shards(source, paths, Path::is_dir, Path::exists)
}

fn select_shards(
    source: &str,
    mut paths: Vec<PathBuf>,
    is_folder: impl Fn(&Path) -> bool,
    exists: impl Fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    paths.sort_by(|a, b| a.as_os_str().as_bytes().cmp(b.as_os_str().as_bytes()));
    // A dangling link stays in, so that opening it fails and no shard is dropped silently.
    let has_extension = |path: &Path, extension: &str| path.extension() == Some(extension.as_ref());
    let tars: HashSet<_> = paths.iter().filter(|it| has_extension(it, "tar")).cloned().collect();
    // img2dataset repeats each shard's JSON in a table of the same name.
    let is_side_table =
        |path: &Path| has_extension(path, "parquet") && tars.contains(&path.with_extension("tar"));
    let (others, shards): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| is_note(path) || is_side_table(path) || is_folder(path));
    if let Some(first) = shards.first() {
        let has = |name| exists(&first.with_file_name(name));
        if has(".infeed/conversion") && !has("manifest.json") {
            let cause = "infeed convert has not finished here, so shards are missing; run it again";
            return Err(refuse(source, cause));
        }
        return Ok(shards);
    }
    let cause = match others.iter().find(|path| is_folder(path)) {
        Some(folder) => format!(
            "no shards here, and sub-folders are not searched; name one, such as {}",
            folder.display()
        ),
        None if others.is_empty() => "no shards here: the folder is empty".to_owned(),
        None => format!(
            "no shards here, only notes ({}); to read such a file as a shard, name it in full",
            some_names(&others)
        ),
    };
    Err(refuse(source, cause))
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") && name != "." && name != ".."
}

fn is_note(path: &Path) -> bool {
    let among = |name: Option<&OsStr>, known: &[&str]| {
        name.is_some_and(|name| known.iter().any(|known| name.eq_ignore_ascii_case(known)))
    };
    among(path.extension(), &NOTE_EXTENSIONS) || among(path.file_name(), &NOTE_NAMES)
}

/// Says what the nearest existing folder holds, which shows up most slips of the pen.
fn look_around(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_default();
    let Some(folder) = path.ancestors().find(|folder| folder.is_dir()) else {
        return String::new();
    };
    let mut paths = list_folder(folder).unwrap_or_default();
    paths.sort();
    let names = if paths.is_empty() { "nothing".to_owned() } else { some_names(&paths) };
    format!("; {} holds {names}", folder.display())
}

fn some_names(paths: &[PathBuf]) -> String {
    some_of(paths.iter().filter_map(|path| path.file_name()).map(OsStr::to_string_lossy), 4)
}

fn refuse(source: &str, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Path, source, cause)
}
