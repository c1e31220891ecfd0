//! Finding the samples of a tar file.
//!
//! Tar has no checksum of a file's bytes, so the scan makes one for each sample. Saved states and
//! seek points depend on it, and it shows any damage that comes later.

use std::collections::HashSet;
use std::io;
use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};
use infeed_storage::Stream;
use xxhash_rust::xxh3::xxh3_64;

use super::member::{self, BLOCK, Blocks, Found};
use super::split_name;
use crate::lookahead::Lookahead;
use crate::span::{Content, Span, refusal};

/// The sample whose files are being passed.
struct Sample {
    key: String,
    range: Range<u64>,
    checksum: Digest,
    names: HashSet<String>,
}

pub fn checksum() -> Digest {
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}

/// Calls `visit` with each sample's span.
pub fn scan(stream: &mut dyn Stream, mut visit: impl FnMut(Span)) -> io::Result<()> {
    let (mut file, mut offset) = (Lookahead::new(stream), 0);
    let (mut sample, mut keys) = (None::<Sample>, HashSet::new());
    // Where the stretch began that is being lost. It takes in both samples that may have a part there.
    let mut lost = None::<u64>;
    let (mut zeros, mut has_files) = (0, false);
    loop {
        let found = member::read(&mut file, offset)?;
        has_files |= matches!(found, Found::Unwanted(_));
        if zeros > 0 && !matches!(found, Found::Zeros) && !is_ending(zeros, offset) {
            lost = lost.or(sample.take().map(|it| it.range.start)).or(Some(offset - zeros));
        }
        let is_closed = zeros > 0;
        zeros = if matches!(found, Found::Zeros) { zeros + BLOCK } else { 0 };
        let sample_start = sample.as_ref().map(|it| it.range.start);
        let (name, data) = match found {
            Found::File { name, data } => (name, data),
            Found::Unwanted(end) | Found::Other(end) => {
                offset = end;
                continue;
            }
            Found::Zeros => {
                offset += BLOCK;
                continue;
            }
            Found::End if is_closed => break,
            // An archive ends with zeros, so without them some of its last sample may be gone.
            Found::End | Found::Truncated => {
                let start = lost.or(sample_start).unwrap_or(offset.min(file.len));
                visit(Span::lost(start, file.len.max(start + 1), Content::Truncated));
                return Ok(());
            }
            Found::BadHeader => {
                (lost, sample) = (lost.or(sample_start).or(Some(offset)), None);
                offset += BLOCK;
                continue;
            }
        };
        let key = split_name(&name).0;
        if sample.as_ref().is_none_or(|sample| sample.key != key) {
            match (sample.take(), lost) {
                (Some(_), Some(start)) => {
                    visit(Span::lost(start, offset, Content::BadHeader));
                    lost = None;
                }
                (Some(whole), None) => visit(whole.span()),
                (None, _) => {}
            }
            if !keys.insert(xxh3_64(key.as_bytes())) && lost.is_none() {
                return Err(refusal(format_args!(
                    "the files of the sample {key:?} are not neighbours; pack them again with `tar \
                     --sort=name`, or read it with `folder`"
                )));
            }
            let (range, names) = (offset..offset, HashSet::new());
            sample = Some(Sample { key: key.into(), range, checksum: checksum(), names });
        }
        let current = sample.as_mut().expect("it has just been made");
        current.extend_to(data.end, &mut file)?;
        if !current.names.insert(name.clone()) {
            return Err(refusal(format_args!("it holds {name:?} twice; pack it again with one")));
        }
        offset = data.end.next_multiple_of(BLOCK);
    }
    match lost {
        None if has_files && keys.is_empty() => {
            return Err(refusal(
                "none of its files belongs to a sample: all are hidden or have no extension",
            ));
        }
        Some(start) => visit(Span::lost(start, file.len, Content::BadHeader)),
        None => sample.into_iter().for_each(|sample| visit(sample.span())),
    }
    Ok(())
}

/// Whether so many zeros before `end` are what closes an archive: two blocks, and padding up to a
/// multiple of 20 blocks. Others lie where members were, as in a download that broke off.
fn is_ending(zeros: u64, end: u64) -> bool {
    zeros == 2 * BLOCK || (2 * BLOCK..22 * BLOCK).contains(&zeros) && end.is_multiple_of(20 * BLOCK)
}

impl Sample {
    fn extend_to(&mut self, end: u64, file: &mut Lookahead) -> io::Result<()> {
        while self.range.end < end {
            let bytes = file.at(self.range.end, 1)?;
            let bytes = &bytes[..bytes.len().min((end - self.range.end) as usize)];
            if bytes.is_empty() {
                break;
            }
            self.checksum.update(bytes);
            self.range.end += bytes.len() as u64;
        }
        Ok(())
    }

    /// The headers stand in for what the payload adds to the files' own bytes.
    fn span(self) -> Span {
        let Range { start, end } = self.range;
        let content = Content::Record(self.checksum.finalize() as u32);
        Span { start, end, content, len: end - start }
    }
}
