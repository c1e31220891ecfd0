//! Any bytes as the index that came with a sound shard. Reading may fail, but never crashes, and
//! gives only records that the shard has.
//!
//! The input is laid over the shard's true index, and the index's checksums are then mended.
#![no_main]

use std::fs;
use std::sync::{Arc, LazyLock};

use infeed_formats::{OpenOptions, RecordWriter, SeekStore, ShardSet};
use infeed_fuzz::files::{Folder, leading_records};
use xxhash_rust::xxh3::xxh3_64;

const SUMMARY: usize = 88;
const FINGERPRINT: usize = 40;

static SHARD: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut writer = RecordWriter::new(Vec::new());
    [0, 300, 1, 20].iter().for_each(|&len| writer.write(&vec![len as u8; len]).unwrap());
    writer.finish().unwrap()
});

static INDEX: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = Folder::create();
    let set = ShardSet::open(&[folder.write("shard", &SHARD)], &folder.options()).unwrap();
    fs::read(&set.export_indexes().unwrap()[0]).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choices, noise)) = input.split_first() else { return };
    let true_bytes = INDEX.iter().chain([&0].into_iter().cycle());
    let mut index: Vec<u8> = noise.iter().zip(true_bytes).map(|(noise, it)| noise ^ it).collect();
    if let Some((summary, table)) = index.split_at_mut_checked(SUMMARY) {
        if choices & 1 == 0 {
            summary[FINGERPRINT..][..8].copy_from_slice(&xxh3_64(table).to_le_bytes());
        }
        let (words, sum) = summary.split_at_mut(SUMMARY - 8);
        sum.copy_from_slice(&xxh3_64(words).to_le_bytes());
    }
    let folder = Folder::create();
    folder.write(".infeed/shard.index", &index);
    let options = OpenOptions { tolerate_damage: choices & 2 == 0, ..folder.options() };
    let Ok(set) = ShardSet::open(&[folder.write("shard", &SHARD)], &options) else { return };
    assert!(set.len().max(set.largest_record()) <= SHARD.len() as u64);

    let (set, (records, _)) = (Arc::new(set), leading_records(&SHARD));
    let seek_points = SeekStore::open(&set, "image");
    for id in 0..set.len() {
        assert!(set.place(id).len <= set.largest_record());
        let Ok(fetched) = set.fetch(id) else { continue };
        let Ok(payload) = fetched.payload() else { continue };
        assert!(records.contains(&Some(&*payload)));
        seek_points.put([(fetched.location(), &b"points"[..])]);
        assert!(seek_points.get(fetched.location()).is_none_or(|found| found == b"points"));
    }
});
