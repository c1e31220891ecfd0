//! Folders that TensorFlow Datasets prepares: `dataset_info.json` lists each split's shards.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

const INFO: &str = "dataset_info.json";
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
}

impl TfdsSplit {
    /// Whether any of its shards is there.
    pub fn is_present(&self) -> bool {
        self.shards.iter().any(|(path, _)| path.exists())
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
        Some((Self::read(folder).or_else(|| Self::read(&latest_version(folder)?))?, split))
    }

    fn read(folder: &Path) -> Option<Self> {
        let info: Value = serde_json::from_slice(&fs::read(folder.join(INFO)).ok()?).ok()?;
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
            Some(TfdsSplit { name: name.to_owned(), shards: shards.collect::<Option<_>>()? })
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
        match split.shards.iter().find(|(path, _)| !path.exists()) {
            None => Ok(split.shards.iter().map(|(path, _)| path.clone()).collect()),
            Some((path, _)) => Err(format!(
                "split {:?} lacks the shard {}; copy it there, or read the others with a pattern",
                split.name,
                path.display()
            )),
        }
    }
}

fn latest_version(folder: &Path) -> Option<PathBuf> {
    let versions = fs::read_dir(folder).ok()?.filter_map(|entry| {
        let path = entry.ok()?.path();
        let parts = path.file_name()?.to_str()?.split('.').map(|part| part.parse().ok());
        let version: [u64; 3] = parts.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some((version, path))
    });
    versions.max().map(|(_, path)| path)
}
