//! Locks that keep other processes away from a file or a folder.

use std::fs::File;
use std::ops::Deref;

/// An open file whose lock, if it took one, ends when this is dropped.
///
/// Closing the file is not enough. The lock lasts while a mapping or a child process shares the
/// descriptor, and any thread that starts a program makes such a child for a moment.
pub struct LockFile(pub File);

impl Deref for LockFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
