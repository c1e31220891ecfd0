//! Small versions of what the files under test use. Every record costs one byte.

use std::ops::Range;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type SampleInfo = ();
pub type Stats = ();

/// Substitutes have ids from here on.
pub const SUBSTITUTE: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    Data,
    Io,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error(pub ErrorKind);

impl Error {
    pub fn new(kind: ErrorKind, _: &str) -> Self {
        Self(kind)
    }

    pub fn spec(_: String) -> Self {
        Self(ErrorKind::Io)
    }

    pub fn storage(self) -> Self {
        self
    }

    pub fn at(self, _: String) -> Self {
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0
    }

    pub fn if_cancelled() -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnError {
    Fail,
    Mask,
    Substitute,
}

pub struct Location {
    pub id: u64,
}

pub struct Record {
    pub location: Location,
}

/// One record, with its position among those asked for.
pub struct Read(usize, u64);

pub struct RecordReader;

impl RecordReader {
    /// The last comes first, as a merged read's records may.
    pub fn start(&self, ids: &[u64]) -> Vec<Read> {
        ids.iter().enumerate().rev().map(|(position, &id)| Read(position, id)).collect()
    }

    pub fn finish(&self, Read(position, id): Read) -> Vec<(usize, Result<Record>)> {
        vec![(position, self.read_verified(id))]
    }

    pub fn is_remote(&self, _: u64) -> bool {
        false
    }

    pub fn read_verified(&self, id: u64) -> Result<Record> {
        Ok(Record { location: Location { id } })
    }
}

pub struct Shards;

impl Shards {
    pub fn record_len(&self, _: u64) -> u64 {
        1
    }

    pub fn place(&self, id: u64) -> u64 {
        id
    }
}

pub struct SeekStore;

impl SeekStore {
    pub fn put<T>(&self, _: T) {}
}

/// The slot `n` of the whole run holds the record `n`.
pub struct StepPlan {
    pub steps: u64,
    pub slots: usize,
    pub slot_lens: Arc<[usize]>,
}

impl StepPlan {
    pub fn steps(&self) -> Range<u64> {
        0..self.steps
    }

    pub fn shapes(&self, _: u64) -> &Self {
        self
    }

    pub fn draws(&self, step: u64, slots: Range<usize>) -> impl Iterator<Item = plan::Draw> {
        slots.map(move |slot| plan::Draw {
            slot,
            id: step * self.slots as u64 + slot as u64,
            segment: plan::Segment { start: 0 },
        })
    }

    pub fn substitute(&self, step: u64, slot: usize, _: usize, _: u64) -> u64 {
        SUBSTITUTE + step * self.slots as u64 + slot as u64
    }

    pub fn starts_window(&self, step: u64, steps: u64) -> bool {
        step.is_multiple_of(steps)
    }
}

pub mod plan {
    pub struct Draw {
        pub slot: usize,
        pub id: u64,
        pub segment: Segment,
    }

    pub struct Segment {
        pub start: u32,
    }
}

pub mod job {
    use super::sample_cache::SampleCache;
    use super::{OnError, SeekStore, Shards, StepPlan};

    pub struct Job {
        pub snapshot: Snapshot,
        pub plan: StepPlan,
        pub cache: Option<SampleCache>,
    }

    pub struct Snapshot {
        pub spec: Spec,
    }

    pub struct Spec {
        pub on_error: OnError,
    }

    impl Job {
        pub fn shards(&self) -> Shards {
            Shards
        }

        pub fn cost_of(&self, _: u64) -> usize {
            1
        }
    }

    impl Snapshot {
        pub fn seek_stores(&self) -> &[SeekStore] {
            &[]
        }
    }
}

pub mod sample_cache {
    use std::sync::Arc;

    /// It holds the records with these ids.
    pub struct SampleCache(pub Vec<u64>);

    pub struct Entry;

    impl SampleCache {
        pub fn get_all(&self, ids: impl Iterator<Item = u64>) -> Vec<Option<Arc<Entry>>> {
            ids.map(|id| self.0.contains(&id).then(|| Arc::new(Entry))).collect()
        }
    }
}

pub mod bad_records {
    pub struct BadRecord;

    impl BadRecord {
        pub fn new(_: u64, _: &u64, _: u64, _: &crate::Error) -> Self {
            Self
        }
    }
}

pub mod sizing {
    #[derive(Clone, Copy)]
    pub struct Sizing {
        pub slots: usize,
        pub depth: usize,
        pub pooled_batches: usize,
        pub task_slots: usize,
        pub task_bytes: usize,
        pub record_bytes: usize,
        pub substitute_bytes: usize,
        pub window_steps: u64,
        pub window_bytes: usize,
        pub windows: usize,
    }

    impl Sizing {
        pub fn string_bytes(&self) -> usize {
            self.record_bytes - self.task_bytes
        }

        pub fn more_for_any_strings(&self) -> usize {
            0
        }
    }
}

pub mod stats {
    pub enum Stage {
        Read,
    }

    pub struct Stopwatch;

    impl Stopwatch {
        pub fn start() -> Self {
            Self
        }

        pub fn lap(&mut self, _: Stage) {}

        pub fn flush(&mut self, (): &mut crate::Stats) {}
    }
}

pub mod text {
    pub fn bytes(count: usize) -> usize {
        count
    }
}
