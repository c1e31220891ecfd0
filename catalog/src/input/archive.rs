//! The files in zip and tar archives. Nothing is ever unpacked under its own name.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use infeed_storage::{Error, Result};
use zip::{CompressionMethod, ZipArchive};

use super::listing::head;
use crate::blob::{Blob, Place, check_len};
use crate::catalog::Catalog;
use crate::error::{bad_data, check_cancelled, misuse};
use infeed_formats::names::{clean_path, extension, is_clutter, is_image};
use infeed_runtime::quoted;

const LINK: &str = "a link to a file outside the archive; pack the file itself";

fn damaged(path: &Path, cause: impl Display) -> Error {
    let cause = format_args!("the archive is damaged or cut short ({cause}); copy it again");
    bad_data(path.display(), cause)
}

/// An entry's name, unless the entry is clutter.
fn wanted(name: &str) -> Option<String> {
    Some(clean_path(name)).filter(|name| !name.is_empty() && !name.split('/').any(is_clutter))
}

pub fn list_zip(path: &Path, catalog: &mut Catalog) -> Result<Vec<Blob>> {
    let file = File::open(path).map_err(|error| Error::unreadable(path, error))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|e| damaged(path, e))?;
    let (source, mut blobs) = (catalog.blobs.add_source(path), Vec::new());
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

/// A tar file in it, as ImageNet has for each class, counts as a folder.
pub fn list_tar(path: &Path, catalog: &mut Catalog) -> Result<Vec<Blob>> {
    let file = File::open(path).map_err(|error| Error::unreadable(path, error))?;
    let file_len = file.metadata().map_err(|error| Error::unreadable(path, error))?.len();
    let (fail, source) = (|error| damaged(path, error), catalog.blobs.add_source(path));
    let outer = if head(path, false).starts_with(b"\x1f\x8b") {
        let mut archive = tar::Archive::new(MultiGzDecoder::new(BufReader::new(&file)));
        archive.set_ignore_zeros(true);
        list_entries(archive.entries().map_err(fail)?, (path, source), None, catalog)?
    } else {
        let mut archive = tar::Archive::new(&file);
        archive.set_ignore_zeros(true);
        list_entries(
            archive.entries_with_seek().map_err(fail)?,
            (path, source),
            Some(0..file_len),
            catalog,
        )?
    };
    if !outer.iter().any(|blob| extension(&blob.name) == "tar")
        || outer.iter().filter(|it| is_image(&it.name)).count() * 2 >= outer.len()
    {
        return Ok(outer);
    }
    let mut blobs = Vec::new();
    for blob in outer {
        let (shown, folder) =
            (path.join(&*blob.name), &blob.name[..blob.name.len().saturating_sub(4)]);
        let inner = match blob.place {
            _ if extension(&blob.name) != "tar" => {
                blobs.push(blob);
                continue;
            }
            Place::Span(start) => {
                let mut archive =
                    tar::Archive::new(Part { file: &file, start, position: 0, len: blob.len });
                list_entries(
                    archive.entries_with_seek().map_err(fail)?,
                    (&shown, source),
                    Some(start..start + blob.len),
                    catalog,
                )?
            }
            _ => {
                let mut archive = tar::Archive::new(io::Cursor::new(catalog.blobs.read(&blob)?));
                list_entries(archive.entries().map_err(fail)?, (&shown, source), None, catalog)?
            }
        };
        blobs.extend(
            inner.into_iter().map(|it| Blob { name: format!("{folder}/{}", it.name).into(), ..it }),
        );
    }
    Ok(blobs)
}

/// A stretch of a file, as a file of its own.
struct Part<'a> {
    file: &'a File,
    start: u64,
    position: u64,
    len: u64,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.len.saturating_sub(self.position) as usize);
        self.file
            .read_at(&mut buffer[..len], self.start + self.position)
            .inspect(|&len| self.position += len as u64)
    }
}

impl Seek for Part<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(ahead) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position = self.position.saturating_add_signed(ahead);
        Ok(self.position)
    }
}

/// Puts the images of archives such as `n01.tar` and `n02.tar` into folders of those names, if each
/// is a class: its images start with its name, or the names differ in more than a number.
pub fn name_by_archive(blobs: &mut [Blob], catalog: &Catalog) {
    let stem = |blob: &Blob| {
        let path = catalog.blobs.path_of(blob);
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .split('.')
            .next()
            .unwrap_or_default()
            .to_owned()
    };
    let archives: HashMap<_, _> = blobs
        .chunk_by(|a, b| a.source == b.source)
        .map(|all| (all[0].source, stem(&all[0])))
        .collect();
    let words: BTreeSet<_> =
        archives.values().map(|name| name.replace(|c: char| c.is_ascii_digit(), "")).collect();
    let is_named_after =
        |blob: &Blob| blob.name.starts_with(&format!("{}_", archives[&blob.source]));
    let is_flat = archives.len() > 1 && blobs.iter().all(|blob| !blob.name.contains('/'));
    if is_flat && (words.len() == archives.len() || blobs.iter().all(is_named_after)) {
        blobs.iter_mut().for_each(|blob| {
            blob.name = format!("{}/{}", archives[&blob.source], blob.name).into()
        });
    }
}

/// Entries are left in place where the archive is the stretch `plain` of a file, and spooled otherwise.
fn list_entries(
    entries: tar::Entries<impl Read>,
    (path, source): (&Path, u32),
    plain: Option<Range<u64>>,
    catalog: &mut Catalog,
) -> Result<Vec<Blob>> {
    let mut blobs = Vec::<Blob>::new();
    let fail = |error: io::Error| damaged(path, error);
    let mut links = Vec::new();
    for entry in entries {
        check_cancelled()?;
        let mut entry = entry.map_err(fail)?;
        let Some(name) = wanted(&String::from_utf8_lossy(&entry.path_bytes())) else { continue };
        let (kind, len, offset) =
            (entry.header().entry_type(), entry.size(), entry.raw_file_position());
        let mut extensions = entry.pax_extensions().map_err(fail)?.into_iter().flatten().flatten();
        if extensions.any(|it| it.key_bytes().starts_with(b"GNU.sparse.")) {
            return Err(bad_data(
                path.join(&name).display(),
                "it is a sparse file; pack it again without `--sparse`",
            ));
        }
        if let Some(target) = entry.link_name_bytes().filter(|_| !kind.is_file()) {
            let target = clean_path(&String::from_utf8_lossy(&target));
            links.push((name, kind.is_hard_link().then_some(target)));
        } else if !kind.is_file() && !kind.is_gnu_sparse() {
            continue;
        } else if let Some(plain) = plain.as_ref().filter(|_| kind.is_file()) {
            let offset = plain.start + offset;
            if offset.saturating_add(len) > plain.end {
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
            blobs.push(catalog.blobs.spool(source, &name, &bytes)?);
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
    let prefix = format!("{}/", clean_path(folder));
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
    catalog.blobs.narrow(first.source, folder);
    Ok(inside)
}
