//! Copying a file whose chunks hold several records, since each would cost all of its chunk.

use std::io::{self, Write};

use infeed_runtime::Thousands;
use infeed_storage::Stream;

use super::chunk::ChunkBytes;
use super::codec::Records;
use super::scan::{Chunk, Chunks, State};
use crate::RecordWriter;
use crate::span::refusal;
use crate::tfrecord::frame;

/// Writes the records as a TFRecord file, with a damaged one for each that is lost.
pub fn regroup(stream: &mut dyn Stream, longest: u64, mut out: impl Write) -> io::Result<()> {
    let mut chunks = Chunks::new(stream)?;
    while let Some(Chunk { start, state, .. }) = chunks.next()? {
        let file = &mut chunks.file;
        let lost = match state {
            // Two passes, since a chunk may take gigabytes.
            State::Intact(it) if ChunkBytes::data(file, start, it).has_hash(it.data_hash)? => {
                let malformed = |error: io::Error| match infeed_storage::is_bad_stream(&error) {
                    true => {
                        refusal(format_args!("the chunk at byte {start} is malformed ({error})"))
                    }
                    false => error,
                };
                let mut records =
                    Records::new(ChunkBytes::data(file, start, it), it).map_err(malformed)?;
                for len in std::mem::take(&mut records.lens) {
                    if len > longest {
                        return Err(refusal(format_args!(
                            "a record has {} bytes, more than max_record_bytes ({}); raise that \
                             limit to read it",
                            Thousands(len),
                            Thousands(longest)
                        )));
                    }
                    RecordWriter::new(&mut out).write(&records.read(len).map_err(malformed)?)?;
                }
                0
            }
            State::Intact(header) => header.records,
            State::Damaged(records) => records,
            State::Lost(_) => {
                out.write_all(&frame::Header::new(1).to_bytes())?;
                0
            }
        };
        let damaged = [&frame::Header::new(0).to_bytes()[..], &[0; frame::TRAILER]].concat();
        (0..lost).try_for_each(|_| out.write_all(&damaged))?;
    }
    out.flush()
}
