//! Values that stay in their file: where they are, and reading them from there.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use infeed_storage::{Access, Chunk, IoMode, Object, Pending, Piece, make_resident};
use parquet::basic::{CompressionCodec, Type as PhysicalType};
use parquet::column::page::PageReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescriptor, Type};

use crate::spliced::{Filler, Hole, Holes};

/// In the order of their numbers in the format.
const CODECS: [CompressionCodec; 8] = {
    use CompressionCodec::*;
    [UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4, ZSTD, LZ4_RAW]
};
/// Values share a read across the few bytes of a length or a page's header.
const WIDEST_GAP: u64 = 256;

/// Where some plain bytes lie.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    /// The bytes themselves, or their compressed page with its header.
    stored: Range<u64>,
    codec: CompressionCodec,
    /// Where they start in that page, once it is decompressed.
    offset: u64,
}

impl Address {
    pub fn plain(stored: Range<u64>) -> Self {
        Self::page(stored, CompressionCodec::UNCOMPRESSED)
    }

    pub fn page(stored: Range<u64>, codec: CompressionCodec) -> Self {
        Self { stored, codec, offset: 0 }
    }

    pub fn part(&self, offset: usize, len: usize) -> Self {
        let start = self.stored.start + offset as u64;
        match self.page_len() {
            Some(_) => Self { offset: offset as u64, ..self.clone() },
            None => Self::plain(start..start + len as u64),
        }
    }

    /// The length of the page that must be decompressed to reach it, if any.
    pub fn page_len(&self) -> Option<u64> {
        (self.codec != CompressionCodec::UNCOMPRESSED).then(|| self.stored.end - self.stored.start)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let codec = CODECS.iter().take_while(|&&it| it != self.codec).count() as u64;
        [self.stored.start, self.stored.end, self.offset, codec].map(u64::to_le_bytes).concat()
    }

    fn parse(bytes: &[u8], file_len: u64) -> Option<Self> {
        let words: [[u8; 8]; 4] = bytes.as_chunks().0.try_into().ok()?;
        let [start, end, offset, codec] = words.map(u64::from_le_bytes);
        let codec = *CODECS.get(codec as usize)?;
        (start <= end && end <= file_len).then_some(Self { stored: start..end, codec, offset })
    }
}

/// The values in one file.
pub struct InFile {
    pub object: Arc<dyn Object>,
    /// The longest compressed page that holds any.
    pub longest_page: u64,
}

/// A stretch of the file that some holes need.
struct Run {
    range: Range<u64>,
    pending: Option<Pending>,
    bytes: Chunk,
}

impl Holes for InFile {
    fn access(&self, mode: IoMode) -> Access {
        Access { working_bytes: 3 * self.longest_page as usize, ..self.object.access(mode) }
    }

    fn start(self: Arc<Self>, holes: &mut dyn Iterator<Item = Hole>) -> Filler {
        let addresses = holes.filter_map(|hole| Address::parse(hole.address, self.object.size()));
        let mut runs: Vec<_> = merged(addresses.map(|it| it.stored).collect())
            .map(|range| {
                // A local read is put off, since it takes its memory as it starts.
                let is_remote = self.object.access(IoMode::Auto).is_remote;
                let pending = is_remote.then(|| self.request(&range));
                Run { range, pending, bytes: Chunk::Owned(Vec::new()) }
            })
            .collect();
        let mut pages = Vec::<(Range<u64>, Bytes)>::new();
        Box::new(move |hole, out| {
            let damaged = || io::Error::new(io::ErrorKind::InvalidData, "its page is damaged");
            let Address { stored, codec, offset } =
                Address::parse(hole.address, self.object.size()).ok_or_else(damaged)?;
            let at = runs.partition_point(|run| run.range.end < stored.end);
            let bytes = self.bytes_of(&mut runs[at], &stored)?;
            if codec == CompressionCodec::UNCOMPRESSED {
                out.extend_from_slice(bytes);
                return Ok(());
            }
            if !pages.iter().any(|(range, _)| *range == stored) {
                // One for each column of images, or a dictionary and a page beside it.
                pages.drain(..pages.len().saturating_sub(1));
                pages.push((stored.clone(), decompress(bytes, codec).ok_or_else(damaged)?));
            }
            let page = pages.iter().find(|(range, _)| *range == stored).map(|(_, page)| page);
            let value = page.and_then(|page| page.get(offset as usize..)?.get(..hole.len as usize));
            out.extend_from_slice(value.ok_or_else(damaged)?);
            Ok(())
        })
    }

    fn was_modified(&self) -> bool {
        self.object.was_modified()
    }
}

impl InFile {
    fn request(&self, range: &Range<u64>) -> Pending {
        Arc::clone(&self.object).read(vec![Piece { number: 0, range: range.clone() }])
    }

    fn bytes_of<'a>(&self, run: &'a mut Run, part: &Range<u64>) -> io::Result<&'a [u8]> {
        let Range { start, end } = run.range;
        if run.bytes.is_empty() {
            let is_mapped = self.object.access(IoMode::Auto).is_mapped;
            run.bytes = match if is_mapped { self.object.map()? } else { None } {
                Some(mapping) => Chunk::Mapped(Arc::clone(mapping), start as usize..end as usize),
                None => {
                    let pending = run.pending.take().unwrap_or_else(|| self.request(&run.range));
                    Chunk::Owned(pending()?.remove(0))
                }
            };
            make_resident([&run.bytes].into_iter());
        }
        Ok(&run.bytes[(part.start - start) as usize..(part.end - start) as usize])
    }
}

fn merged(mut ranges: Vec<Range<u64>>) -> impl Iterator<Item = Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, run| {
        let continues = next.start <= run.end + WIDEST_GAP;
        if continues {
            run.end = run.end.max(next.end);
        }
        continues
    });
    ranges.into_iter()
}

/// The plain bytes of a page. The library keeps its codecs to itself, so it is given the page as
/// a column of its own.
fn decompress(page: &[u8], codec: CompressionCodec) -> Option<Bytes> {
    let read = || -> Result<_, ParquetError> {
        let kind = Type::primitive_type_builder("", PhysicalType::BYTE_ARRAY).build()?;
        let column = ColumnDescriptor::new(kind.into(), 0, 0, "".into());
        let column = ColumnChunkMetaData::builder(column.into())
            .set_compression_codec(codec)
            .set_total_compressed_size(page.len() as i64)
            .build()?;
        SerializedPageReader::new(Bytes::copy_from_slice(page).into(), &column, 0, None)?
            .get_next_page()
    };
    Some(infeed_runtime::contain_panic(read).ok()?.ok()??.buffer().clone())
}
