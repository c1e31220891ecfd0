//! What a path holds.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use infeed_formats::names::{extension, is_image};
use infeed_formats::{Tfds, check_one_split, resolve};
use infeed_storage::{Error, Result, is_url};

use super::walk::walk;
use super::{Reading, Stated, archive};
use crate::blob::Blob;
use crate::catalog::Catalog;
use crate::error::misuse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Images,
    Zip,
    Tar,
    Parquet,
    Records,
    Table,
}

pub struct Listed {
    pub kind: Kind,
    /// The archives, Parquet files or shards.
    pub containers: Vec<PathBuf>,
    /// The files in the folder or the archives.
    pub blobs: Vec<Blob>,
}

/// Whether a file is named as shards of records usually are.
pub fn is_shard_name(name: &str) -> bool {
    [".tfrec", ".array_record", ".arrayrecord"].iter().any(|mark| name.contains(mark))
}

pub fn look_at(
    path: &Path,
    stated: Option<Stated>,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<Listed> {
    let source = path.to_string_lossy();
    let shards = || {
        Ok(Listed {
            kind: Kind::Records,
            containers: resolve(&[source.to_string()])?,
            blobs: Vec::new(),
        })
    };
    if stated == Some(Stated::Examples) || Tfds::named_by(&source).is_some() {
        return shards();
    }
    let (kind, containers) = if let Some((file, inner)) = inside_archive(path) {
        let mut listed = look_at(file, stated, reading, catalog)?;
        listed.blobs = archive::within(listed.blobs, &inner, file, catalog)?;
        return Ok(listed);
    } else if path.is_dir() || is_url(path) && stated == Some(Stated::Files) {
        let blobs = walk(path, reading, catalog)?;
        match containers_among(path, &blobs, stated)? {
            Some((Kind::Records, _)) => return shards(),
            Some(found) => found,
            None => return Ok(Listed { kind: Kind::Images, containers: Vec::new(), blobs }),
        }
    } else if path.exists() {
        (sniff(path)?, vec![path.to_owned()])
    } else {
        return shards();
    };
    let mut blobs = Vec::new();
    for file in &containers {
        catalog.depends_on(file);
        match kind {
            Kind::Zip => blobs.extend(archive::list_zip(file, catalog)?),
            Kind::Tar => blobs.extend(archive::list_tar(file, catalog)?),
            _ => {}
        }
    }
    Ok(Listed { kind, containers, blobs })
}

/// The images for a table that was given as the input: in its folder, or else in the one above.
pub fn images_beside(table: &Path, reading: &Reading, catalog: &mut Catalog) -> Result<Listed> {
    let folder = table.parent().filter(|it| it != &Path::new("")).unwrap_or(Path::new("."));
    let mut blobs = walk(folder, reading, catalog)?;
    if !blobs.iter().any(|blob| is_image(&blob.name)) {
        blobs = walk(&folder.join(".."), reading, catalog)?;
    }
    blobs.retain(|blob| is_image(&blob.name));
    Ok(Listed { kind: Kind::Images, containers: Vec::new(), blobs })
}

/// The contents of a file, which may be inside an archive.
pub fn read_file(path: &Path, reading: &Reading, catalog: &mut Catalog) -> Result<Vec<u8>> {
    let Some((file, inner)) = inside_archive(path) else {
        catalog.depends_on(path);
        return catalog.blobs.storage.read(path).map_err(|error| Error::unreadable(path, error));
    };
    let blobs = look_at(file, None, reading, catalog)?.blobs;
    let blob = blobs.iter().find(|blob| *blob.name == inner);
    catalog.blobs.read(blob.ok_or_else(|| Error::unreadable(path, "not in the archive"))?)
}

/// The files under a path, if it is a folder, here or in an archive.
pub fn files_under(
    path: &Path,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<Option<Vec<Blob>>> {
    let may_be_folder = extension(&path.to_string_lossy()).is_empty();
    if path.is_dir() || may_be_folder && is_url(path) {
        return walk(path, reading, catalog).map(Some);
    }
    let inside = inside_archive(path).filter(|_| may_be_folder);
    inside.map(|_| look_at(path, None, reading, catalog).map(|listed| listed.blobs)).transpose()
}

/// Splits `data.zip/train` into the archive and the path within it.
fn inside_archive(path: &Path) -> Option<(&Path, String)> {
    let file = path.ancestors().skip(1).find(|ancestor| ancestor.is_file())?;
    Some((file, path.strip_prefix(file).ok()?.to_string_lossy().into()))
}

/// The files that hold a folder's dataset, unless it is made of loose ones.
fn containers_among(
    folder: &Path,
    blobs: &[Blob],
    stated: Option<Stated>,
) -> Result<Option<(Kind, Vec<PathBuf>)>> {
    let kind_of = |name: &str| match &*extension(name) {
        "parquet" => Some(Kind::Parquet),
        "zip" => Some(Kind::Zip),
        "tar" | "tgz" => Some(Kind::Tar),
        "gz" if name.ends_with(".tar.gz") => Some(Kind::Tar),
        _ => is_shard_name(name).then_some(Kind::Records),
    };
    let of_kind = |kind| blobs.iter().filter(move |blob| kind_of(&blob.name) == Some(kind));
    let images = blobs.iter().filter(|blob| is_image(&blob.name)).count();
    // Among equals the last wins: img2dataset writes a table beside each tar file.
    let kinds = [Kind::Zip, Kind::Parquet, Kind::Tar, Kind::Records].into_iter();
    let kind = match stated {
        Some(Stated::Parquet) => Some(Kind::Parquet),
        Some(Stated::Files) if images > 0 => None,
        _ => kinds
            .max_by_key(|&kind| of_kind(kind).count())
            .filter(|&it| of_kind(it).count() > images),
    };
    if let Some(kind) = kind {
        check_one_split(folder, of_kind(kind).map(|blob| &*blob.name))?;
        return Ok(Some((kind, of_kind(kind).map(|blob| folder.join(&*blob.name)).collect())));
    }
    // Shards often have no telling name, but they do start with a header's checksum.
    let largest = blobs.iter().max_by_key(|blob| blob.len).filter(|_| images == 0);
    let Some(largest) = largest.map(|blob| folder.join(&*blob.name)) else { return Ok(None) };
    if is_tar(&largest) {
        let files = blobs.iter().map(|blob| folder.join(&*blob.name));
        return Ok(Some((Kind::Tar, files.filter(|file| is_tar(file)).collect())));
    }
    let head = head(&largest, false);
    let is_riegeli = head.starts_with(b"\x83\xaf\x70\xd1");
    let is_shard = head.starts_with(b"\x1f\x8b") || head.get(4..8) == Some(&[0; 4]) || is_riegeli;
    Ok(is_shard.then_some((Kind::Records, Vec::new())))
}

/// A file's first bytes, as far as they can be read.
pub fn head(path: &Path, inflate: bool) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = File::open(path).and_then(|file| match inflate {
        true => MultiGzDecoder::new(file).take(512).read_to_end(&mut head),
        false => file.take(512).read_to_end(&mut head),
    });
    head
}

fn is_tar(path: &Path) -> bool {
    [false, true].into_iter().any(|inflate| head(path, inflate).get(257..262) == Some(b"ustar"))
}

fn sniff(path: &Path) -> Result<Kind> {
    let (start, extension) = (head(path, false), extension(&path.to_string_lossy()));
    let refuse = |cause| Err(misuse(format_args!("{}: {cause}", path.display())));
    Ok(match &start[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Kind::Zip,
        [b'P', b'A', b'R', b'1', ..] => Kind::Parquet,
        _ if is_tar(path) || extension == "tar" => Kind::Tar,
        _ => match &*extension {
            "csv" | "tsv" | "jsonl" | "json" => Kind::Table,
            "7z" | "rar" | "bz2" | "xz" | "zst" => {
                return refuse("only zip, tar and tar.gz archives can be read; unpack this first");
            }
            _ if infeed_codec::Format::of(&start).is_some() => {
                return refuse("this is one image; name the folder that holds the images");
            }
            _ => Kind::Records,
        },
    })
}
