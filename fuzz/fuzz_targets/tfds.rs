//! A TFDS folder: the split that is asked for, `dataset_info.json` and `features.json`, with a zero
//! byte between them.
#![no_main]

use std::fs;

use infeed_engine::tfrecord;
use infeed_fuzz::files::{Folder, seeded_shard};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let [split, info, features] = input.split('\0').collect::<Vec<_>>()[..] else { return };
    if split.contains(['/', ':']) {
        return;
    }
    let folder = Folder::create();
    folder.write("x-train.tfrecord-00000-of-00001", &fs::read(seeded_shard()).unwrap());
    folder.write("dataset_info.json", info.as_bytes());
    folder.write("features.json", features.as_bytes());
    if let Ok(records) = tfrecord([format!("{}:{split}", folder.path().display())]).open() {
        assert!(records.len() <= 8 * split.split('+').count() as u64);
        drop(records.classes());
    }
});
