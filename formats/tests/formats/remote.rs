//! Shards on a web server whose answers may be harmed on their way.

#[allow(dead_code, reason = "the storage tests use the rest")]
#[path = "../../../storage/tests/storage/script.rs"]
mod script;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use infeed_formats::RecordReader;
use infeed_storage::{ErrorKind, IoMode};

use crate::support::{Site, assert_fails, open_all, payloads, read_together, shard};
use script::Script;

/// Serves a shard, with a bit of one byte flipped in as many answers as the counter says. Only
/// answers that hold the shard's last byte count, which spares those that tell its format.
fn flaky(bytes: Vec<u8>, byte: usize) -> (String, Arc<AtomicUsize>) {
    let (mut harmed, counter) = (bytes.clone(), Arc::new(AtomicUsize::new(0)));
    harmed[byte] ^= 1;
    let (left, end) = (Arc::clone(&counter), format!("-{}", bytes.len() - 1));
    let server = Script::start(move |it| match it.target.starts_with("/a?") {
        false => it.answer(404, "", b""),
        true if it.header("range").is_some_and(|range| range.ends_with(&end))
            && left.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1)).is_ok() =>
        {
            it.serve(&harmed)
        }
        true => it.serve(&bytes),
    });
    (server.url("/a?sig=secret"), counter)
}

#[test]
fn a_record_is_damaged_only_if_a_second_copy_is_too() {
    let (site, payloads) = (Site::new(), payloads(1, &[200_000, 500]));
    let (url, harmed) = flaky(shard(&payloads), 200_300);
    let set = site.open(Path::new(&url)).unwrap();
    let reader = RecordReader::new(Arc::clone(&set), IoMode::Auto).with_disk_cache(u64::MAX);

    harmed.store(1, SeqCst);
    assert_eq!(set.fetch(1).unwrap().to_vec().unwrap(), payloads[1]);
    harmed.store(1, SeqCst);
    assert!(reader.read_verified(1).is_ok());

    harmed.store(2, SeqCst);
    assert_fails(set.fetch(1).unwrap().to_vec(), ErrorKind::Damaged, &["/a, record 1"]);
    harmed.store(2, SeqCst);
    assert_fails(reader.read_verified(1), ErrorKind::Damaged, &["/a, record 1"]);
    // The disk cache does not hand out the bad copy.
    let record = read_together(&reader, &[1]).remove(0).unwrap();
    assert_eq!(record.payload(set.source_of(&record.location)).unwrap(), &payloads[1][..]);
}

#[test]
fn a_shard_that_seems_damaged_is_scanned_again() {
    let (url, harmed) = flaky(shard(&payloads(1, &[200_000, 500])), 200_016);
    harmed.store(1, SeqCst);
    assert_eq!(Site::new().open(Path::new(&url)).unwrap().len(), 2);
    assert_eq!(harmed.swap(2, SeqCst), 0);
    assert_fails(Site::new().open(Path::new(&url)), ErrorKind::Invalid, &["length field"]);
}

#[test]
fn a_signed_source_resolves_to_names_without_its_query() {
    let server = Script::start(|it| match it.target.ends_with(".tfrec?sig=secret*") {
        true => it.serve(&shard(&payloads(1, &[10]))),
        false => it.answer(403, "", b""),
    });
    let paths = infeed_formats::resolve(&[server.url("/{8..9}.tfrec?sig=secret*")]).unwrap();
    assert_eq!(paths, ["/8.tfrec", "/9.tfrec"].map(|it| PathBuf::from(server.url(it))));
    assert_eq!(open_all(&paths, &Site::new().options()).unwrap().len(), 2);
}
