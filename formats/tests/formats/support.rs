use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::write::{GzEncoder, ZlibEncoder};
use infeed_formats::{OpenOptions, Record, RecordReader, RecordWriter, ShardSet};
use infeed_storage::{Cache, Error, ErrorKind, IoMode};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

pub const MODES: [IoMode; 3] = [IoMode::Auto, IoMode::Mmap, IoMode::Read];

/// A folder for shards, with a cache of its own.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn cache(&self) -> Cache {
        Cache::at(self.path("cache"))
    }

    /// The files of one kind in the cache.
    pub fn cached(&self, kind: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("cache").join(kind)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// A cache that nobody can write to, not even root: a file is in its way.
    pub fn blocked_cache(&self) -> Cache {
        Cache::at(self.write("obstacle", b"").join("cache"))
    }

    pub fn options(&self) -> OpenOptions {
        OpenOptions { cache: self.cache(), threads: 2, ..OpenOptions::default() }
    }

    pub fn open(&self, path: &Path) -> Result<Arc<ShardSet>, Error> {
        open(path, &self.options())
    }

    pub fn open_tolerantly(&self, path: &Path) -> Result<Arc<ShardSet>, Error> {
        open(path, &OpenOptions { tolerate_damage: true, ..self.options() })
    }
}

pub fn open(path: &Path, options: &OpenOptions) -> Result<Arc<ShardSet>, Error> {
    open_all(&[path.to_owned()], options)
}

pub fn open_all(paths: &[PathBuf], options: &OpenOptions) -> Result<Arc<ShardSet>, Error> {
    ShardSet::open(paths, options).map(Arc::new)
}

/// Incompressible bytes that differ with `seed`.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        (state >> 56) as u8
    };
    (0..len).map(|_| next()).collect()
}

pub fn payloads(seed: u64, lens: &[usize]) -> Vec<Vec<u8>> {
    lens.iter().zip(seed << 32..).map(|(&len, seed)| noise(seed, len)).collect()
}

pub fn shard(payloads: &[Vec<u8>]) -> Vec<u8> {
    let mut writer = RecordWriter::new(Vec::new());
    for payload in payloads {
        writer.write(payload).unwrap();
    }
    writer.finish().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Reads as a loader's scheduler does, and gives the records in the order asked for.
pub fn read_together(reader: &RecordReader, ids: &[u64]) -> Vec<Result<Record, Error>> {
    let mut records: Vec<_> =
        reader.start(ids).into_iter().flat_map(|it| reader.finish(it)).collect();
    records.sort_by_key(|(position, _)| *position);
    records.into_iter().map(|(_, record)| record).collect()
}

/// Uses a record as a loader does: one that does not hold is read again, to learn why.
pub fn payload_of(set: &ShardSet, record: &Record) -> Result<Vec<u8>, Error> {
    let payload = record.payload(set.source_of(&record.location)).map(Vec::from);
    payload
        .filter(|_| record.is_intact())
        .map_or_else(|| set.fetch(record.location.id)?.to_vec(), Ok)
}

pub fn read(set: &Arc<ShardSet>, id: u64, mode: IoMode) -> Result<Vec<u8>, Error> {
    let reader = RecordReader::new(Arc::clone(set), mode);
    payload_of(set, &read_together(&reader, &[id]).remove(0)?)
}

pub fn read_all(set: &Arc<ShardSet>, mode: IoMode) -> Vec<Vec<u8>> {
    (0..set.len()).map(|id| read(set, id, mode).unwrap()).collect()
}

/// Every record, with `None` for those that may be masked.
pub fn read_masked(set: &Arc<ShardSet>) -> Vec<Option<Vec<u8>>> {
    let masked = |error: &Error| assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    (0..set.len()).map(|id| read(set, id, IoMode::Auto).inspect_err(masked).ok()).collect()
}

pub fn flip_bit(path: &Path, byte: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[byte] ^= 1;
    fs::write(path, bytes).unwrap();
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, phrases: &[&str]) {
    let Err(error) = result else { panic!("no error, where {phrases:?} was expected") };
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "no {phrase:?} in: {error}");
    }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
