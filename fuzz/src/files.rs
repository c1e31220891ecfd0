//! Files for the targets whose parsers read from storage.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use infeed_formats::{OpenOptions, ShardSet};
use infeed_storage::{Cache, ErrorKind};

/// An empty folder, with the same name each time so that an input always takes the same path.
pub struct Folder(PathBuf);

impl Folder {
    pub fn create() -> Self {
        let path = env::temp_dir().join(format!("infeed-fuzz-{}", process::id()));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Options that tolerate damage, with a cache in this folder.
    pub fn options(&self) -> OpenOptions {
        OpenOptions {
            cache: Cache::at(self.0.join("cache")),
            threads: 1,
            tolerate_damage: true,
            max_record_bytes: 1 << 20,
            max_inflated_bytes: 1 << 20,
            ..OpenOptions::default()
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

/// If a shard opens, each of its records must be read or be called damaged, also by a second reader.
pub fn read_whatever_opens(file: &[u8]) {
    let folder = Folder::create();
    let paths = [folder.write("shard", file)];
    let Ok(first) = ShardSet::open(&paths, &folder.options()) else { return };
    let set = ShardSet::open(&paths, &folder.options()).unwrap();
    assert_eq!((set.len(), set.fingerprint()), (first.len(), first.fingerprint()));
    read_or_call_damaged(&set);
}

pub fn read_or_call_damaged(set: &ShardSet) {
    for id in 0..set.len() {
        if let Err(error) = set.fetch(id).unwrap().payload() {
            assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
        }
    }
}

/// A TFRecord's masked CRC.
pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// A reference reader. It gives each record up to the first bad frame, as `None` if only its
/// payload is damaged, and the bytes that are left.
pub fn leading_records(mut file: &[u8]) -> (Vec<Option<&[u8]>>, &[u8]) {
    let mut records = Vec::new();
    while let Some((record, rest)) = split_record(file) {
        records.push(record);
        file = rest;
    }
    (records, file)
}

fn split_record(file: &[u8]) -> Option<(Option<&[u8]>, &[u8])> {
    let (len, rest) = file.split_first_chunk()?;
    let rest = rest.strip_prefix(&checksum(len))?;
    let (payload, rest) = rest.split_at_checked(u64::from_le_bytes(*len) as usize)?;
    let (stored, rest) = rest.split_first_chunk()?;
    Some(((*stored == checksum(payload)).then_some(payload), rest))
}

/// The shard that `seed.py` writes, which has a feature for every kind of field.
pub fn seeded_shard() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/records.tfrec"))
}
