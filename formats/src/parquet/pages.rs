//! A column's pages, with a note of where in the file each value lies.

use std::io::{self, Cursor};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use infeed_runtime::sync::Mutex;
use infeed_runtime::{Thousands, check_cancelled};
use infeed_storage::{Object, Piece};
use parquet::basic::CompressionCodec;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::holes::Address;
use crate::proto::wire::read_varint;

/// So much is read at a time, which keeps the requests to a bucket few.
const WINDOW: u64 = 4 << 20;
/// A page's header may hold the column's least and greatest value, which writers bound.
const LONGEST_HEADER: u64 = 64 << 10;

/// A stretch of a file that is read from front to back.
pub struct Stretch {
    object: Arc<dyn Object>,
    end: u64,
    /// The first failure of the storage, which the library would make look like damage.
    failure: Arc<Mutex<Option<io::Error>>>,
    window: Mutex<(u64, Bytes)>,
    /// What `get_bytes` gave last, and from where.
    last: Mutex<(u64, Bytes)>,
}

impl Stretch {
    pub fn new(
        object: &Arc<dyn Object>,
        end: u64,
        failure: &Arc<Mutex<Option<io::Error>>>,
    ) -> Self {
        let (object, failure) = (Arc::clone(object), Arc::clone(failure));
        Self {
            end: end.min(object.size()),
            object,
            failure,
            window: <_>::default(),
            last: <_>::default(),
        }
    }

    fn bytes(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.end {
            return Err(ParquetError::EOF("a part of it lies past its end".into()));
        }
        let mut window = self.window.lock();
        if range.start < window.0 || range.end > window.0 + window.1.len() as u64 {
            let range = range.start..range.end.max(self.end.min(range.start + WINDOW));
            let (start, piece) = (range.start, Piece { number: 0, range });
            let read =
                check_cancelled().and_then(|()| Arc::clone(&self.object).read(vec![piece])());
            let mut buffers = read.map_err(|error| {
                ParquetError::General(self.failure.lock().get_or_insert(error).to_string())
            })?;
            *window = (start, buffers.remove(0).into());
        }
        Ok(window.1.slice((range.start - window.0) as usize..(range.end - window.0) as usize))
    }
}

impl Length for Stretch {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for Stretch {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.bytes(start..self.end.min(start.saturating_add(LONGEST_HEADER))).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        let bytes = self.bytes(start..start.saturating_add(len as u64))?;
        *self.last.lock() = (start, bytes.clone());
        Ok(bytes)
    }
}

/// The pages that values may still point into: each one's plain bytes, and their address.
#[derive(Clone, Default)]
pub struct RecentPages(Arc<Mutex<Vec<(Page, Address)>>>);

impl RecentPages {
    /// Where a value lies, unless its encoding made it from several parts.
    pub fn address_of(&self, value: &[u8]) -> Option<Address> {
        self.0.lock().iter().rev().find_map(|(page, address)| {
            let offset = value.as_ptr().addr().checked_sub(page.buffer().as_ptr().addr())?;
            (offset + value.len() <= page.buffer().len()).then(|| address.part(offset, value.len()))
        })
    }

    /// Keeps only the dictionary and the page that is being read.
    pub fn forget_finished(&self) {
        let mut pages = self.0.lock();
        let last = pages.pop();
        pages.retain(|(page, _)| page.is_dictionary_page());
        pages.extend(last);
    }
}

/// The pages of one column of one row group.
pub struct Pages {
    inner: SerializedPageReader<Stretch>,
    stretch: Arc<Stretch>,
    codec: CompressionCodec,
    next_start: u64,
    most_plain_bytes: u64,
    recent: RecentPages,
}

impl Pages {
    /// A page that claims more than `limit` bytes is refused.
    pub fn new(
        object: &Arc<dyn Object>,
        failure: &Arc<Mutex<Option<io::Error>>>,
        (column, rows): (&ColumnChunkMetaData, usize),
        limit: u64,
        recent: RecentPages,
    ) -> Result<Self> {
        let offsets = [column.data_page_offset(), column.dictionary_page_offset().unwrap_or(0)];
        if offsets.into_iter().chain([column.compressed_size()]).any(i64::is_negative) {
            return Err(ParquetError::General("a column lies before the file's start".into()));
        }
        let ((start, len), codec) = (column.byte_range(), column.compression_codec());
        // Only these two codecs take all the memory that a page claims before they fill it.
        let most_plain_bytes = match codec {
            CompressionCodec::SNAPPY => limit.min(len.saturating_mul(32)),
            CompressionCodec::LZ4 | CompressionCodec::LZ4_RAW => limit.min(len.saturating_mul(256)),
            _ => limit,
        };
        let stretch = Arc::new(Stretch::new(object, start.saturating_add(len), failure));
        let inner = SerializedPageReader::new(Arc::clone(&stretch), column, rows, None)?;
        Ok(Self { inner, stretch, codec, next_start: start, most_plain_bytes, recent })
    }

    /// A header starts with the page's type and its plain length, each a tag and a zigzag varint.
    fn check_claim(&self) -> Result<()> {
        let header =
            self.stretch.bytes(self.next_start..self.stretch.end.min(self.next_start + 16))?;
        let [0x15, _, 0x15, len @ ..] = &header[..] else { return Ok(()) };
        match read_varint(&mut &len[..]).map(|zigzag| zigzag / 2) {
            Ok(len) if len > self.most_plain_bytes => Err(ParquetError::General(format!(
                "a page claims {} bytes, more than its column can hold or max_record_bytes allows",
                Thousands(len)
            ))),
            _ => Ok(()),
        }
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.check_claim()?;
        let Some(page) = self.inner.get_next_page()? else { return Ok(None) };
        let (start, stored) = self.stretch.last.lock().clone();
        let end = start + stored.len() as u64;
        let address = match page.buffer().as_ptr() == stored.as_ptr() {
            true => Address::plain(start..end),
            false => Address::page(self.next_start..end, self.codec),
        };
        self.next_start = end;
        self.recent.0.lock().push((page.clone(), address));
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.inner.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.inner.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
