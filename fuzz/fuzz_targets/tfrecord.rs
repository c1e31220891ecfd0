//! Any bytes as a shard. No sound record before the first damage is lost, and none is invented.
//!
//! A fuzzer cannot guess a CRC, so `LCRC` in the input stands for that of the length before it,
//! and `PCRC` for that of the payload since then.
#![no_main]

use infeed_formats::{OpenOptions, ShardSet};
use infeed_fuzz::files::{Folder, checksum, leading_records};
use infeed_storage::{Compression, ErrorKind};

fn with_checksums(input: &[u8]) -> Vec<u8> {
    let (mut file, mut payload_start) = (input.to_vec(), 0);
    for at in 8..input.len() {
        let start = match input.get(at..at + 4) {
            Some(b"LCRC") => {
                payload_start = at + 4;
                at - 8
            }
            Some(b"PCRC") => payload_start.min(at),
            _ => continue,
        };
        let sum = checksum(&file[start..at]);
        file[at..at + 4].copy_from_slice(&sum);
    }
    file
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (file, folder) = (with_checksums(input), Folder::create());
    let paths = [folder.write("shard", &file)];
    let (expected, rest) = leading_records(&file);
    let Ok(set) = ShardSet::open(&paths, &folder.options()) else {
        return assert!(expected.is_empty() && !file.is_empty());
    };
    if set.shards()[0].compression() != Compression::None {
        return assert!(expected.is_empty());
    }
    let strict = OpenOptions { tolerate_damage: false, ..folder.options() };
    assert_eq!(ShardSet::open(&paths, &strict).is_ok(), rest.is_empty());
    assert_eq!(set.len() > expected.len() as u64, !rest.is_empty());
    assert!(set.len() >= expected.len() as u64);

    for id in 0..set.len() {
        let fetched = set.fetch(id).unwrap();
        let found = fetched.payload().inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Damaged));
        let (stored, _) = leading_records(&file[set.place(id).offset as usize..]);
        assert_eq!(found.as_deref().ok(), stored.first().copied().flatten());
        assert!(
            expected.get(id as usize).is_none_or(|&expected| found.as_deref().ok() == expected)
        );
    }
});
