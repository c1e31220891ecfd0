//! Writing files that appear whole or not at all, in folders that may be deleted meanwhile.

use std::fs::{self, Permissions};
use std::io::{
    self,
    ErrorKind::{AlreadyExists, NotFound},
};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use infeed_runtime::Backoff;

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
fn create_in<T>(folder: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    // Making a folder reports that it exists if it did so only for a moment.
    let was_deleted = |error: &io::Error| matches!(error.kind(), NotFound | AlreadyExists);
    Backoff::retry(was_deleted, || {
        // Deleting a whole cache takes only a moment, so most tries need no pause.
        let attempt = || fs::create_dir_all(folder).and_then(|()| create());
        attempt().or_else(|_| attempt())
    })
}

/// Where the file that belongs to `shard` and ends in `suffix` is exported to. A hidden folder
/// keeps it out of other readers' patterns, such as `train-*`.
pub(crate) fn beside(shard: &Path, suffix: &str) -> PathBuf {
    let mut name = shard.file_name().unwrap_or_default().to_owned();
    name.push(suffix);
    shard.with_file_name(".infeed").join(name)
}

/// Opens a file to read and write, and makes it and its folder if need be.
pub(crate) fn open_or_create(path: &Path) -> io::Result<fs::File> {
    let open =
        || fs::File::options().read(true).write(true).create(true).truncate(false).open(path);
    open().or_else(|_| create_in(path.parent().unwrap_or(path), open))
}
