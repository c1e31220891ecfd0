//! Records that a program makes on demand, such as the items of a Python object.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_runtime::check_cancelled;
use infeed_storage::{
    Access, Compression, Error, ErrorKind, IoMode, Object, Pending, Piece, Result, StoredFile,
    Stream,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::place::name_record;
use crate::{Extent, Format, RecordSource, Summary};

/// The records whose sizes stand for those of all.
const MEASURED: u64 = 4;
/// What a buffer ends with, to say whether a payload or a complaint comes before.
const PAYLOAD: u8 = 0;
const COMPLAINT: u8 = 1;

/// What makes the records.
pub trait Producer: Send + Sync {
    /// What messages call it.
    fn name(&self) -> String;

    /// The number of records.
    fn records(&self) -> io::Result<u64>;

    /// A serialised example. An error of the kind `InvalidData` makes it a bad record.
    fn record(&self, number: u64) -> io::Result<Vec<u8>>;
}

/// A [`Producer`] as a source. Reader threads call it, as they would wait for storage.
pub struct Computed {
    file: StoredFile,
    records: u64,
    /// What each record is taken to need.
    record_len: u64,
}

struct Calls {
    producer: Arc<dyn Producer>,
    size: u64,
}

impl Computed {
    /// `key` must be new for each producer, since cached columns are found by it.
    pub fn open(producer: Arc<dyn Producer>, key: &str) -> Result<Self> {
        let name = producer.name();
        let unreadable = |error| Error::unreadable(Path::new(&name), error);
        let (records, mut longest) = (producer.records().map_err(unreadable)?, 0);
        for number in (0..records).step_by(records.div_ceil(MEASURED).max(1) as usize) {
            longest = longest.max(call(&*producer, number).map_err(unreadable)?.len() as u64);
        }
        let record_len = 2 * longest + 2;
        let calls = Arc::new(Calls { producer, size: records.saturating_mul(record_len) });
        let file = StoredFile::of(Path::new(&name), xxh3_64(key.as_bytes()), calls);
        Ok(Self { file, records, record_len })
    }
}

fn call(producer: &dyn Producer, number: u64) -> io::Result<Vec<u8>> {
    check_cancelled()?;
    let (mut bytes, end) = match producer.record(number) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            (error.to_string().into(), COMPLAINT)
        }
        payload => (payload?, PAYLOAD),
    };
    bytes.reserve_exact(1);
    bytes.push(end);
    Ok(bytes)
}

impl Object for Calls {
    fn size(&self) -> u64 {
        self.size
    }

    fn access(&self, _: IoMode) -> Access {
        Access::default()
    }

    fn read(self: Arc<Self>, pieces: Vec<Piece>) -> Pending {
        Box::new(move || pieces.iter().map(|piece| call(&*self.producer, piece.number)).collect())
    }

    fn stream(&self, _: usize) -> io::Result<Box<dyn Stream + '_>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl RecordSource for Computed {
    fn format(&self) -> Format {
        Format::Computed
    }

    fn file(&self) -> &StoredFile {
        &self.file
    }

    /// Nothing but their number is known of the records without making them all.
    fn summary(&self) -> Summary {
        Summary {
            records: self.records,
            fingerprint: xxh3_64(&self.records.to_le_bytes()),
            largest_record: self.record_len,
            lost_bytes: 0,
            compression: Compression::None,
        }
    }

    fn object(&self) -> &Arc<dyn Object> {
        self.file.object()
    }

    /// One byte leaves no room for seek points, which no checksum would tie to their image.
    fn extent(&self, record: u64) -> Result<Extent> {
        let start = record * self.record_len;
        Ok(Extent { range: start..start + 1, len: self.record_len, checksum: 0 })
    }

    fn place(&self, record: u64) -> Option<String> {
        Some(name_record(self.file.path(), record, None))
    }

    fn payload<'a>(&self, _: u64, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        bytes.strip_suffix(&[PAYLOAD]).map(Cow::Borrowed)
    }

    fn explain(&self, record: u64, bytes: &[u8]) -> Error {
        let complaint = String::from_utf8_lossy(bytes.strip_suffix(&[COMPLAINT]).unwrap_or(bytes));
        Error::new(ErrorKind::Damaged, name_record(self.file.path(), record, None), complaint)
    }

    fn export_index(&self) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}
