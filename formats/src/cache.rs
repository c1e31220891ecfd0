//! The folder that holds what can be computed again: indexes, seek points, inflated copies.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, path};

use xxhash_rust::xxh3::xxh3_64_with_seed;

const BLOB_MAGIC: &[u8; 8] = b"infdblb1";
const DEFAULT_INFLATED_LIMIT: u64 = 64 << 30;

/// A cache folder, shared safely between processes. It may be deleted at any time.
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
    /// The cap on inflated copies, or the text that could not be read as one.
    inflated_limit: Result<u64, String>,
    write_failure: Arc<OnceLock<String>>,
}

impl Cache {
    /// The folder that `INFEED_CACHE` names now, or else `infeed` in the user's cache folder.
    pub fn from_env() -> Self {
        let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        Self::at(folder("INFEED_CACHE").unwrap_or_else(|| {
            let home = || Some(env::home_dir()?.join(".cache"));
            folder("XDG_CACHE_HOME").or_else(home).unwrap_or_else(env::temp_dir).join("infeed")
        }))
    }

    /// The cache in `path`, which is created when first written to.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let inflated_limit = match env::var("INFEED_CACHE_LIMIT") {
            Ok(text) if !text.is_empty() => parse_size(&text).ok_or(text),
            _ => Ok(DEFAULT_INFLATED_LIMIT),
        };
        Self {
            root: path::absolute(&path).unwrap_or(path),
            inflated_limit,
            write_failure: Arc::default(),
        }
    }

    /// Caps all inflated copies together at `bytes`, whatever `INFEED_CACHE_LIMIT` says.
    pub fn with_inflated_limit(self, bytes: u64) -> Self {
        Self { inflated_limit: Ok(bytes), ..self }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// What [`store`](Self::store) saved under this kind and key, if it is there and intact.
    pub fn load(&self, kind: &str, key: u64) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.entry(kind, key)).ok()?;
        let (body, trailer) = bytes.split_last_chunk()?;
        if *trailer != blob_trailer(key, body) {
            return None;
        }
        bytes.truncate(body.len());
        Some(bytes)
    }

    /// Saves `bytes` if it can. `kind` names a sub-folder, and should carry its format's version.
    pub fn store(&self, kind: &str, key: u64, bytes: &[u8]) {
        self.write(&self.entry(kind, key), &[bytes, &blob_trailer(key, bytes)]);
    }

    /// Why a write through this value or a clone of it first failed, if one has.
    pub fn write_failure(&self) -> Option<&str> {
        self.write_failure.get().map(String::as_str)
    }

    pub(crate) fn entry(&self, kind: &str, key: u64) -> PathBuf {
        self.root.join(kind).join(format!("{key:016x}"))
    }

    pub(crate) fn inflated_limit(&self) -> Result<u64, &String> {
        self.inflated_limit.as_ref().copied()
    }

    /// Replaces an entry, and says whether that worked.
    pub(crate) fn write(&self, entry: &Path, parts: &[&[u8]]) -> bool {
        write_atomically(entry, parts).inspect_err(|error| self.warn_unwritable(error)).is_ok()
    }

    pub(crate) fn warn_unwritable(&self, error: &io::Error) {
        if self.write_failure.set(error.to_string()).is_ok() {
            let warning = format!(
                "cannot write to the cache in {}: {error}; this costs only speed, which setting \
                 INFEED_CACHE to a writable folder with free space will restore",
                self.root.display()
            );
            if tracing::dispatcher::has_been_set() {
                tracing::warn!("{warning}");
            } else {
                eprintln!("infeed: warning: {warning}");
            }
        }
    }
}

fn blob_trailer(key: u64, bytes: &[u8]) -> [u8; 16] {
    let mut trailer = [0; 16];
    trailer[..8].copy_from_slice(&xxh3_64_with_seed(bytes, key).to_le_bytes());
    trailer[8..].copy_from_slice(BLOB_MAGIC);
    trailer
}

/// Writes a file that appears whole or not at all. There is no sync: readers verify checksums.
fn write_atomically(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    replace(path, |file| parts.iter().try_for_each(|part| file.write_all(part)))
}

/// Lets `fill` write a new file, then renames it to `path`.
pub(crate) fn replace<T>(
    path: &Path,
    fill: impl FnOnce(&mut fs::File) -> io::Result<T>,
) -> io::Result<T> {
    let mut file = draft_of(path)?;
    let result = fill(file.as_file_mut())?;
    file.persist(path)?;
    Ok(result)
}

/// A new file in the folder of `path`, which is removed unless it is persisted.
pub(crate) fn draft_of(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // The umask decides who may read, as it does for any other file.
    create_in(folder, || {
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
    })
}

/// Makes `folder` and calls `create`, again if the folder is deleted in between.
pub(crate) fn create_in<T>(folder: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let attempt = || fs::create_dir_all(folder).and_then(|()| create());
    (0..8).fold(attempt(), |outcome, _| match outcome.as_ref().map_err(io::Error::kind) {
        // Making a folder reports that it exists if it did so only for a moment.
        Err(io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists) => attempt(),
        _ => outcome,
    })
}

/// Where the file that belongs to `shard` and ends in `suffix` is exported to. A hidden folder
/// keeps it out of other readers' patterns, such as `train-*`.
pub(crate) fn beside(shard: &Path, suffix: &str) -> PathBuf {
    let mut name = shard.file_name().unwrap_or_default().to_owned();
    name.push(suffix);
    shard.with_file_name(".infeed").join(name)
}

/// Reads `1000`, `1.5GB`, `64 GiB` or `512M`, which is binary, as in Docker.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, suffix) = unit.split_at(usize::from(unit.starts_with(['k', 'm', 'g', 't'])));
    let base: f64 = match suffix {
        "b" => 1000.0,
        "" | "i" | "ib" => 1024.0,
        _ => return None,
    };
    let power = ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix)?;
    let number: f64 = number.trim().parse().ok().filter(|&number| number >= 0.0)?;
    Some((number * base.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!(parse_size("1000"), Some(1000));
        assert_eq!(parse_size("1.5GB"), Some(1_500_000_000));
        assert_eq!(parse_size(" 64 GiB"), Some(64 << 30));
        assert_eq!(parse_size("512M"), Some(512 << 20));
        for bad in ["", "GiB", "-1", "3 apples", "1,000"] {
            assert_eq!(parse_size(bad), None, "{bad}");
        }
    }
}
