//! Any bytes as the table of rows that came with a sound Parquet file.
//!
//! The input is laid over the true table, whose hash is then mended.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use infeed_formats::{OpenOptions, ShardSet};
use infeed_fuzz::files::{Folder, read_or_call_damaged, seeded_shard};
use xxhash_rust::xxh3::xxh3_64;

const ENTRY: usize = 24;

static FILE: LazyLock<Vec<u8>> =
    LazyLock::new(|| fs::read(seeded_shard().with_file_name("rows.parquet")).unwrap());

/// For a copy of the pages, and for reading them in place.
static TABLES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    [false, true].map(|in_place| {
        let folder = Folder::create();
        fs::read(&open(&folder, in_place).unwrap().export_indexes().unwrap()[0]).unwrap()
    })
});

fn open(folder: &Folder, inflate_in_place: bool) -> Option<ShardSet> {
    let options = OpenOptions { inflate_in_place, is_quiet: true, ..folder.options() };
    ShardSet::open(&[folder.write("shard.parquet", &FILE)], &options).ok()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, noise)) = input.split_first() else { return };
    let mut table = TABLES[usize::from(choice & 1)].clone();
    let end = table.len() - 24;
    let word = |at: usize| u64::from_le_bytes(*table[at..].first_chunk().unwrap()) as usize;
    let start = end - 24 - word(end - 16) - word(end - 24) * ENTRY;
    table[..end - 24].iter_mut().rev().zip(noise).for_each(|(byte, noise)| *byte ^= noise);
    let hash = xxh3_64(&table[start..end]);
    table[end..][..8].copy_from_slice(&hash.to_le_bytes());
    let folder = Folder::create();
    folder.write(".infeed/shard.parquet.rows", &table);
    if let Some(set) = open(&folder, choice & 1 == 1) {
        read_or_call_damaged(&set);
    }
});
