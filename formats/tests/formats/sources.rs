//! A source in another format, written as `docs/architecture.md` says, among TFRecord shards.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_formats::{
    Example, ExampleBuilder, Extent, Format, RecordReader, RecordSource, ShardSet, Summary,
};
use infeed_storage::{Compression, Error, ErrorKind, Object, Result, Storage, StoredFile};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

/// A text file, with a record for each line.
struct Lines {
    file: StoredFile,
    extents: Vec<Extent>,
    fingerprint: u64,
}

impl Lines {
    fn open(path: &Path) -> Self {
        let storage = Storage::default();
        let (file, text) = (StoredFile::open(path, &storage).unwrap(), storage.read(path).unwrap());
        let mut end = 0;
        let extent = |line: &[u8]| {
            let len = line.len() as u64;
            end += len;
            Extent { range: end - len..end, len, checksum: xxh3_64(line) as u32 }
        };
        let extents = text.split_inclusive(|&byte| byte == b'\n').map(extent).collect();
        Self { file, extents, fingerprint: xxh3_64(&text) }
    }
}

impl RecordSource for Lines {
    /// A real source adds a format of its own.
    fn format(&self) -> Format {
        Format::Tfrecord
    }

    fn file(&self) -> &StoredFile {
        &self.file
    }

    fn summary(&self) -> Summary {
        Summary {
            records: self.extents.len() as u64,
            fingerprint: self.fingerprint,
            largest_record: self.extents.iter().map(|it| it.len).max().unwrap_or(0),
            lost_bytes: 0,
            compression: Compression::None,
        }
    }

    fn object(&self) -> &Arc<dyn Object> {
        self.file.object()
    }

    fn extent(&self, record: u64) -> Result<Extent> {
        Ok(self.extents[record as usize].clone())
    }

    fn payload<'a>(&self, record: u64, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let is_intact = xxh3_64(bytes) as u32 == self.extents[record as usize].checksum;
        is_intact
            .then(|| ExampleBuilder::new().bytes("text", [bytes.trim_ascii_end()]).encode().into())
    }

    fn explain(&self, record: u64, _: &[u8]) -> Error {
        Error::new(ErrorKind::Io, format_args!("line {record}"), "it has changed")
    }

    fn export_index(&self) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

#[test]
fn another_format_is_read_beside_tfrecords_in_every_way() {
    let site = Site::new();
    let examples = ["one", "two"].map(|text| ExampleBuilder::new().bytes("text", [text]).encode());
    let records = site.open(&site.write("a.tfrec", &shard(&examples))).unwrap();
    let lines = site.write("b.txt", b"three\n\nfive\nsix");
    let sources = [Arc::clone(records.shards()[0].source()), Arc::new(Lines::open(&lines))];
    let set = Arc::new(ShardSet::of(sources, site.cache()));

    let text = |payload: Vec<u8>| {
        Example::parse(&payload).unwrap().get("text").unwrap().bytes().next().unwrap().to_vec()
    };
    let (ids, expected) =
        ([5, 0, 3, 2, 1, 4], ["six", "one", "", "three", "two", "five"].map(Vec::from));
    for mode in MODES {
        let read = read_together(&RecordReader::new(Arc::clone(&set), mode), &ids).into_iter();
        assert!(read.map(|it| text(payload_of(&set, &it.unwrap()).unwrap())).eq(expected.clone()));
    }
    assert!(
        set.fetch_all(ids.into_iter()).map(|it| text(it.unwrap().to_vec().unwrap())).eq(expected)
    );
    flip_bit(&lines, 0);
    assert_fails(set.fetch(2).unwrap().to_vec(), ErrorKind::Io, &["line 0: it has changed"]);
}
