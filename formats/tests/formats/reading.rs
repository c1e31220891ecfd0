use infeed_formats::{OpenOptions, RecordWriter};
use infeed_storage::{Compression, ErrorKind, IoMode};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn what_is_written_is_read_back(
        lens in vec(vec(prop_oneof![0..40_usize, 8000..8400_usize, 0..100_000_usize], 0..12), 1..5),
        threads in 0..4_usize,
    ) {
        let site = Site::new();
        let shards: Vec<_> = lens.iter().zip(0..).map(|(lens, i)| payloads(i, lens)).collect();
        let write = |(i, records): (_, &Vec<_>)| site.write(&format!("{i}"), &shard(records));
        let paths: Vec<_> = shards.iter().enumerate().map(write).collect();
        for mode in MODES {
            let set = open_all(&paths, &OpenOptions { threads, ..site.options() }).unwrap();
            prop_assert_eq!(read_all(&set, mode), shards.concat());
            let found: Vec<_> = (0..set.len()).map(|id| set.record_len(id) as usize).collect();
            prop_assert_eq!(&found, &lens.concat());
            prop_assert_eq!(set.largest_record() as usize, found.into_iter().max().unwrap_or(0));
        }
    }
}

#[test]
fn the_writer_frames_a_record_as_tensorflow_does() {
    let site = Site::new();
    let mut writer = RecordWriter::create(site.path("a")).unwrap();
    writer.write(b"infeed").unwrap();
    writer.write(b"").unwrap();
    writer.finish().unwrap();
    // From tf.io.TFRecordWriter.
    let expected = "06000000000000007369d537696e66656564e2d39e18000000000000000029039807d8ea82a2";
    assert_eq!(hex(&std::fs::read(site.path("a")).unwrap()), expected);
}

#[test]
fn records_are_numbered_across_empty_and_repeated_shards() {
    let site = Site::new();
    let records = payloads(0, &[100; 1300]);
    let (full, empty) = (site.write("train03.tfrec", &shard(&records)), site.write("empty", b""));
    let paths = [empty.clone(), full.clone(), empty.clone(), full.clone(), empty];
    let set = open_all(&paths, &site.options()).unwrap();

    assert_eq!(read_all(&set, IoMode::Auto), [&records[..], &records].concat());
    let starts: Vec<_> = set.shards().iter().map(|shard| shard.first_record()).collect();
    assert_eq!(starts, [0, 0, 1300, 1300, 2600]);
    let place = set.place(1300 + 1207);
    assert_eq!((place.shard, place.len), (3, 100));
    assert_eq!(place.to_string(), format!("{}, record 1,207 (byte 140,012)", full.display()));
    assert_eq!(site.cached("index-v1").len(), 2);
}

#[test]
fn a_length_that_starts_with_a_compressors_magic_is_still_a_length() {
    let site = Site::new();
    for len in [0x8b1f, 0x08_8b1f, 0x9c78, 0x0178] {
        let records = payloads(0, &[len, 3]);
        let set = site.open(&site.write("a", &shard(&records))).unwrap();
        assert_eq!(set.shards()[0].compression(), Compression::None);
        assert_eq!(read_all(&set, IoMode::Auto), records);
    }
}

#[test]
fn the_fingerprint_depends_on_contents_and_order_alone() {
    let site = Site::new();
    let (a, b) = (shard(&payloads(1, &[5, 0, 300])), shard(&payloads(2, &[7])));
    let fingerprint = |files: [(&str, &[u8]); 2]| {
        let paths = files.map(|(name, bytes)| site.write(name, bytes));
        open_all(&paths, &site.options()).unwrap().fingerprint()
    };
    // Saved states hold this number.
    let pinned = 2_932_139_774_265_250_117;
    assert_eq!(fingerprint([("a", &a), ("b", &b)]), pinned);
    assert_eq!(fingerprint([("moved/x", &gzip(&a)), ("moved/y", &zlib(&b))]), pinned);
    assert_ne!(fingerprint([("a", &b), ("b", &a)]), pinned);
    assert_ne!(fingerprint([("a", &a), ("b", &shard(&payloads(3, &[7])))]), pinned);
}

#[test]
fn a_record_beyond_the_limit_is_refused_on_opening() {
    let site = Site::new();
    let path = site.write("a", &shard(&payloads(0, &[10, 2000, 10])));
    let within =
        |max_record_bytes| open(&path, &OpenOptions { max_record_bytes, ..site.options() });
    assert!(within(2000).is_ok());
    let phrases = ["record 1 (byte 26)", "2,000 bytes", "max_record_bytes (1,999)"];
    assert_fails(within(1999), ErrorKind::Limit, &phrases);
}

#[test]
fn of_several_bad_files_the_first_is_named() {
    let site = Site::new();
    let paths: Vec<_> = (0..20).map(|i| site.write(&format!("{i:02}.bad"), b"text")).collect();
    assert_fails(open_all(&paths, &site.options()), ErrorKind::Invalid, &["00.bad"]);
    assert_fails(site.open(&site.path("absent")), ErrorKind::Io, &["absent"]);
    assert_fails(site.open(&site.path("")), ErrorKind::Invalid, &["not a regular file"]);
}

#[test]
fn a_shard_costs_no_descriptor_and_no_mapping_until_read() {
    let site = Site::new();
    let bytes = shard(&payloads(0, &[9; 400]));
    let paths: Vec<_> = (0..50).map(|i| site.write(&format!("{i}"), &bytes)).collect();
    drop(open_all(&paths, &site.options()).unwrap());
    let set = open_all(&paths, &site.options()).unwrap();

    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    assert!(!maps.contains(site.path("").to_str().unwrap()));
    assert_eq!(read_all(&set, IoMode::Mmap).len(), 20_000);
    let descriptors = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let mut targets = descriptors.filter_map(|entry| entry.path().read_link().ok());
    assert_eq!(targets.find(|target| target.starts_with(site.path(""))), None);
}
