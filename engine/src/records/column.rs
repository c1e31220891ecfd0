//! One feature's value in each of some records.

use std::sync::atomic::{self, AtomicBool};

use infeed_formats::ShardSet;

use super::Names;
use super::cell::Cell;
use super::scan::{Scanned, with_features};
use crate::order::Ids;
use crate::{Error, Result};

/// The columns of some shards, under the names that a dataset has for their features.
pub(super) struct Columns<'a> {
    pub(super) shards: &'a ShardSet,
    pub(super) scanned: &'a Scanned,
    pub(super) names: &'a [Names],
    pub(super) tolerate_damage: bool,
    /// Set once a record that was asked for could not be read.
    pub(super) met_damage: &'a AtomicBool,
}

impl Columns<'_> {
    /// The cells of `ids`, of which none is `Missing` or `Several`.
    pub(super) fn read_complete(&self, feature: &str, ids: &Ids) -> Result<Vec<Cell>> {
        let cells = self.read(feature, ids)?;
        match cells.iter().position(|cell| matches!(cell, Cell::Missing | Cell::Several)) {
            Some(index) => Err(self.refusal(feature, ids.get(index as u64), cells[index])),
            None => Ok(cells),
        }
    }

    /// The cells of `ids`.
    pub(super) fn read(&self, feature: &str, ids: &Ids) -> Result<Vec<Cell>> {
        let mut cells = Vec::with_capacity(ids.len() as usize);
        for names in self.names {
            for shard in &self.shards.shards()[names.shards.clone()] {
                let (column, all) =
                    (self.scanned.column(shard, names.stored_name(feature)), shard.ids());
                let wanted = (ids.rank(all.start)..ids.rank(all.end)).map(|index| ids.get(index));
                cells.extend(wanted.map(|id| Cell::decode(column[(id - all.start) as usize])));
            }
        }
        match cells.iter().position(|&cell| cell == Cell::Unreadable) {
            Some(index) if !self.tolerate_damage => {
                Err(self.refusal(feature, ids.get(index as u64), Cell::Unreadable))
            }
            first_bad => {
                self.met_damage.fetch_or(first_bad.is_some(), atomic::Ordering::Relaxed);
                Ok(cells)
            }
        }
    }

    /// Explains why the record's cell is of no use to a selection.
    pub(super) fn refusal(&self, feature: &str, id: u64, cell: Cell) -> Error {
        let fetched = match self.shards.fetch(id) {
            Ok(fetched) => fetched,
            Err(error) => return Error::storage(error),
        };
        let names = Names::of(self.names, fetched.location().shard);
        let explained = with_features(self.shards, &fetched, names, |features| match cell {
            Cell::Missing => features.missing(
                feature,
                "check the name, or first keep the records that have it with present=true",
            ),
            Cell::Several => Error::data(format!(
                "feature {feature:?} holds a list, but a selection needs one value"
            )),
            Cell::Text(_) => {
                Error::data(format!("feature {feature:?} holds text; compare it with text"))
            }
            _ => {
                Error::data(format!("feature {feature:?} holds a number; compare it with a number"))
            }
        });
        explained.map_or_else(|error| error, |error| error.at(self.shards.place(id)))
    }
}
