use std::fs;

use infeed_storage::Kind;

use crate::support::*;

#[test]
fn a_blob_comes_back_whole_or_not_at_all() {
    let site = Site::new();
    let cache = site.cache();
    cache.store(Kind::Column, 7, b"old");
    cache.store(Kind::Column, 7, b"new");
    assert_eq!(site.cache().load(Kind::Column, 7).unwrap(), b"new");
    assert_eq!((cache.load(Kind::Column, 8), cache.load(Kind::Index, 7)), (None, None));

    let path = site.path("cache/columns-v1/0000000000000007");
    let clean = fs::read(&path).unwrap();
    assert_eq!(hex(&clean), "6e6577cdabbaabbe65f236696e6664626c6231", "the format is version one");
    for byte in 0..clean.len() {
        fs::write(&path, &clean).unwrap();
        flip_bit(&path, byte);
        assert_eq!(cache.load(Kind::Column, 7), None);
        fs::write(&path, &clean[..byte]).unwrap();
        assert_eq!(cache.load(Kind::Column, 7), None);
    }
}

#[test]
fn an_unwritable_cache_keeps_nothing() {
    let site = Site::new();
    let cache = site.blocked_cache();
    cache.store(Kind::Column, 7, b"lost");
    assert_eq!(cache.load(Kind::Column, 7), None);
}
