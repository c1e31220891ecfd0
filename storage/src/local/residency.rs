//! Bringing mapped records into memory, with no system call for those that are there already.

use std::cell::Cell;
use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Mapping, os, sigbus};
use crate::Chunk;

const SMALLEST_PAGE: usize = 4096;
/// No disk answers sooner than this, so a quicker touch needs no further look.
const QUICKEST_DISK: Duration = Duration::from_micros(30);

thread_local! {
    static FAULTS_SEEN: Cell<i64> = const { Cell::new(0) };
}

/// Blocks until the chunks are in memory, so that no worker waits for a page.
///
/// It reads from every page. Once that has had to wait for the disk, it requests all the other
/// chunks at once.
pub fn make_resident<'a>(chunks: impl Iterator<Item = &'a Chunk>) {
    sigbus::install_handler();
    let mapped: Vec<_> = chunks.filter_map(Chunk::in_mapping).collect();
    let (mut rest, mut before) = (mapped.as_slice(), Instant::now());
    while let Some(((mapping, range), after)) = rest.split_first() {
        // The first page alone, since a large record may be all that there is.
        touch(&mapping[range.start..range.end.min(range.start + 1)]);
        let mut now = Instant::now();
        if now - before > QUICKEST_DISK {
            if has_waited_for_disk() {
                request(rest);
                rest.iter().for_each(|(mapping, range)| touch(&mapping[range.clone()]));
                has_waited_for_disk();
                return;
            }
            // In a sandbox, asking takes long enough to look like the next wait.
            now = Instant::now();
        }
        touch(&mapping[range.clone()]);
        (rest, before) = (after, now);
    }
}

fn touch(bytes: &[u8]) {
    for byte in bytes.iter().step_by(SMALLEST_PAGE).chain(bytes.last()) {
        black_box(*byte);
    }
}

/// Whether this thread has done so since it last asked.
fn has_waited_for_disk() -> bool {
    let faults = os::major_faults();
    FAULTS_SEEN.replace(faults) != faults
}

fn request(chunks: &[(&Arc<Mapping>, Range<usize>)]) {
    for run in chunks.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0) && a.1.end == b.1.start) {
        run[0].0.request(run[0].1.start..run[run.len() - 1].1.end);
    }
}
