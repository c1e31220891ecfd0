use std::sync::Arc;
use std::{fs, thread};

use infeed_formats::{IoMode, SeekStore, ShardSet};

use crate::support::*;

const FILES: &str = "seek-v1";
const LENS: [usize; 5] = [100_000, 0, 999, 700_000, 20_001];

fn photos(site: &Site) -> Arc<ShardSet> {
    let paths = [0, 1].map(|seed| site.write(&format!("{seed}"), &shard(&payloads(seed, &LENS))));
    Arc::new(ShardSet::open(&paths, &site.options()).unwrap())
}

/// For each record: its id, its checksum, and the largest blob that must fit.
fn entries(set: &ShardSet) -> Vec<(u64, u32, Vec<u8>)> {
    let entry = |id| {
        let checksum = set.fetch(id, IoMode::Auto).unwrap().checksum();
        (id, checksum, noise(id, set.record_len(id) as usize * 55 / 1000))
    };
    (0..set.len()).map(entry).collect()
}

fn fill(store: &SeekStore, set: &ShardSet) {
    for (id, checksum, points) in entries(set) {
        store.put(id, checksum, &points);
    }
}

/// How many records have their blob. None may have another.
fn hits(store: &SeekStore, set: &ShardSet) -> usize {
    let found = entries(set).into_iter().filter_map(|(id, checksum, points)| {
        store.get(id, checksum).inspect(|found| assert!(*found == points, "record {id}"))
    });
    found.count()
}

#[test]
fn blobs_are_shared_at_once_and_take_under_six_per_cent() {
    let site = Site::new();
    let set = photos(&site);
    let [store, rank, other_feature] =
        ["image", "image", "mask"].map(|feature| SeekStore::open(&set, &site.cache(), feature));
    assert_eq!(hits(&rank, &set), 0);
    fill(&store, &set);
    assert_eq!([&store, &rank, &other_feature].map(|store| hits(store, &set)), [10, 10, 0]);

    let stored: u64 = site.cached(FILES).iter().map(|f| fs::metadata(f).unwrap().len()).sum();
    assert!(stored * 100 < set.shards().iter().map(|shard| shard.bytes() * 6).sum());
}

#[test]
fn a_blob_for_another_record_or_too_large_for_its_slot_is_a_miss() {
    let site = Site::new();
    let set = photos(&site);
    let store = SeekStore::open(&set, &site.cache(), "image");
    fill(&store, &set);
    let (id, checksum, _) = entries(&set).remove(2);
    assert_eq!(store.get(id, checksum ^ 1), None);
    store.put(id, checksum, &[1; 100]);
    assert_eq!(hits(&store, &set), 10);
}

#[test]
fn damage_is_a_miss_until_it_is_overwritten() {
    let site = Site::new();
    let set = photos(&site);
    let store = SeekStore::open(&set, &site.cache(), "image");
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
    assert_eq!(hits(&store, &set), 0);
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
                let store = SeekStore::open(&set, &site.cache(), "image");
                for _ in 0..20 {
                    hits(&store, &set);
                    fill(&store, &set);
                }
            });
        }
    });
    assert_eq!(hits(&SeekStore::open(&set, &site.cache(), "image"), &set), 10);
}

#[test]
fn another_host_uses_exported_seek_points_even_without_a_cache() {
    let (here, there) = (Site::new(), Site::new());
    let set = photos(&here);
    let store = SeekStore::open(&set, &here.cache(), "image");
    assert!(store.export().unwrap().is_empty());
    fill(&store, &set);
    assert_eq!(store.export().unwrap().len(), 2);
    fs::rename(here.path(".infeed"), there.path(".infeed")).unwrap();

    let set = photos(&there);
    let store = SeekStore::open(&set, &there.blocked_cache(), "image");
    fill(&store, &set);
    assert_eq!(hits(&store, &set), 10);

    let changed =
        Arc::new(there.open(&there.write("0", &shard(&payloads(9, &LENS[..1])))).unwrap());
    assert_eq!(hits(&SeekStore::open(&changed, &there.cache(), "image"), &changed), 0);
}

#[test]
fn the_seek_format_is_version_one() {
    let site = Site::new();
    let set = Arc::new(site.open(&site.write("a", &shard(&payloads(0, &[50, 100])))).unwrap());
    let store = SeekStore::open(&set, &site.cache(), "image");
    store.put(1, entries(&set)[1].1, b"abc");
    let file = store.export().unwrap().remove(0);
    let name = file.file_name().unwrap().to_str().unwrap();
    assert_eq!(
        (name, &*hex(&fs::read(&file).unwrap())),
        ("a.4f8cb17eaf664c63.seek-v1", "00000000000000000000000300000059b6debc616263")
    );
}
