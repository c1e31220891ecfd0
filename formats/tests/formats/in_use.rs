//! Shards that change under an open set, with records already fetched.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use infeed_formats::RecordReader;
use infeed_storage::{ErrorKind, IoMode};

use crate::support::*;

const LENS: [usize; 4] = [20_000; 4];

fn assert_noticed(change: impl Fn(&Site, &Path), phrase: &str) {
    for mode in [IoMode::Mmap, IoMode::Read] {
        let site = Site::new();
        let records = payloads(0, &LENS);
        let path = site.write("a.tfrec", &shard(&records));
        edit(&path).set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let (set, untouched) = (site.open(&path).unwrap(), site.open(&path).unwrap());
        let queued = read_together(&RecordReader::new(set.clone(), mode), &[2]).remove(0).unwrap();

        change(&site, &path);
        // What is in memory already is either right or an error.
        match payload_of(&set, &queued) {
            Ok(payload) => assert_eq!(payload, records[2]),
            error => assert_fails(error, ErrorKind::Io, &["a.tfrec, record 2", phrase]),
        }
        assert_fails(read(&untouched, 3, mode), ErrorKind::Io, &["a.tfrec, record 3", phrase]);
        // A mapping outlives its file's name, and the file is looked at for every 64th record.
        let later = (0..64).map(|_| read(&set, 3, mode));
        let first_wrong = later.into_iter().find(|it| it.as_ref() != Ok(&records[3])).unwrap();
        assert_fails(first_wrong, ErrorKind::Io, &["a.tfrec, record 3", phrase]);
    }
}

fn edit(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

#[test]
fn shrinking_is_an_error_and_not_a_signal() {
    assert_noticed(|_, path| edit(path).set_len(100).unwrap(), "shrank from 80,064 to 100 bytes");
}

#[test]
fn vanishing_is_an_error() {
    assert_noticed(|_, path| fs::remove_file(path).unwrap(), "vanished");
}

#[test]
fn replacement_is_an_error() {
    let replace = |site: &Site, path: &Path| {
        fs::rename(site.write("new", &shard(&payloads(1, &LENS))), path).unwrap();
    };
    assert_noticed(replace, "was replaced");
}

#[test]
fn rewriting_in_place_is_an_error_that_cannot_be_masked() {
    for lens in [LENS, [30_000; 4]] {
        let bytes = shard(&payloads(1, &lens));
        assert_noticed(|_, path| fs::write(path, &bytes).unwrap(), "was rewritten");
    }
}

#[test]
fn touching_or_appending_is_harmless() {
    let site = Site::new();
    let records = payloads(0, &LENS);
    let path = site.write("a", &shard(&records));
    let set = site.open(&path).unwrap();
    edit(&path).write_all_at(&shard(&records), set.shards()[0].bytes()).unwrap();
    for mode in MODES {
        assert_eq!(read_all(&set, mode), records);
    }
}
