//! Writing ArrayRecord files.

use std::io::{self, Write};

use super::chunk::{BLOCK, HEADER, Header, PADDING, RECORDS, SIGNATURE, hashed, parts};
use super::codec;
use super::footer::{self, Entry};
use crate::proto::builder::put_varint;

/// Writes one uncompressed record in each chunk, as random access wants it. Images would not shrink.
///
/// It holds no sink, so each call must be given the same one.
#[derive(Default)]
pub struct ArrayRecordWriter {
    position: u64,
    entries: Vec<Entry>,
}

impl ArrayRecordWriter {
    /// Appends one record.
    pub fn write(&mut self, sink: &mut impl Write, record: &[u8]) -> io::Result<()> {
        let start = self.write_records(sink, &[record])?;
        self.entries.push(Entry { start, decoded_len: record.len() as u64, records: 1 });
        Ok(())
    }

    /// Ends the file.
    pub fn finish(&mut self, sink: &mut impl Write) -> io::Result<()> {
        let footer_start = self.write_records(sink, &footer::encode(&self.entries))?;
        self.fill_block(sink)?;
        self.write_records(sink, &footer::encode_postscript(footer_start))?;
        self.fill_block(sink)
    }

    /// Returns where their chunk starts.
    fn write_records(
        &mut self,
        sink: &mut impl Write,
        records: &[impl AsRef<[u8]>],
    ) -> io::Result<u64> {
        if self.position == 0 {
            self.write_chunk(sink, Header::of(SIGNATURE, &[], 0, 0), &[])?;
        }
        let (start, mut lens, mut data) = (self.position, Vec::new(), vec![codec::NONE]);
        let records = records.iter().map(AsRef::as_ref);
        records.clone().for_each(|record| put_varint(&mut lens, record.len() as u64));
        put_varint(&mut data, lens.len() as u64);
        data.extend(lens);
        let (count, values_start) = (records.len() as u64, data.len());
        records.for_each(|record| data.extend_from_slice(record));
        let header = Header::of(RECORDS, &data, count, (data.len() - values_start) as u64);
        self.write_chunk(sink, header, &data).map(|()| start)
    }

    /// Pads up to the end of this block, or of the next if no chunk fits.
    fn fill_block(&mut self, sink: &mut impl Write) -> io::Result<()> {
        let room = self.position.wrapping_neg() % BLOCK;
        if room == 0 {
            return Ok(());
        }
        let next_block = if room < HEADER as u64 { BLOCK - super::chunk::BLOCK_HEADER } else { 0 };
        let zeros = vec![0; (room + next_block) as usize - HEADER];
        self.write_chunk(sink, Header::of(PADDING, &zeros, 0, 0), &zeros)
    }

    /// Each record's length takes a byte of the data, so the chunk needs no padding of its own.
    fn write_chunk(
        &mut self,
        sink: &mut impl Write,
        header: Header,
        data: &[u8],
    ) -> io::Result<()> {
        let (start, end) = (self.position, header.end(self.position));
        for mut bytes in [&header.to_bytes()[..], data] {
            for part in parts(self.position, bytes.len() as u64) {
                if part.start != self.position {
                    sink.write_all(&hashed(&[self.position - start, end - self.position]))?;
                }
                let (now, later) = bytes.split_at((part.end - part.start) as usize);
                sink.write_all(now)?;
                (bytes, self.position) = (later, part.end);
            }
        }
        Ok(())
    }
}
