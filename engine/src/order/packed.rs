//! The order of packed rows.
//!
//! Records are dealt into windows, once for all epochs, and each window is packed by itself. The
//! rows that a window fills depend only on its records' lengths. So every epoch has the same number
//! of steps, and any row is found by packing one window. Each epoch shuffles the windows, the records
//! in each, and its rows. The parts of a weighted mixture are packed apart, and their rows interleaved.

use std::collections::HashMap;

use infeed_augment::Key;
use infeed_runtime::{map_in_parallel, warn};

use super::interleave::Interleaving;
use super::rows::{PackedRows, RowRule, Segment, shuffle_list};
use super::{Ids, Position, Sampler};
use crate::spec::Spec;
use crate::{Error, Result};

/// A window has about this many rows, or this many batches. Its last row may be nearly empty.
const WINDOW_ROWS: u64 = 2048;
const WINDOW_BATCHES: u64 = 16;
/// Very long records are still mixed with many others, and very short ones take little memory.
const WINDOW_RECORDS: [u64; 2] = [1 << 10, 1 << 17];
/// A part whose share is rounded by more than this factor is worth a warning.
const MOST_ROUNDING: f64 = 1.1;

pub(crate) struct PackedOrder {
    rule: RowRule,
    /// The tokens in each record, by id.
    lens: Vec<u32>,
    parts: Vec<Part>,
    /// The rows that each part gives to an epoch.
    quotas: Interleaving,
    shuffle: Option<Key>,
    records: u64,
    /// The most segments that a row had when the rows were counted.
    pub(crate) most_segments: usize,
    /// Under a block shuffle, the rows whose records should share their reads.
    pub(super) rows_read_together: Option<u64>,
}

/// Records that are each drawn equally often, round after round.
struct Part {
    ids: Ids,
    /// The neighbours that stay in one window under a shuffle.
    block: u64,
    shuffle: Option<Key>,
    /// The rows of each window.
    row_counts: Vec<u32>,
    rows: u64,
}

/// What a loader last worked out for each part.
#[derive(Default)]
pub(crate) struct OpenWindows(HashMap<usize, Open>);

#[derive(Default)]
struct Open {
    round: Option<u64>,
    /// That round's windows in their order, each with the rows up to its end.
    windows: Vec<(usize, u64)>,
    /// The last two that were packed, each with its round and its first row in that.
    packed: Vec<(u64, u64, PackedRows)>,
}

impl PackedOrder {
    pub(crate) fn new(
        spec: &Spec,
        sampler: &Sampler,
        (rule, lens): (RowRule, Vec<u32>),
        threads: usize,
    ) -> Result<Self> {
        let shuffle = spec.shuffle.is_on().then(|| Key::new(spec.seed).named("pack"));
        let block = spec.shuffle.blocks().map(|blocks| blocks.block);
        let window_rows = WINDOW_ROWS.max(WINDOW_BATCHES * spec.batch_size as u64);
        let (mut parts, mut quotas, mut most_segments) = (Vec::new(), Vec::new(), 1);
        for (draws, leaf) in sampler.leaves() {
            let Sampler::Once(ids) = leaf else {
                return Err(Error::spec(
                    "records that each have their own weight cannot be packed; weigh the parts of \
                     a mixture, or use balance",
                ));
            };
            let tokens: u64 = ids.iter().map(|id| u64::from(lens[id as usize])).sum();
            let ([fewest, most], block) = (WINDOW_RECORDS, block.unwrap_or(1));
            let windows = (tokens / window_rows.saturating_mul(rule.row_len.into()))
                .min(ids.len() / fewest)
                .max(ids.len().div_ceil(most))
                .clamp(1, ids.len().div_ceil(block));
            let mut part = Part {
                ids: ids.clone(),
                block,
                shuffle: shuffle.map(|key| key.with(parts.len() as u64)),
                row_counts: vec![0; windows as usize],
                rows: 0,
            };
            let counts =
                map_in_parallel(&Vec::from_iter(0..windows as usize), threads, |&window| {
                    Error::if_cancelled()
                        .map(|()| rule.count(&lens_of(&lens, &part.members(window))))
                })?;
            most_segments = counts.iter().fold(most_segments, |most, it| most.max(it.1 as usize));
            part.row_counts = counts.into_iter().map(|(rows, _)| rows).collect();
            part.rows = part.row_counts.iter().map(|&rows| u64::from(rows)).sum();
            quotas.push(draws / ids.len() as f64 * part.rows as f64);
            parts.push(part);
        }
        Ok(Self {
            rule,
            lens,
            parts,
            quotas: Interleaving::new(whole_rows(&quotas).into_iter()),
            shuffle,
            records: sampler.len(),
            most_segments,
            rows_read_together: block.map(|_| 4 * window_rows),
        })
    }

    /// The rows in an epoch.
    pub(super) fn rows(&self) -> u64 {
        self.quotas.len()
    }

    /// The records in an epoch, as the dataset counts them.
    pub(crate) fn records(&self) -> u64 {
        self.records
    }

    /// The segments in a row, on average and rounded up.
    pub(crate) fn mean_segments(&self) -> usize {
        self.records.div_ceil(self.rows()) as usize
    }

    /// The segments of the row at a position, each with its record's id. Padding has none.
    pub(crate) fn row<'a>(
        &self,
        Position { epoch, index }: Position,
        open: &'a mut OpenWindows,
    ) -> &'a [(u64, Segment)] {
        if index >= self.rows() {
            return &[];
        }
        let shuffle = self.shuffle.map(|key| key.named("parts").with(epoch));
        let (number, turn) = self.quotas.at(index, shuffle);
        let (part, open) = (&self.parts[number], open.0.entry(number).or_default());
        let draw = u128::from(epoch) * u128::from(self.quotas.len_of(number)) + u128::from(turn);
        let (round, row) =
            ((draw / u128::from(part.rows)) as u64, (draw % u128::from(part.rows)) as u64);

        let holds_row = |(its_round, first, rows): &(u64, u64, PackedRows)| {
            *its_round == round && (*first..first + rows.len()).contains(&row)
        };
        let at = open.packed.iter().position(holds_row).unwrap_or_else(|| {
            if open.round.replace(round) != Some(round) {
                open.windows = part.windows(round);
            }
            let (window, end) = open.windows[open.windows.partition_point(|it| it.1 <= row)];
            let rows = self.pack(part, round, window);
            open.packed.truncate(1);
            open.packed.insert(0, (round, end - rows.len(), rows));
            0
        });
        let (_, first, rows) = &open.packed[at];
        rows.row((row - first) as usize)
    }

    fn pack(&self, part: &Part, round: u64, window: usize) -> PackedRows {
        let mut rng = part.shuffle.map(|key| key.with(round).with(window as u64).rng());
        let mut ids = part.members(window);
        rng.iter_mut().for_each(|rng| shuffle_list(&mut ids, rng));
        self.rule.pack(&ids, &lens_of(&self.lens, &ids), rng)
    }
}

impl Part {
    /// The records of a window: neighbours, or under a shuffle one block from each stretch of the
    /// dataset that has as many blocks as there are windows.
    fn members(&self, window: usize) -> Vec<u64> {
        let (len, windows, window) = (self.ids.len(), self.row_counts.len() as u64, window as u64);
        let Some(key) = self.shuffle.map(|key| key.named("members")) else {
            let edge =
                |window: u64| (u128::from(window) * u128::from(len) / u128::from(windows)) as u64;
            return (edge(window)..edge(window + 1)).map(|index| self.ids.get(index)).collect();
        };
        let (mut rng, mut ids) = (key.rng(), Vec::with_capacity((len / windows + 1) as usize));
        for stretch in 0..len.div_ceil(self.block).div_ceil(windows) {
            let turned = window + rng.below(windows);
            let block = stretch * windows + turned.checked_sub(windows).unwrap_or(turned);
            let indices = block * self.block..len.min((block + 1) * self.block);
            ids.extend(indices.map(|index| self.ids.get(index)));
        }
        ids
    }

    /// A round's windows in their order, each with the rows up to its end.
    fn windows(&self, round: u64) -> Vec<(usize, u64)> {
        let (mut order, mut end) = (Vec::from_iter(0..self.row_counts.len()), 0);
        if let Some(key) = self.shuffle {
            shuffle_list(&mut order, &mut key.named("windows").with(round).rng());
        }
        let with_end = |window: usize| {
            end += u64::from(self.row_counts[window]);
            (window, end)
        };
        order.into_iter().map(with_end).collect()
    }
}

/// Rounds the rows that each part is due in an epoch, to at least one.
fn whole_rows(due: &[f64]) -> Vec<u64> {
    let rows: Vec<_> = due.iter().map(|due| (due.round() as u64).max(1)).collect();
    let is_off =
        |&(due, &rows): &(&f64, &u64)| (rows as f64 / due).max(due / rows as f64) > MOST_ROUNDING;
    if let Some((due, rows)) = due.iter().zip(&rows).find(is_off).filter(|_| due.len() > 1) {
        warn(&format!(
            "packing cannot keep the weights: a part of the mixture, or a class, is due {due:.2} \
             rows in an epoch and gets {rows}; raise samples_per_epoch, or shorten the rows"
        ));
    }
    rows
}

fn lens_of(all: &[u32], ids: &[u64]) -> Vec<u32> {
    ids.iter().map(|&id| all[id as usize]).collect()
}
