//! Folders that TensorFlow Datasets prepares: `dataset_info.json` lists each split's shards.

mod features;
mod slice;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub(crate) use self::features::schema_beside;
pub use self::slice::Part;

pub(crate) const INFO: &str = "dataset_info.json";
const USUAL_TEMPLATE: &str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}";

/// A prepared dataset.
#[derive(Clone, Debug)]
pub struct Tfds {
    /// The folder that holds the shards.
    pub folder: PathBuf,
    /// The splits, whether or not their shards are there.
    pub splits: Vec<TfdsSplit>,
}

/// One split of a [`Tfds`].
#[derive(Clone, Debug)]
pub struct TfdsSplit {
    /// Such as `train`.
    pub name: String,
    /// Each shard, with the number of records that it should hold.
    pub shards: Vec<(PathBuf, u64)>,
    /// Those that are not there.
    pub missing: Vec<PathBuf>,
}

impl TfdsSplit {
    /// Whether any of its shards is there.
    pub fn is_present(&self) -> bool {
        self.missing.len() < self.shards.len()
    }
}

impl Tfds {
    /// The dataset that `folder` or `folder:split` names, and the split. The folder may also be the
    /// one above the versions, of which the latest is taken.
    pub fn named_by(source: &str) -> Option<(Self, Option<&str>)> {
        let (folder, split) = match source.rsplit_once(':') {
            Some((folder, split)) if !Path::new(source).exists() => (folder, Some(split)),
            _ => (source, None),
        };
        let folder = Path::new(folder);
        Some((
            Self::read(folder).or_else(|| {
                let names = fs::read_dir(folder)
                    .ok()?
                    .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
                Self::read(&folder.join(latest_version(names)?))
            })?,
            split,
        ))
    }

    fn read(folder: &Path) -> Option<Self> {
        Self::parse(folder, &fs::read(folder.join(INFO)).ok()?, Path::exists)
    }

    /// The dataset in `folder`, given its `dataset_info.json`.
    pub(crate) fn parse(
        folder: &Path,
        info: &[u8],
        exists: impl Fn(&Path) -> bool,
    ) -> Option<Self> {
        let info: Value = serde_json::from_slice(info).ok()?;
        let split = |split: &Value| {
            let (name, lengths) = (split["name"].as_str()?, split["shardLengths"].as_array()?);
            let template = (split["filepathTemplate"].as_str().unwrap_or(USUAL_TEMPLATE))
                .replace("{DATASET}", info["name"].as_str()?)
                .replace("{SPLIT}", name)
                .replace("{FILEFORMAT}", info["fileFormat"].as_str().unwrap_or("tfrecord"))
                .replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
                .replace("{NUM_SHARDS}", &format!("{:05}", lengths.len()));
            let shards = lengths.iter().enumerate().map(|(index, length)| {
                let file = template.replace("{SHARD_INDEX}", &format!("{index:05}"));
                let records = length.as_u64().or_else(|| length.as_str()?.parse().ok())?;
                Some((folder.join(file), records))
            });
            let shards: Vec<_> = shards.collect::<Option<_>>()?;
            let missing = shards.iter().map(|(path, _)| path.clone()).filter(|path| !exists(path));
            Some(TfdsSplit { name: name.to_owned(), missing: missing.collect(), shards })
        };
        let splits: Vec<_> = info["splits"].as_array()?.iter().map(split).collect::<Option<_>>()?;
        // With none of them there, the files were renamed, and this is a folder like any other.
        splits.iter().any(TfdsSplit::is_present).then(|| Self { folder: folder.to_owned(), splits })
    }

    /// The shards of the named split, or else of the only one that is there.
    pub(crate) fn shards(&self, name: Option<&str>) -> Result<Vec<PathBuf>, String> {
        let fits = |split: &&TfdsSplit| name.map_or(split.is_present(), |name| split.name == name);
        let [split] = self.splits.iter().filter(fits).collect::<Vec<_>>()[..] else {
            let names: Vec<_> = self.splits.iter().map(|split| split.name.as_str()).collect();
            return Err(format!(
                "this TFDS folder has the splits {}; name one, as in \"{}:{}\"",
                names.join(", "),
                self.folder.display(),
                names[0]
            ));
        };
        match split.missing.first() {
            None => Ok(split.shards.iter().map(|(path, _)| path.clone()).collect()),
            Some(path) => Err(format!(
                "split {:?} lacks the shard {}; copy it there, or read the others with a pattern",
                split.name,
                path.display()
            )),
        }
    }
}

/// The latest of the folders that are named as versions.
pub(crate) fn latest_version(names: impl Iterator<Item = String>) -> Option<String> {
    let versions = names.filter_map(|name| {
        let parts = name.split('.').map(|part| part.parse().ok());
        let version: [u64; 3] = parts.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some((version, name))
    });
    versions.max().map(|(_, name)| name)
}
