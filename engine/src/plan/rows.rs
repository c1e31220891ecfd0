//! The rows of the global batch that one host loads.

use std::ops::Range;
use std::sync::Arc;

/// Rising ranges of rows. Joined end to end, they are the host's slots.
#[derive(Clone, Debug)]
pub(crate) struct Rows {
    /// Each range's first slot and first row.
    starts: Arc<[(usize, usize)]>,
    slots: usize,
}

impl Rows {
    pub(crate) fn new(ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut slots = 0;
        let start = |rows: Range<usize>| {
            slots += rows.len();
            (slots - rows.len(), rows.start)
        };
        Self { starts: ranges.into_iter().map(start).collect(), slots }
    }

    pub(crate) fn slots(&self) -> usize {
        self.slots
    }

    /// The row that one of the host's slots is.
    pub(crate) fn of_slot(&self, slot: usize) -> usize {
        let (first_slot, first_row) =
            self.starts[self.starts.partition_point(|it| it.0 <= slot) - 1];
        first_row + slot - first_slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_run_through_the_ranges_in_turn() {
        let rows = Rows::new([2..4, 8..9, 9..11]);
        assert!((0..rows.slots()).map(|slot| rows.of_slot(slot)).eq([2, 3, 8, 9, 10]));
    }
}
