//! The files and folders that a listing was made from, which tell when it is out of date.

use std::ffi::OsString;
use std::fs;
use std::path::{self, Path};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::blob::stamp_of;

/// A file or a folder, with its time of change and its size.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dependency(OsString, Option<u64>);

impl Dependency {
    pub fn of(path: &Path) -> Self {
        Self(path::absolute(path).unwrap_or_default().into(), stamp_at(path))
    }

    pub fn has_changed(&self) -> bool {
        stamp_at(self.0.as_ref()) != self.1
    }

    /// Whether a further change would show. Some file systems keep times only to two seconds.
    pub fn is_settled(&self) -> bool {
        let modified = fs::metadata(&self.0).and_then(|it| it.modified()).ok();
        modified.and_then(|it| it.elapsed().ok()).is_some_and(|age| age > Duration::from_secs(2))
    }
}

fn stamp_at(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|metadata| stamp_of(&metadata) ^ metadata.len().reverse_bits())
}
