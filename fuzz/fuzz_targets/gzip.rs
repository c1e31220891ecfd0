//! Any bytes as a gzip or zlib shard, copied or read in place. Every record that `flate2` finds
//! is read, and inflating from a checkpoint gives what inflating from the start gave.
//!
//! The input's last byte chooses the way, and those before it may also spoil the checkpoints.
#![no_main]

use std::fs;
use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use infeed_formats::{OpenOptions, ShardSet};
use infeed_fuzz::files::{Folder, leading_records};
use infeed_storage::{Compression, ErrorKind, IoMode};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_BYTES: u64 = 200 << 10;
const MAX_RECORDS: usize = 12;
const ENTRY: usize = 26;

/// As much as can be inflated.
fn inflate(file: &[u8], compression: Compression) -> Vec<u8> {
    let reader: Box<dyn Read> = match compression {
        Compression::Gzip => Box::new(MultiGzDecoder::new(file)),
        Compression::Zlib => Box::new(ZlibDecoder::new(file)),
        _ => Box::new(file),
    };
    let mut plain = Vec::new();
    let _ = reader.take(MAX_BYTES).read_to_end(&mut plain);
    plain
}

/// Lays `noise` over the last entry in a file of checkpoints, and mends the checksum.
fn spoil(file: &mut [u8], noise: &[u8], witness: u64) {
    let (rest, checksum) = file.split_last_chunk_mut::<8>().unwrap();
    let (rest, count) = rest.split_last_chunk_mut().unwrap();
    let start = rest.len() - ENTRY * usize::from_le_bytes(*count);
    let entries = &mut rest[start..];
    entries.iter_mut().rev().zip(noise.iter().rev().take(ENTRY)).for_each(|(it, by)| *it ^= by);
    *checksum = xxh3_64_with_seed(entries, witness).to_le_bytes();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choices, file)) = input.split_last() else { return };
    let folder = Folder::create();
    let paths = [folder.write("shard", file)];
    let options = OpenOptions {
        inflate_in_place: choices % 4 != 0,
        max_inflated_bytes: MAX_BYTES,
        ..folder.options()
    };
    let Ok(set) = ShardSet::open(&paths, &options) else { return };
    let plain = inflate(file, set.shards()[0].compression());
    let (expected, _) = leading_records(&plain);
    assert!(set.len() >= expected.len() as u64);
    let ids = || (0..set.len()).rev().take(MAX_RECORDS);
    for id in ids() {
        let fetched = set.fetch(id).unwrap();
        let found =
            fetched.payload().inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Damaged, "{e}"));
        assert!(
            expected.get(id as usize).is_none_or(|&expected| found.as_deref().ok() == expected)
        );
    }

    if choices % 4 == 1 && !set.access(IoMode::Mmap).is_mapped {
        let mut entries = fs::read_dir(options.cache.path().join("checkpoints-v1")).unwrap();
        let path = entries.next().unwrap().unwrap().path();
        let mut checkpoints = fs::read(&path).unwrap();
        spoil(&mut checkpoints, file, set.shards()[0].fingerprint() ^ file.len() as u64);
        fs::write(path, checkpoints).unwrap();
        let set = ShardSet::open(&paths, &options).unwrap();
        for id in ids() {
            let Ok(fetched) = set.fetch(id) else { continue };
            let Ok(found) = fetched.payload() else { continue };
            assert!(expected.get(id as usize).is_none_or(|&expected| Some(&*found) == expected));
        }
    }
});
