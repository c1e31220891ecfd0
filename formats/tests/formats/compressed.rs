use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

use infeed_formats::OpenOptions;
use infeed_storage::{Compression, ErrorKind, IoMode};

use crate::support::*;

const COPIES: &str = "inflated-v1";

/// A gzip shard that inflates to 10,000 bytes.
fn write_gzip(site: &Site, seed: u64) -> PathBuf {
    site.write(&format!("{seed}.gz"), &gzip(&shard(&payloads(seed, &[984; 10]))))
}

fn capped(site: &Site, limit: u64) -> OpenOptions {
    OpenOptions { cache: site.cache().with_limit(limit), ..site.options() }
}

#[test]
fn compression_is_recognised_by_content() {
    let site = Site::new();
    let records = payloads(0, &[0, 400_000, 12]);
    let plain = shard(&records);
    let members = [gzip(&plain[..999]), gzip(&plain[999..])].concat();
    let cases = [
        (gzip(&plain), Compression::Gzip, &records[..]),
        (members, Compression::Gzip, &records),
        (zlib(&plain), Compression::Zlib, &records),
        (plain, Compression::None, &records),
        (gzip(b""), Compression::Gzip, &[]),
        (zlib(b""), Compression::Zlib, &[]),
    ];
    for (i, (bytes, compression, records)) in cases.into_iter().enumerate() {
        let path = site.write(&format!("{i}.gz"), &bytes);
        for mode in MODES {
            let set = site.open(&path).unwrap();
            let shard = &set.shards()[0];
            assert_eq!((shard.compression(), shard.bytes()), (compression, bytes.len() as u64));
            assert_eq!(read_all(&set, mode), records);
        }
    }
}

#[test]
fn ranks_that_start_together_share_one_copy() {
    let site = Site::new();
    let records = payloads(0, &[100_000; 20]);
    let path = site.write("a", &gzip(&shard(&records)));
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(read_all(&site.open(&path).unwrap(), IoMode::Auto) == records));
        }
    });
    let [copy] = &site.cached(COPIES)[..] else { panic!("one copy expected") };
    let held = File::open(copy).unwrap();
    site.open(&path).unwrap();
    assert_eq!(fs::metadata(copy).unwrap().ino(), held.metadata().unwrap().ino());
}

#[test]
fn what_a_killed_run_left_is_not_used() {
    let site = Site::new();
    let path = write_gzip(&site, 0);
    let expected = read_all(&site.open(&path).unwrap(), IoMode::Auto);
    let copy = site.cached(COPIES).remove(0);
    fs::write(copy.with_extension("partial"), [7; 20_000]).unwrap();
    fs::write(&copy, b"short").unwrap();
    assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Auto), expected);
    assert_eq!(site.cached(COPIES), [copy]);
}

#[test]
fn the_least_recently_used_copy_makes_room_and_its_readers_carry_on() {
    let site = Site::new();
    let options = capped(&site, 25_000);
    let [a, b, c] = [1, 2, 3].map(|seed| write_gzip(&site, seed));
    open(&a, &options).unwrap();
    let copy_of_a = site.cached(COPIES).remove(0);
    let reader_of_b = open(&b, &options).unwrap();
    for (copy, age) in site.cached(COPIES).iter().map(|c| (c, if *c == copy_of_a { 9 } else { 5 }))
    {
        File::open(copy)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(age))
            .unwrap();
    }
    open(&a, &options).unwrap();
    open(&c, &options).unwrap();

    assert_eq!(site.cached(COPIES).len(), 2);
    assert!(copy_of_a.exists());
    for mode in MODES {
        assert_eq!(read_all(&reader_of_b, mode), payloads(2, &[984; 10]));
    }
    assert_eq!(read_all(&open(&b, &options).unwrap(), IoMode::Auto), payloads(2, &[984; 10]));
}

#[test]
fn the_cache_may_be_deleted_under_an_open_set() {
    let site = Site::new();
    let path = write_gzip(&site, 0);
    site.open(&path).unwrap();
    let set = site.open(&path).unwrap();
    fs::remove_dir_all(site.cache().path()).unwrap();
    for mode in MODES {
        assert_eq!(read_all(&set, mode), payloads(0, &[984; 10]));
    }
}

#[test]
fn a_dataset_larger_than_the_cache_is_refused() {
    let site = Site::new();
    let paths = [1, 2, 3].map(|seed| write_gzip(&site, seed));
    let refused = open_all(&paths, &capped(&site, 29_999));
    assert_fails(refused, ErrorKind::Limit, &["29,999", "INFEED_CACHE_LIMIT", "uncompressed"]);
    assert!(site.cached(COPIES).len() <= 2);
    assert_eq!(open_all(&paths, &capped(&site, 30_000)).unwrap().len(), 30);
}

#[test]
fn a_shard_that_inflates_too_far_is_refused_cached_or_not() {
    let site = Site::new();
    let path = site.write("a", &gzip(&shard(&[vec![0; 5_000_000]])));
    let strict = OpenOptions { max_inflated_bytes: 1_000_000, ..site.options() };
    assert_fails(open(&path, &strict), ErrorKind::Limit, &["max_inflated_bytes (1,000,000)"]);
    assert!(site.cached(COPIES).is_empty());
    site.open(&path).unwrap();
    assert_fails(open(&path, &strict), ErrorKind::Limit, &["max_inflated_bytes"]);
}

#[test]
fn inflating_needs_a_writable_cache() {
    let site = Site::new();
    let options = OpenOptions { cache: site.blocked_cache(), ..site.options() };
    assert_fails(open(&write_gzip(&site, 0), &options), ErrorKind::Io, &["0.gz", "INFEED_CACHE"]);
}

#[test]
fn a_stream_that_breaks_off_never_ends_silently() {
    let records = payloads(0, &[1000; 10]);
    for whole in [gzip(&shard(&records)), zlib(&shard(&records))] {
        for (len, kept) in [(300, 0), (5500, 5), (whole.len() - 1, 10)] {
            let site = Site::new();
            let path = site.write("a", &whole[..len]);
            let refusal = ["truncated", "on_error=\"mask\""];
            assert_fails(site.open(&path), ErrorKind::Invalid, &refusal);
            let expected: Vec<_> =
                records[..kept].iter().cloned().map(Some).chain([None]).collect();
            assert_eq!(read_masked(&site.open_tolerantly(&path).unwrap()), expected);
            assert_fails(site.open(&path), ErrorKind::Invalid, &refusal);
        }
    }
}

#[test]
fn a_flipped_bit_in_a_stream_is_refused_or_masked() {
    let site = Site::new();
    let records = payloads(0, &[1000; 10]);
    let path = site.write("a", &gzip(&shard(&records)));
    flip_bit(&path, 5500);
    assert_fails(site.open(&path), ErrorKind::Invalid, &["gzip stream", "damaged"]);
    let read = read_masked(&site.open_tolerantly(&path).unwrap());
    assert!(read.iter().zip(&records).take(5).all(|(read, record)| read.as_ref() == Some(record)));
    assert_eq!(read[5], None);
}

#[test]
fn every_record_before_a_bad_deflate_block_is_kept() {
    const RESERVED_BLOCK_TYPE: u8 = 0b111;
    let records = payloads(0, &[1000; 10]);
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&shard(&records)).and_then(|()| encoder.flush()).unwrap();
    let site = Site::new();
    let path = site.write("a", &[&encoder.get_ref()[..], &[RESERVED_BLOCK_TYPE; 20]].concat());
    let expected: Vec<_> = records.into_iter().map(Some).chain([None]).collect();
    assert_eq!(read_masked(&site.open_tolerantly(&path).unwrap()), expected);
}
