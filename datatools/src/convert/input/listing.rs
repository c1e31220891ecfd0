//! What a path holds.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use infeed_engine::{Error, Result};
use infeed_formats::{Tfds, resolve};
use infeed_runtime::map_in_parallel;

use super::archive;
use super::files::SPLITS;
use crate::control::Control;
use crate::convert::blob::{Blob, Place};
use crate::convert::catalog::Catalog;
use crate::convert::names::{extension, is_clutter, is_image};
use crate::convert::options::DatasetFormat;
use crate::convert::table::decode_text;
use crate::records::is_shard_name;
use crate::text::quoted;
use crate::{bad_data, misuse, unreadable};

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

pub struct Lister<'a> {
    output: Option<PathBuf>,
    control: &'a Control,
}

impl<'a> Lister<'a> {
    pub fn new(output: &Path, control: &'a Control) -> Self {
        Self { output: output.canonicalize().ok(), control }
    }

    pub fn is_in_output(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| file.parent() == self.output.as_deref())
    }

    pub fn look_at(
        &self,
        path: &Path,
        stated: Option<DatasetFormat>,
        catalog: &mut Catalog,
    ) -> Result<Listed> {
        let source = path.to_string_lossy();
        let shards = || {
            let containers = resolve(&[source.to_string()]).map_err(Error::storage)?;
            Ok(Listed { kind: Kind::Records, containers, blobs: Vec::new() })
        };
        if stated.is_some_and(DatasetFormat::holds_examples) || Tfds::named_by(&source).is_some() {
            return shards();
        }
        let (kind, containers) = if let Some((file, inner)) = inside_archive(path) {
            let mut listed = self.look_at(file, stated, catalog)?;
            listed.blobs = archive::within(listed.blobs, &inner, file, catalog)?;
            return Ok(listed);
        } else if path.is_dir() {
            let blobs = self.walk(path, catalog)?;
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
            match kind {
                Kind::Zip => blobs.extend(archive::list_zip(file, catalog)?),
                Kind::Tar => blobs.extend(archive::list_tar(file, self.control, catalog)?),
                _ => {}
            }
        }
        Ok(Listed { kind, containers, blobs })
    }

    /// The images for a table that was given as the input: in its folder, or else in the one above.
    pub fn images_beside(&self, table: &Path, catalog: &mut Catalog) -> Result<Listed> {
        let folder = table.parent().filter(|it| it != &Path::new("")).unwrap_or(Path::new("."));
        let mut blobs = self.walk(folder, catalog)?;
        if !blobs.iter().any(|blob| is_image(&blob.name)) {
            blobs = self.walk(&folder.join(".."), catalog)?;
        }
        blobs.retain(|blob| is_image(&blob.name));
        Ok(Listed { kind: Kind::Images, containers: Vec::new(), blobs })
    }

    /// The text of a file, which may be inside an archive.
    pub fn read_text(&self, path: &Path, catalog: &mut Catalog) -> Result<String> {
        let bytes = match inside_archive(path) {
            Some((file, inner)) => {
                let blobs = self.look_at(file, None, catalog)?.blobs;
                let blob = blobs.iter().find(|blob| *blob.name == inner);
                catalog.storage.read(blob.ok_or_else(|| unreadable(path, "not in the archive"))?)?
            }
            None => fs::read(path).map_err(|error| unreadable(path, error))?,
        };
        decode_text(bytes).map_err(|cause| bad_data(path.display(), cause))
    }

    /// Every file under `root`, sorted by name. Links are followed.
    fn walk(&self, root: &Path, catalog: &mut Catalog) -> Result<Vec<Blob>> {
        let real_root = root.canonicalize().map_err(|error| unreadable(root, error))?;
        if Some(&real_root) == self.output.as_ref() {
            let cause = "the input is the output folder; write to another folder";
            return Err(misuse(format_args!("{}: {cause}", root.display())));
        }
        let mut files = Vec::new();
        self.visit(root, Path::new(""), &mut vec![real_root], &mut files)?;
        files.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));

        let source = catalog.storage.add_source(root);
        let runs: Vec<_> = files.chunks(512).collect();
        let described = map_in_parallel(&runs, self.control.threads()?, |run| {
            let describe = |file: &PathBuf| match fs::metadata(root.join(file)) {
                Ok(found) => {
                    (found.len(), (found.mtime() as u64) << 30 ^ found.mtime_nsec() as u64)
                }
                // Reading it will say what is wrong.
                Err(_) => (0, 0),
            };
            self.control.check_stop().map(|()| run.iter().map(describe).collect::<Vec<_>>())
        })?;
        let blobs = files.into_iter().zip(described.into_iter().flatten());
        let blobs = blobs.map(|(file, (len, stamp))| {
            let (source, place) = match file.to_str() {
                Some(_) => (source, Place::Under),
                None => (catalog.storage.add_source(&root.join(&file)), Place::Whole),
            };
            Blob { name: file.to_string_lossy().into(), len, stamp, source, place }
        });
        Ok(blobs.collect())
    }

    /// `trail` holds the real paths of the folders that lead here, to which no link may lead back.
    fn visit(
        &self,
        root: &Path,
        folder: &Path,
        trail: &mut Vec<PathBuf>,
        files: &mut Vec<PathBuf>,
    ) -> Result<()> {
        self.control.check_stop()?;
        let path = root.join(folder);
        let fail = |error| unreadable(&path, error);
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
                files.push(folder.join(entry.file_name()));
            } else if kind.is_dir() {
                let real = entry.path().canonicalize().map_err(fail)?;
                if !trail.contains(&real) && Some(&real) != self.output.as_ref() {
                    trail.push(real);
                    self.visit(root, &folder.join(entry.file_name()), trail, files)?;
                    trail.pop();
                }
            }
        }
        Ok(())
    }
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
    stated: Option<DatasetFormat>,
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
    let kinds = [Kind::Zip, Kind::Tar, Kind::Parquet, Kind::Records].into_iter();
    let kind = match stated {
        Some(DatasetFormat::Parquet) => Some(Kind::Parquet),
        Some(DatasetFormat::Folders) if images > 0 => None,
        _ => kinds
            .max_by_key(|&kind| of_kind(kind).count())
            .filter(|&it| of_kind(it).count() > images),
    };
    if let Some(kind) = kind {
        check_one_split(folder, of_kind(kind))?;
        return Ok(Some((kind, of_kind(kind).map(|blob| folder.join(&*blob.name)).collect())));
    }
    // Shards often have no telling name, but they do start with a header's checksum.
    let largest = blobs.iter().max_by_key(|blob| blob.len).filter(|_| images == 0);
    let is_shard = |blob: &Blob| {
        let head = head(&folder.join(&*blob.name), false);
        let is_riegeli = head.starts_with(b"\x83\xaf\x70\xd1");
        head.starts_with(b"\x1f\x8b") || head.get(4..8) == Some(&[0; 4]) || is_riegeli
    };
    Ok(largest.is_some_and(is_shard).then_some((Kind::Records, Vec::new())))
}

/// A downloaded dataset has every split in one folder, and mixing them would spoil its tests.
fn check_one_split<'a>(folder: &Path, files: impl Iterator<Item = &'a Blob>) -> Result<()> {
    let split = |blob: &'a Blob| {
        blob.name.split(|c: char| !c.is_ascii_alphabetic()).rfind(|word| SPLITS.contains(word))
    };
    let splits: BTreeSet<_> = files.filter_map(split).collect();
    if splits.len() < 2 {
        return Ok(());
    }
    Err(misuse(format_args!(
        "{}: its files belong to the splits {}; name those that you mean with a pattern, such as '{}'",
        folder.display(),
        quoted(splits),
        folder.join("train*").display()
    )))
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

fn sniff(path: &Path) -> Result<Kind> {
    let is_tar = |head: &[u8]| head.get(257..262) == Some(b"ustar");
    let (start, extension) = (head(path, false), extension(&path.to_string_lossy()));
    let refuse = |cause| Err(misuse(format_args!("{}: {cause}", path.display())));
    Ok(match &start[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Kind::Zip,
        [b'P', b'A', b'R', b'1', ..] => Kind::Parquet,
        _ if is_tar(&start) || is_tar(&head(path, true)) || extension == "tar" => Kind::Tar,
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
