//! Prepares a file for the library decoder's strict mode.
//!
//! Only that mode reports damage, rather than filling in grey, but it also refuses harmless flaws
//! that libjpeg passes over. So it gets a copy without them.

use infeed_tensor::Size;

use super::header::{Header, Process};
use super::markers::{self, MAX_SCANS, Segment, len_before_marker, next_segment, truncated};
use super::standard_tables::STANDARD_TABLES;
use super::unsupported;
use crate::Error;

/// Ones, which are no Huffman code. The library would read zeros after a progressive scan that
/// ends too soon, and take them for data.
const TRIPWIRE: [u8; 8] = [0xFF, 0, 0xFF, 0, 0xFF, 0, 0xFF, 0];

/// The most bytes in a tidy copy.
pub(super) fn max_len(header: &Header) -> usize {
    header.file.len() + 512 + MAX_SCANS * TRIPWIRE.len()
}

/// A copy of a file for the library.
pub(super) struct Tidy {
    pub(super) file: Vec<u8>,
    /// Whether its last scan may have lost raw bits, for which the tripwire would stand in unnoticed.
    is_in_doubt: bool,
}

impl Tidy {
    /// Puts zeros after a doubtful last scan instead. If it is whole, that changes no pixel.
    pub(super) fn second_reading(mut self) -> Option<Vec<u8>> {
        let end = self.file.len() - 2;
        self.is_in_doubt.then(|| {
            self.file[end - TRIPWIRE.len()..end].fill(0);
            self.file
        })
    }
}

/// A copy with no junk or metadata, with the standard Huffman tables and with an end marker.
pub(super) fn tidy(header: &Header) -> Result<Tidy, Error> {
    let mut copy = Vec::with_capacity(max_len(header));
    copy.extend([0xFF, markers::START_OF_IMAGE]);
    for (class, tables) in (0..).zip(STANDARD_TABLES) {
        for (slot, table) in (0..).zip(tables) {
            push(&mut copy, markers::HUFFMAN_TABLES, &[&[class << 4 | slot], table]);
        }
    }
    let (mut rest, mut progress) = (&header.file[2..], Progress::default());
    let (mut is_in_doubt, mut restart_interval) = (false, 0);
    let has_end = loop {
        if len_before_marker(rest) == rest.len() {
            break false;
        }
        let Ok(Segment { marker, body }) = next_segment(&mut rest) else { break false };
        match marker {
            markers::END_OF_IMAGE => break true,
            markers::START_OF_IMAGE => break false,
            0xE0..=0xEF | 0xFE => {}
            _ => push(&mut copy, marker, &[body]),
        }
        if let (markers::RESTART_INTERVAL, &[high, low]) = (marker, body) {
            restart_interval = u16::from_be_bytes([high, low]).into();
        }
        if marker == markers::START_OF_SCAN {
            let (scan, after) = rest.split_at(len_before_marker(rest));
            copy.extend(scan);
            rest = after;
            progress.add_scan(header, body);
            if restart_interval > 0
                && header.process == Process::Progressive
                && restarts(scan) < (mcus(header, body) - 1) / restart_interval
            {
                return Err(truncated());
            }
            if progress.scans > MAX_SCANS {
                return Err(unsupported(format_args!("more than {MAX_SCANS} scans")));
            }
            if header.process == Process::Progressive && !header.is_arithmetic {
                copy.extend(TRIPWIRE);
                is_in_doubt = rest.is_empty();
            }
            if header.process != Process::Progressive && progress.is_finished(header) {
                break !after.is_empty();
            }
        }
    };
    // Without an end marker, only the scans can show that nothing is missing. Arithmetic ones
    // cannot: their decoder reads on as if zeros followed.
    let is_whole = match has_end {
        true => progress.is_started(header),
        false => progress.is_finished(header) && !header.is_arithmetic,
    };
    if !is_whole {
        return Err(truncated());
    }
    copy.extend([0xFF, markers::END_OF_IMAGE]);
    Ok(Tidy { file: copy, is_in_doubt })
}

/// The library does not miss restart intervals at the end of a progressive scan, so we count them.
fn restarts(scan: &[u8]) -> usize {
    scan.windows(2)
        .filter(|pair| matches!(pair, [0xFF, markers::FIRST_RESTART..=markers::LAST_RESTART]))
        .count()
}

/// In a scan of one component, each block is an MCU.
fn mcus(header: &Header, scan_header: &[u8]) -> usize {
    let alone =
        header.components().iter().find(|component| scan_header.starts_with(&[1, component.id]));
    let (own, most) =
        (alone.map_or(Size::new(1, 1), |component| component.sampling), header.most_sampling());
    (header.size.height * own.height).div_ceil(8 * most.height)
        * (header.size.width * own.width).div_ceil(8 * most.width)
}

fn push(file: &mut Vec<u8>, marker: u8, parts: &[&[u8]]) {
    let len = 2 + parts.iter().map(|part| part.len()).sum::<usize>();
    file.extend([0xFF, marker, (len >> 8) as u8, len as u8]);
    parts.iter().for_each(|part| file.extend(*part));
}

/// What the scans so far have covered.
#[derive(Default)]
struct Progress {
    /// By component, a bit for each coefficient that has its full precision.
    finished: [u64; 4],
    started: [bool; 4],
    scans: usize,
}

impl Progress {
    fn add_scan(&mut self, header: &Header, scan_header: &[u8]) {
        self.scans += 1;
        let [_, ref components @ .., first, last, precision] = *scan_header else { return };
        let coefficients = match header.process {
            Process::Progressive if precision & 15 != 0 => 0,
            Process::Progressive => u64::MAX << first.min(63) & u64::MAX >> (63 - last.min(63)),
            _ => u64::MAX,
        };
        for (index, component) in header.components().iter().enumerate() {
            if components.iter().step_by(2).any(|&id| id == component.id) {
                self.finished[index] |= coefficients;
                self.started[index] = true;
            }
        }
    }

    fn is_started(&self, header: &Header) -> bool {
        self.started[..header.components().len()].iter().all(|&started| started)
    }

    fn is_finished(&self, header: &Header) -> bool {
        self.finished[..header.components().len()].iter().all(|&bits| bits == u64::MAX)
    }
}
