//! The files under a folder.

use std::fs;
use std::path::{Path, PathBuf};

use infeed_formats::names::is_clutter;
use infeed_runtime::map_in_parallel;
use infeed_storage::{Error, Result, is_url};

use super::Reading;
use crate::blob::{Blob, Place, stamp_of};
use crate::catalog::Catalog;
use crate::error::{check_cancelled, misuse};

/// Every file under `root`, sorted by name. Links are followed.
pub fn walk(root: &Path, reading: &Reading, catalog: &mut Catalog) -> Result<Vec<Blob>> {
    let source = catalog.blobs.add_source(root);
    if is_url(root) {
        return list_bucket(root, source, catalog);
    }
    let real_root = root.canonicalize().map_err(|error| Error::unreadable(root, error))?;
    let output = reading.output.and_then(|output| output.canonicalize().ok());
    if Some(&real_root) == output.as_ref() {
        let cause = "the input is the output folder; write to another folder";
        return Err(misuse(format_args!("{}: {cause}", root.display())));
    }
    let mut walk = Walk { root, output, trail: vec![real_root], files: Vec::new(), catalog };
    walk.visit(Path::new(""))?;
    let mut files = walk.files;
    files.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));

    let runs: Vec<_> = files.chunks(512).collect();
    let described = map_in_parallel(&runs, reading.threads, |run| {
        // Reading one that cannot be described will say what is wrong.
        let describe =
            |file| fs::metadata(root.join(file)).map_or((0, 0), |it| (it.len(), stamp_of(&it)));
        check_cancelled().map(|()| run.iter().map(describe).collect::<Vec<_>>())
    })?;
    let blobs = files.into_iter().zip(described.into_iter().flatten());
    let blobs = blobs.map(|(file, (len, stamp))| {
        let (source, place) = match file.to_str() {
            Some(_) => (source, Place::Under),
            None => (catalog.blobs.add_source(&root.join(&file)), Place::Whole),
        };
        Blob { name: file.to_string_lossy().into(), len, stamp, source, place }
    });
    Ok(blobs.collect())
}

fn list_bucket(root: &Path, source: u32, catalog: &Catalog) -> Result<Vec<Blob>> {
    let url = root.to_string_lossy();
    let listed = catalog.blobs.storage.list_objects(url.trim_end_matches('/'), "", true);
    let mut entries = listed.map_err(|error| Error::unreadable(root, error))?;
    entries.retain(|entry| !entry.name.split('/').any(is_clutter));
    entries.sort();
    let blob = |entry: infeed_storage::Entry| {
        // Consoles make an empty object for each folder.
        let len = entry.len.filter(|&len| len > 0)?;
        Some(Blob {
            name: entry.name.into(),
            len,
            stamp: entry.version.unwrap_or(0),
            source,
            place: Place::Under,
        })
    };
    Ok(entries.into_iter().filter_map(blob).collect())
}

struct Walk<'a> {
    root: &'a Path,
    output: Option<PathBuf>,
    /// The real paths of the folders that lead here, to which no link may lead back.
    trail: Vec<PathBuf>,
    files: Vec<PathBuf>,
    catalog: &'a mut Catalog,
}

impl Walk<'_> {
    fn visit(&mut self, folder: &Path) -> Result<()> {
        check_cancelled()?;
        let path = self.root.join(folder);
        let fail = |error| Error::unreadable(&path, error);
        self.catalog.depends_on(&path);
        self.catalog.folders.push(folder.to_string_lossy().into());
        for entry in fs::read_dir(&path).map_err(fail)? {
            let entry = entry.map_err(fail)?;
            if is_clutter(&entry.file_name().to_string_lossy()) {
                continue;
            }
            let mut kind = entry.file_type().map_err(fail)?;
            if kind.is_symlink() {
                kind = fs::metadata(entry.path()).map_or(kind, |target| target.file_type());
            }
            if kind.is_file() || kind.is_symlink() {
                self.files.push(folder.join(entry.file_name()));
            } else if kind.is_dir() {
                let real = entry.path().canonicalize().map_err(fail)?;
                if !self.trail.contains(&real) && Some(&real) != self.output.as_ref() {
                    self.trail.push(real);
                    self.visit(&folder.join(entry.file_name()))?;
                    self.trail.pop();
                }
            }
        }
        Ok(())
    }
}
