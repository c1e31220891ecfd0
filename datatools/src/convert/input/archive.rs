//! The files in zip and tar archives. Nothing is ever unpacked under its own name.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use infeed_engine::{Error, Result};
use zip::{CompressionMethod, ZipArchive};

use super::listing::head;
use crate::control::Control;
use crate::convert::blob::{Blob, Place, check_len};
use crate::convert::catalog::Catalog;
use crate::convert::names::{is_clutter, is_image, tidy};
use crate::text::quoted;
use crate::{bad_data, misuse, unreadable};

const LINK: &str = "a link to a file outside the archive; pack the file itself";

fn damaged(path: &Path, cause: impl Display) -> Error {
    let cause = format_args!("the archive is damaged or cut short ({cause}); copy it again");
    bad_data(path.display(), cause)
}

/// An entry's name, unless the entry is clutter.
fn wanted(name: &str) -> Option<String> {
    Some(tidy(name)).filter(|name| !name.is_empty() && !name.split('/').any(is_clutter))
}

pub fn list_zip(path: &Path, catalog: &mut Catalog) -> Result<Vec<Blob>> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|e| damaged(path, e))?;
    let (source, mut blobs) = (catalog.storage.add_source(path), Vec::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|error| damaged(path, error))?;
        // macOS writes UTF-8 without saying so.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.into(),
            Err(_) => entry.name().map_err(|error| damaged(path, error))?,
        };
        let Some(name) = wanted(&name).filter(|_| !entry.is_dir()) else { continue };
        let is_deflated = entry.compression() == CompressionMethod::Deflated;
        if entry.encrypted() || !is_deflated && entry.compression() != CompressionMethod::Stored {
            let cause = "encrypted, or compressed by another method than deflate; unpack it first";
            return Err(bad_data(path.join(name).display(), cause));
        }
        if entry.is_symlink() {
            catalog
                .problems
                .extend(is_image(&name).then(|| format!("{}: {LINK}", path.join(name).display())));
            continue;
        }
        let offset = entry.data_start().ok_or_else(|| damaged(path, "an entry has no data"))?;
        let place = Place::Zipped { offset, is_deflated };
        blobs.push(Blob {
            name: name.into(),
            len: entry.size(),
            stamp: entry.crc32().into(),
            source,
            place,
        });
    }
    Ok(blobs)
}

pub fn list_tar(path: &Path, control: &Control, catalog: &mut Catalog) -> Result<Vec<Blob>> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    let file_len = file.metadata().map_err(|error| unreadable(path, error))?.len();
    let fail = |error| damaged(path, error);
    if head(path, false).starts_with(b"\x1f\x8b") {
        let mut archive = tar::Archive::new(MultiGzDecoder::new(BufReader::new(file)));
        archive.set_ignore_zeros(true);
        list_entries(archive.entries().map_err(fail)?, path, None, control, catalog)
    } else {
        let mut archive = tar::Archive::new(file);
        archive.set_ignore_zeros(true);
        list_entries(
            archive.entries_with_seek().map_err(fail)?,
            path,
            Some(file_len),
            control,
            catalog,
        )
    }
}

/// Entries are left in place in a plain file, of `plain_len` bytes, and spooled otherwise.
fn list_entries(
    entries: tar::Entries<impl Read>,
    path: &Path,
    plain_len: Option<u64>,
    control: &Control,
    catalog: &mut Catalog,
) -> Result<Vec<Blob>> {
    let (source, mut blobs) = (catalog.storage.add_source(path), Vec::<Blob>::new());
    let fail = |error: io::Error| damaged(path, error);
    let mut links = Vec::new();
    for entry in entries {
        control.check_stop()?;
        let mut entry = entry.map_err(fail)?;
        let Some(name) = wanted(&String::from_utf8_lossy(&entry.path_bytes())) else { continue };
        let (kind, len, offset) =
            (entry.header().entry_type(), entry.size(), entry.raw_file_position());
        if let Some(target) = entry.link_name_bytes().filter(|_| !kind.is_file()) {
            let target = tidy(&String::from_utf8_lossy(&target));
            links.push((name, kind.is_hard_link().then_some(target)));
        } else if !kind.is_file() && !kind.is_gnu_sparse() {
            continue;
        } else if let Some(plain_len) = plain_len.filter(|_| kind.is_file()) {
            if offset.saturating_add(len) > plain_len {
                return Err(damaged(path, format_args!("it ends within {name}")));
            }
            let stamp = entry.header().mtime().unwrap_or(0);
            blobs.push(Blob { name: name.into(), len, stamp, source, place: Place::Span(offset) });
        } else {
            check_len(len).map_err(|error| bad_data(path.join(&name).display(), error))?;
            let mut bytes = Vec::new();
            if entry.read_to_end(&mut bytes).map_err(fail)? as u64 != len {
                return Err(damaged(path, format_args!("it ends within {name}")));
            }
            blobs.push(catalog.storage.spool(source, &name, &bytes)?);
        }
    }
    if !links.is_empty() {
        let by_name: HashMap<_, _> =
            blobs.iter().map(|blob| (blob.name.clone(), blob.clone())).collect();
        for (name, target) in links {
            match target.and_then(|target| by_name.get(&*target)) {
                Some(blob) => blobs.push(Blob { name: name.into(), ..blob.clone() }),
                None if is_image(&name) => catalog.report(path.join(name).display(), LINK),
                None => {}
            }
        }
    }
    Ok(blobs)
}

/// The files in one folder of an archive, named from there.
pub fn within(
    blobs: Vec<Blob>,
    folder: &str,
    archive: &Path,
    catalog: &mut Catalog,
) -> Result<Vec<Blob>> {
    let prefix = format!("{}/", tidy(folder));
    let inside: Vec<_> = (blobs.iter())
        .filter_map(|blob| {
            Some(Blob { name: blob.name.strip_prefix(&prefix)?.into(), ..blob.clone() })
        })
        .collect();
    let Some(first) = inside.first() else {
        let tops: BTreeSet<_> = blobs.iter().filter_map(|it| it.name.split('/').next()).collect();
        let (archive, tops) = (archive.display(), quoted(tops));
        return Err(misuse(format_args!(
            "{archive}: there is no folder {folder:?}; it holds {tops}"
        )));
    };
    catalog.storage.narrow(first.source, folder);
    Ok(inside)
}
