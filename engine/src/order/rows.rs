//! The packed rows that a list of records makes.

use infeed_augment::Rng;

use super::best_fit::{best_fit, sorted_by_key};

/// The tokens of one record that go into a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Segment {
    pub(crate) start: u32,
    pub(crate) len: u32,
    /// All the tokens that the record was found to have, after any truncation.
    pub(crate) record_len: u32,
}

/// How records are put into rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowRule {
    pub(crate) row_len: u32,
    /// End to end, and not by best fit.
    pub(crate) join: bool,
}

/// Segments, each with its record's place in the list and its row.
struct Placed {
    records: Vec<u32>,
    lens: Vec<u32>,
    rows: Vec<u32>,
    row_count: u32,
}

/// Rows of segments, each with its record's id.
pub(super) struct PackedRows {
    segments: Vec<(u64, Segment)>,
    ends: Vec<u32>,
}

impl RowRule {
    /// The rows that records of these lengths fill in any order, and the most segments in one of
    /// them in this order.
    pub(super) fn count(self, lens: &[u32]) -> (u32, u32) {
        let Placed { rows, row_count, .. } = self.place(lens);
        let mut segments = vec![0; row_count as usize];
        rows.iter().for_each(|&row| segments[row as usize] += 1);
        (row_count, segments.into_iter().fold(0, u32::max))
    }

    /// The rows, with each one's segments in the order of the records. Rows that were fitted are
    /// shuffled, or else in the order of their first records.
    pub(super) fn pack(self, ids: &[u64], lens: &[u32], shuffle: Option<Rng>) -> PackedRows {
        let placed = self.place(lens);
        let mut turns: Vec<_> = (0..placed.row_count).collect();
        match shuffle {
            _ if self.join => {}
            Some(mut rng) => shuffle_list(&mut turns, &mut rng),
            None => {
                let mut next = 0..;
                turns.fill(u32::MAX);
                for &row in &placed.rows {
                    if turns[row as usize] == u32::MAX {
                        turns[row as usize] = next.next().expect("it is endless");
                    }
                }
            }
        }
        let mut starts = vec![0; ids.len()];
        let in_order = placed.records.iter().zip(&placed.lens).map(|(&record, &len)| {
            let (record, next) = (record as usize, &mut starts[record as usize]);
            let start = std::mem::replace(next, *next + len);
            (ids[record], Segment { start, len, record_len: lens[record] })
        });
        let in_order: Vec<_> = in_order.collect();
        let (by_row, ends) = sorted_by_key(&placed.rows, placed.row_count, |it| turns[it as usize]);
        PackedRows { segments: by_row.iter().map(|&it| in_order[it as usize]).collect(), ends }
    }

    fn place(self, record_lens: &[u32]) -> Placed {
        let (row_len, capacity) = (self.row_len, record_lens.len());
        let (mut records, mut lens) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        let (mut rows, mut row, mut room) = (Vec::new(), 0, row_len);
        for (record, &(mut left)) in record_lens.iter().enumerate() {
            loop {
                let len = left.min(room);
                records.push(record as u32);
                lens.push(len);
                left -= len;
                if self.join {
                    rows.push(row);
                    (row, room) = if len == room { (row + 1, row_len) } else { (row, room - len) };
                }
                if left == 0 {
                    break;
                }
            }
        }
        let (mut rows, row_count) = match self.join {
            true => (rows, row + u32::from(room < row_len)),
            false => best_fit(&lens, row_len),
        };
        // Records without tokens are still read, so that bad ones are reported.
        let row_count = row_count.max(1);
        let empty = rows.iter_mut().zip(&lens).filter(|(_, len)| **len == 0);
        empty.zip((0..row_count).cycle()).for_each(|((row, _), turn)| *row = turn);
        Placed { records, lens, rows, row_count }
    }
}

impl PackedRows {
    pub(super) fn len(&self) -> u64 {
        self.ends.len() as u64
    }

    pub(super) fn row(&self, row: usize) -> &[(u64, Segment)] {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.segments[start as usize..self.ends[row] as usize]
    }
}

/// Fisher and Yates' shuffle.
pub(super) fn shuffle_list<T>(items: &mut [T], rng: &mut Rng) {
    (1..items.len()).rev().for_each(|last| items.swap(last, rng.below(last as u64 + 1) as usize));
}
