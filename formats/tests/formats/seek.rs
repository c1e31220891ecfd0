use std::sync::Arc;
use std::{fs, thread};

use infeed_formats::{Location, OpenOptions, RecordReader, SeekStore, ShardSet};
use infeed_storage::{Cache, IoMode};

use crate::support::*;

const FILES: &str = "seek-v1";
const LENS: [usize; 5] = [100_000, 0, 999, 700_000, 20_001];

fn photos_in(site: &Site, cache: Cache) -> Arc<ShardSet> {
    let paths = [0, 1].map(|seed| site.write(&format!("{seed}"), &shard(&payloads(seed, &LENS))));
    open_all(&paths, &OpenOptions { cache, ..site.options() }).unwrap()
}

fn photos(site: &Site) -> Arc<ShardSet> {
    photos_in(site, site.cache())
}

/// Each record, and the largest blob that must fit.
fn entries(set: &ShardSet) -> Vec<(Location, Vec<u8>)> {
    let entry = |id| (set.locate(id).unwrap(), noise(id, set.record_len(id) as usize * 55 / 1000));
    (0..set.len()).map(entry).collect()
}

fn fill(store: &SeekStore, set: &ShardSet) -> bool {
    store.put(entries(set).iter().map(|(record, points)| (record, points.as_slice())))
}

/// How many records have their blob. None may have another.
fn hits(store: &SeekStore, set: &ShardSet) -> usize {
    let found = entries(set).into_iter().filter_map(|(record, points)| {
        store.get(&record).inspect(|found| assert!(*found == points, "record {}", record.id))
    });
    found.count()
}

#[test]
fn blobs_are_shared_at_once_and_take_under_six_per_cent() {
    let site = Site::new();
    let set = photos(&site);
    let [store, rank, other_feature] =
        ["image", "image", "mask"].map(|feature| SeekStore::open(&set, feature));
    assert_eq!(hits(&store, &set), 0);
    fill(&store, &set);
    assert_eq!([&store, &rank, &other_feature].map(|store| hits(store, &set)), [10, 10, 0]);

    let stored: u64 = site.cached(FILES).iter().map(|f| fs::metadata(f).unwrap().len()).sum();
    assert!(stored * 100 < set.shards().iter().map(|shard| shard.bytes() * 6).sum());
}

#[test]
fn a_blob_for_another_record_or_too_large_for_its_slot_is_a_miss() {
    let site = Site::new();
    let set = photos(&site);
    let store = SeekStore::open(&set, "image");
    fill(&store, &set);
    let mut record = set.locate(2).unwrap();
    store.put([(&record, &[1; 100][..])]);
    record.extent.checksum ^= 1;
    assert_eq!(store.get(&record), None);
    assert_eq!(hits(&store, &set), 10);
}

#[test]
fn damage_is_a_miss_until_it_is_overwritten() {
    let site = Site::new();
    let set = photos(&site);
    let store = SeekStore::open(&set, "image");
    fill(&store, &set);
    let file = site.cached(FILES).remove(0);
    for byte in [0, 1, 3, 5, 8, 5000, 40_000] {
        flip_bit(&file, byte);
        assert_eq!(hits(&store, &set), 9, "byte {byte}");
        fill(&store, &set);
    }
    fs::File::options().write(true).open(&file).unwrap().set_len(30_000).unwrap();
    assert_eq!(hits(&store, &set), 8);
    fs::remove_dir_all(site.cache().path()).unwrap();
    assert_eq!(hits(&SeekStore::open(&set, "image"), &set), 0);
    fill(&store, &set);
    assert_eq!(hits(&store, &set), 10);
}

#[test]
fn eight_writers_and_readers_at_once_see_no_wrong_blob() {
    let site = Site::new();
    let set = photos(&site);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let store = SeekStore::open(&set, "image");
                for _ in 0..20 {
                    hits(&store, &set);
                    fill(&store, &set);
                }
            });
        }
    });
    assert_eq!(hits(&SeekStore::open(&set, "image"), &set), 10);
}

#[test]
fn another_host_uses_exported_seek_points_even_without_a_cache() {
    let (here, there) = (Site::new(), Site::new());
    let set = photos(&here);
    let store = SeekStore::open(&set, "image");
    assert!(store.export().unwrap().is_empty());
    fill(&store, &set);
    assert_eq!(store.export().unwrap().len(), 2);
    fs::rename(here.path(".infeed"), there.path(".infeed")).unwrap();

    let set = photos_in(&there, there.blocked_cache());
    let store = SeekStore::open(&set, "image");
    fill(&store, &set);
    assert_eq!(hits(&store, &set), 10);

    let changed = there.open(&there.write("0", &shard(&payloads(9, &LENS[..1])))).unwrap();
    assert_eq!(hits(&SeekStore::open(&changed, "image"), &changed), 0);
}

#[test]
fn the_seek_format_is_version_one() {
    let site = Site::new();
    let set = site.open(&site.write("a", &shard(&payloads(0, &[50, 100])))).unwrap();
    let store = SeekStore::open(&set, "image");
    store.put([(&set.locate(1).unwrap(), &b"abc"[..])]);
    let file = store.export().unwrap().remove(0);
    let name = file.file_name().unwrap().to_str().unwrap();
    assert_eq!(
        (name, &*hex(&fs::read(&file).unwrap())),
        ("a.4f8cb17eaf664c63.seek-v1", "00000000000000000000000300000059b6debc616263")
    );
}

#[test]
fn seek_points_travel_with_their_records() {
    let site = Site::new();
    let set = photos(&site);
    let stores = ["mask", "image"].map(|feature| SeekStore::open(&set, feature));
    fill(&stores[1], &set);
    let (stores, ids) = (Arc::<[_]>::from(stores), [8, 3, 4, 0, 3]);
    for mode in [IoMode::Mmap, IoMode::Read] {
        let reader = RecordReader::new(set.clone(), mode).with_seek_points(stores.clone());
        for (id, record) in ids.into_iter().zip(read_together(&reader, &ids)) {
            let (record, expected) = (record.unwrap(), entries(&set).remove(id as usize).1);
            assert_eq!(record.seek_points(), [(1, expected.to_vec())]);
        }
    }
}

#[test]
fn seek_points_stay_within_the_limit_and_evict_only_other_datasets() {
    let site = Site::new();
    let bytes = || site.cached(FILES).iter().map(|it| fs::metadata(it).unwrap().len()).sum::<u64>();
    // Each shard's seek points take 45 kB.
    let first = photos_in(&site, site.cache().with_limit(100_000));
    assert!(fill(&SeekStore::open(&first, "image"), &first));
    let second = photos_in(&site, site.cache().with_limit(100_000));
    let [mask, depth] = ["mask", "depth"].map(|feature| SeekStore::open(&second, feature));
    assert!(fill(&mask, &second) && !fill(&depth, &second));
    assert_eq!([hits(&mask, &second), hits(&depth, &second)], [10, 0]);
    assert_eq!(hits(&SeekStore::open(&first, "image"), &first), 0);
    assert!(bytes() <= 100_000);
    assert_eq!(site.cached("index-v1").len(), 2);
}
