//! Compressed shards read through checkpoints, against what `flate2` wrote.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use flate2::GzBuilder;
use infeed_formats::{OpenOptions, RecordReader, ShardSet};
use infeed_storage::{Error, ErrorKind, IoMode};
use proptest::prelude::*;

use crate::support::*;

const CHECKPOINTS: &str = "checkpoints-v1";

/// At the usual level: the fastest writes a single deflate block.
fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzBuilder::new().write(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn in_place(site: &Site) -> OpenOptions {
    // With no room for a copy.
    let cache = site.cache().with_limit(0);
    OpenOptions { inflate_in_place: true, cache, ..site.options() }
}

fn open_tolerantly(site: &Site, path: &Path) -> Result<Arc<ShardSet>, Error> {
    open(path, &OpenOptions { tolerate_damage: true, ..in_place(site) })
}

/// Some 3 MB in which deflate refers far back, also across checkpoints.
fn echoing(seed: u64) -> Vec<Vec<u8>> {
    let record =
        |n: u64| [noise(seed, 9000), noise(seed + 1 + n, (n * 997 % 15_000) as usize)].concat();
    (0..180).map(record).collect()
}

#[test]
fn any_record_is_read_with_no_copy() {
    let (site, records) = (Site::new(), echoing(0));
    let plain = shard(&records);
    let header = GzBuilder::new().filename("name").comment("comment").extra(vec![7; 300]);
    let mut stored = header.write(Vec::new(), flate2::Compression::none());
    stored.write_all(&plain).unwrap();
    let members = [gzip(&plain[..1_000_001]), gzip(b""), gzip(&plain[1_000_001..])].concat();
    let fingerprint = site.open(&site.write("plain", &plain)).unwrap().fingerprint();
    for (name, bytes) in
        [gzip(&plain), zlib(&plain), stored.finish().unwrap(), members].iter().enumerate()
    {
        let path = site.write(&name.to_string(), bytes);
        for _first_and_cached in 0..2 {
            let set = open(&path, &in_place(&site)).unwrap();
            assert!(!set.access(IoMode::Mmap).is_mapped);
            assert_eq!(set.fingerprint(), fingerprint);
            for id in (0..set.len()).rev().step_by(13) {
                assert!(
                    read(&set, id, IoMode::Auto).unwrap() == records[id as usize],
                    "{name} {id}"
                );
            }
            let all = set.fetch_all(0..set.len()).map(|it| it.unwrap().payload().unwrap().to_vec());
            assert!(all.eq(records.iter().cloned()));
        }
    }
    for file in site.cached(CHECKPOINTS) {
        let share = fs::metadata(file).unwrap().len() as f64 / plain.len() as f64;
        assert!((0.03..0.0626).contains(&share), "{share}");
    }
    assert!(open(&site.write("empty", &gzip(b"")), &in_place(&site)).unwrap().is_empty());
}

#[test]
fn damaged_or_deleted_checkpoints_cost_only_time() {
    let (site, records) = (Site::new(), echoing(1));
    let path = site.write("a", &gzip(&shard(&records)));
    let is_whole = |set: &Arc<ShardSet>| {
        (0..set.len())
            .step_by(11)
            .all(|id| read(set, id, IoMode::Auto).unwrap() == records[id as usize])
    };
    open(&path, &in_place(&site)).unwrap();
    let file = site.cached(CHECKPOINTS).remove(0);
    for byte in [32_000, 65_000, fs::metadata(&file).unwrap().len() as usize - 30] {
        flip_bit(&file, byte);
        assert!(is_whole(&open(&path, &in_place(&site)).unwrap()));
    }
    let set = open(&path, &in_place(&site)).unwrap();
    fs::remove_dir_all(site.cache().path()).unwrap();
    assert!(is_whole(&set));
}

#[test]
fn checkpoints_beside_a_shard_save_other_hosts_the_scan() {
    let (site, records) = (Site::new(), echoing(3));
    let path = site.write("a", &gzip(&shard(&records)));
    assert_eq!(open(&path, &in_place(&site)).unwrap().export_indexes().unwrap().len(), 2);
    let other_host = OpenOptions { cache: site.blocked_cache(), ..in_place(&site) };
    assert!(read(&open(&path, &other_host).unwrap(), 170, IoMode::Auto).unwrap() == records[170]);
}

#[test]
fn version_1_checkpoints_still_open() {
    let site = Site::new();
    // With no cache to write to, only the files beside the shard can make this work.
    let options = OpenOptions { cache: site.blocked_cache(), ..in_place(&site) };
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints-v1/shard.tfrec.gz");
    let last = read(&open(&path, &options).unwrap(), 69, IoMode::Auto).unwrap();
    assert!(last == b"record 69 ".repeat(1000));
}

#[test]
fn a_stream_with_no_place_to_start_in_is_copied() {
    let site = Site::new();
    let path = site.write("a", &crate::support::gzip(&shard(&vec![vec![0; 1 << 20]; 33])));
    let set = open(&path, &OpenOptions { inflate_in_place: true, ..site.options() }).unwrap();
    assert_eq!((set.len(), !set.access(IoMode::Mmap).is_mapped), (33, false));
}

#[test]
fn limits_and_an_unwritable_cache_are_named() {
    let site = Site::new();
    let path = site.write("a", &gzip(&shard(&echoing(2))));
    let small = OpenOptions { max_inflated_bytes: 1 << 20, ..in_place(&site) };
    assert_fails(open(&path, &small), ErrorKind::Limit, &["max_inflated_bytes"]);
    open(&path, &in_place(&site)).unwrap();
    assert_fails(open(&path, &small), ErrorKind::Limit, &["max_inflated_bytes"]);
    let blocked = OpenOptions { cache: site.blocked_cache(), ..in_place(&site) };
    assert_fails(open(&path, &blocked), ErrorKind::Io, &["checkpoints", "INFEED_CACHE"]);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn damage_is_found_as_in_a_plain_shard(
        lens in prop::collection::vec(0..60_000usize, 1..12),
        flips in prop::collection::vec(any::<prop::sample::Index>(), 0..3),
        wiped_header in prop::option::of(any::<prop::sample::Index>()),
        cut in prop::option::of(any::<prop::sample::Index>()),
    ) {
        let site = Site::new();
        let mut plain = shard(&payloads(0, &[&[5], &lens[..]].concat()));
        let starts: Vec<_> = lens.iter().scan(21, |at, len| Some(std::mem::replace(at, *at + len + 16))).collect();
        for flip in flips {
            plain[flip.get(&starts) + flip.index(1 << 20) % 12] ^= 4;
        }
        wiped_header.inspect(|it| plain[*it.get(&starts)..][..12].fill(9));
        cut.inspect(|it| plain.truncate(21 + it.index(plain.len() - 21)));
        let expected = site.open_tolerantly(&site.write("plain", &plain)).unwrap();
        let set = open_tolerantly(&site, &site.write("gz", &gzip(&plain))).unwrap();
        prop_assert_eq!(set.fingerprint(), expected.fingerprint());
        prop_assert!(read_masked(&set) == read_masked(&expected));
    }

    #[test]
    fn a_stream_that_breaks_off_loses_only_the_rest(cut in 2000..150_000usize) {
        let (site, records) = (Site::new(), payloads(0, &[1000; 160]));
        let path = site.write("a", &gzip(&shard(&records))[..cut]);
        assert_fails(open(&path, &in_place(&site)), ErrorKind::Invalid, &["truncated", "mask"]);
        let read = read_masked(&open_tolerantly(&site, &path).unwrap());
        let (last, before) = read.split_last().unwrap();
        prop_assert!(last.is_none() && before.len() + 2 > cut / 1030);
        prop_assert!(before.iter().zip(&records).all(|(read, record)| read.as_ref() == Some(record)));
    }

    #[test]
    fn reading_ahead_gives_each_id_its_record(
        ids in prop::collection::vec(0..30u64, 0..60),
        mode in prop::sample::select(&MODES[..]),
    ) {
        let (site, records) = (Site::new(), payloads(0, &[3000; 30]));
        let paths = [site.write("a", &shard(&records[..20])), site.write("b", &gzip(&shard(&records[20..])))];
        let set = open_all(&paths, &in_place(&site)).unwrap();
        let read = read_together(&RecordReader::new(Arc::clone(&set), mode), &ids);
        let read = read.into_iter().map(|record| payload_of(&set, &record.unwrap()).unwrap());
        prop_assert!(read.eq(ids.iter().map(|&id| records[id as usize].clone())));
    }
}
