use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use infeed_formats::{OpenOptions, resolve};
use infeed_storage::{ErrorKind, IoMode};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

#[test]
fn an_index_is_built_once_and_again_when_its_shard_changes() {
    let site = Site::new();
    let path = site.write("a", &shard(&payloads(0, &[10, 30])));
    let index_after_opening = || {
        site.open(&path).unwrap();
        let [index] = &site.cached("index-v1")[..] else { panic!("one index expected") };
        fs::metadata(index).unwrap().ino()
    };
    assert_eq!(index_after_opening(), index_after_opening());

    // The same length and time, as `cp -p` can leave them.
    let time = fs::metadata(&path).unwrap().modified().unwrap();
    let records = payloads(1, &[30, 10]);
    std::thread::sleep(std::time::Duration::from_millis(20));
    site.write("a", &shard(&records));
    File::open(&path).unwrap().set_modified(time).unwrap();
    assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Auto), records);
}

#[test]
fn a_damaged_or_deleted_index_costs_only_a_scan() {
    let site = Site::new();
    let records = payloads(0, &[7; 500]);
    let path = site.write("a", &shard(&records));
    site.open(&path).unwrap();
    let index = site.cached("index-v1").remove(0);
    let clean = fs::read(&index).unwrap();
    let assert_heals = || {
        assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Auto), records);
        assert_eq!(fs::read(&index).unwrap(), clean);
    };
    for byte in (0..112).step_by(4).chain([clean.len() - 1]) {
        flip_bit(&index, byte);
        assert_heals();
    }
    for len in [0, 50, 100] {
        fs::write(&index, &clean[..len]).unwrap();
        assert_heals();
    }
    let set = site.open(&path).unwrap();
    fs::remove_dir_all(site.cache().path()).unwrap();
    assert_eq!(read_all(&set, IoMode::Auto), records);
}

#[test]
fn a_shard_that_changed_after_its_index_was_lost_is_scanned_only_once() {
    let site = Site::new();
    let records = payloads(0, &[7; 20]);
    let path = site.write("a", &shard(&records[..10]));
    site.open(&path).unwrap();
    let set = site.open(&path).unwrap();
    fs::write(&path, shard(&records)).unwrap();
    for scans in [1, 0] {
        fs::remove_dir_all(site.cache().path()).unwrap();
        assert_fails(read(&set, 3, IoMode::Auto), ErrorKind::Io, &["changed"]);
        assert_eq!(site.cached("index-v1").len(), scans);
    }
}

#[test]
fn an_unwritable_cache_costs_only_speed() {
    let site = Site::new();
    let records = payloads(0, &[7; 500]);
    let options = OpenOptions { cache: site.blocked_cache(), ..site.options() };
    let set = open(&site.write("a", &shard(&records)), &options).unwrap();
    assert_eq!(read_all(&set, IoMode::Auto), records);
}

/// Exports the index of `indexed`, and gives it to another host that holds `stored`.
fn other_host(indexed: &[u8], stored: &[u8]) -> (Site, PathBuf) {
    let (here, there) = (Site::new(), Site::new());
    let exported = here.open(&here.write("a.tfrec", indexed)).unwrap().export_indexes().unwrap();
    assert_eq!(exported, [here.path(".infeed/a.tfrec.index")]);
    there.write("data/.infeed/a.tfrec.index", &fs::read(&exported[0]).unwrap());
    let path = there.write("data/a.tfrec", stored);
    (there, path)
}

#[test]
fn another_host_uses_an_exported_index() {
    let records = payloads(0, &[3000; 20]);
    for bytes in [shard(&records), gzip(&shard(&records))] {
        let (site, path) = other_host(&bytes, &bytes);
        assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Auto), records);
        assert!(site.cached("index-v1").is_empty());
        for source in ["data", "data/*", "data/**/*"] {
            assert_eq!(resolve(&[site.path(source).display().to_string()]).unwrap(), [&*path]);
        }
    }
}

#[test]
fn an_exported_index_of_other_contents_is_ignored() {
    let records = payloads(1, &[3000; 20]);
    let (site, path) = other_host(&shard(&payloads(0, &[3000; 20])), &shard(&records));
    assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Auto), records);
}

#[test]
fn a_change_between_the_samples_is_caught_on_reading_and_then_mended() {
    let mut records = payloads(0, &[3000; 20]);
    let indexed = shard(&records);
    records[3] = noise(77, 3000);
    let (site, path) = other_host(&indexed, &shard(&records));
    let stale = site.open(&path).unwrap();
    assert_fails(read(&stale, 3, IoMode::Auto), ErrorKind::Io, &["changed since it was indexed"]);
    assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Auto), records);
}

#[test]
fn records_that_moved_between_the_samples_are_not_taken_for_damage() {
    let mut records = payloads(0, &[3000; 20]);
    (records[3], records[4]) = (noise(1, 2000), noise(2, 4000));
    let indexed = shard(&records);
    records.swap(3, 4);
    let (site, path) = other_host(&indexed, &shard(&records));
    assert_fails(read(&site.open(&path).unwrap(), 4, IoMode::Auto), ErrorKind::Io, &["changed"]);
    assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Auto), records);
}

#[test]
fn a_wrong_index_with_right_checksums_is_never_believed() {
    let records = payloads(0, &[3, 9000, 5]);
    // The summary's counts and sizes, then where each record ends.
    for at in [24, 32, 48, 56, 64, 88, 100, 112] {
        for number in [2_u64, 20_000, 1 << 62] {
            let site = Site::new();
            let path = site.write("a", &shard(&records));
            let exported = site.open(&path).unwrap().export_indexes().unwrap().remove(0);
            fs::remove_dir_all(site.cache().path()).unwrap();
            let mut index = fs::read(&exported).unwrap();
            index[at..][..8].copy_from_slice(&number.to_le_bytes());
            for (sum, of) in [(40, 88..index.len()), (80, 0..80)] {
                let digest = xxh3_64(&index[of]);
                index[sum..][..8].copy_from_slice(&digest.to_le_bytes());
            }
            fs::write(exported, index).unwrap();

            // The first read may find it out, and that leaves a new index.
            let first = site.open(&path).and_then(|set| read(&set, set.len() - 1, IoMode::Mmap));
            match first {
                Ok(last) => assert_eq!(last, records[2], "{number} at {at}"),
                error => assert_fails(error, ErrorKind::Io, &["open the dataset again"]),
            }
            assert_eq!(read_all(&site.open(&path).unwrap(), IoMode::Mmap), records);
        }
    }
}

#[test]
fn a_folder_that_cannot_take_an_export_is_named() {
    let site = Site::new();
    site.write(".infeed", b"");
    let set = site.open(&site.write("a", b"")).unwrap();
    assert_fails(set.export_indexes(), ErrorKind::Io, &[".infeed/a.index", "writable"]);
}

#[test]
fn the_index_format_is_version_one() {
    let site = Site::new();
    let bytes = shard(&payloads(0, &[3, 5]));
    let set = site.open_tolerantly(&site.write("a", &bytes[..35])).unwrap();
    let expected = "\
        696e66646964783150d06a236dda4836000000000000000023000000000000000200000000000000\
        a6823137057360830300000000000000000000000000000010000000000000000100000000000000\
        7cbe6befd02d7fe6130000000000000065d0a8fa230000000000008001000000";
    assert_eq!(hex(&fs::read(&set.export_indexes().unwrap()[0]).unwrap()), expected);
}

#[test]
#[cfg(target_os = "linux")]
fn indexing_photos_reads_little_but_their_frames() {
    let bytes_read = || {
        let counters = fs::read_to_string("/proc/thread-self/io").expect("the kernel counts I/O");
        let count = counters.lines().find_map(|line| line.strip_prefix("rchar: "));
        count.unwrap().parse::<u64>().unwrap()
    };
    let site = Site::new();
    let path = site.write("a", &shard(&payloads(0, &[100_000, 30_000, 2000].repeat(20))));
    let options = site.options();
    let before = bytes_read();
    open(&path, &options).unwrap();
    // With less than the 60 frames, the reading happened where this test cannot see it.
    let read = bytes_read() - before;
    assert!((60 * 16..4000).contains(&read), "{read}");
}
