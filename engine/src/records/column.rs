//! One feature's value in every record, read once and then cached.

use std::cmp::Ordering;
use std::sync::atomic::{self, AtomicBool};

use infeed_augment::Key;
use infeed_formats::{
    Feature, FeatureKind, Fetched, IoMode, OpenOptions, ShardSet, map_in_parallel,
};

use super::{Features, Source};
use crate::order::Ids;
use crate::{Error, ErrorKind, Result, Value};

/// The name of cached columns. A change to [`Cell`]'s encoding needs a new one.
const CACHE_KIND: &str = "columns-v1";
const CELL_BYTES: usize = 9;

/// As much of a feature as selections need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cell {
    /// An integer, or a float that equals one: sources differ in which they store.
    Int(i64),
    /// The bits of any other float.
    Float(u32),
    /// A hash of the bytes.
    Text(u64),
    Missing,
    Several,
    /// A bad record, which keeps its place so that the loader can report it.
    Unreadable,
}

impl Cell {
    fn of(feature: Option<Feature>) -> Self {
        let Some(feature) = feature else { return Self::Missing };
        let only = match feature.kind() {
            _ if feature.len() > 1 => Some(Self::Several),
            Some(FeatureKind::Int) => feature.ints().next().map(Self::Int),
            Some(FeatureKind::Float) => feature.floats().next().map(Self::float),
            Some(FeatureKind::Bytes) => feature.bytes().next().map(Self::text),
            None => None,
        };
        only.unwrap_or(Self::Missing)
    }

    fn float(value: f32) -> Self {
        let is_integer = value.fract() == 0.0 && value.abs() < i64::MAX as f32;
        if is_integer { Self::Int(value as i64) } else { Self::Float(value.to_bits()) }
    }

    fn text(bytes: &[u8]) -> Self {
        Self::Text(Key::new(0).named(bytes).bits())
    }

    /// The cell of a feature that equals `value`.
    pub(super) fn equal_to(value: &Value) -> Self {
        match value {
            Value::Int(int) => Self::Int(*int),
            Value::Float(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
                Self::Int(*float as i64)
            }
            Value::Float(float) => Self::float(*float as f32),
            Value::Text(text) => Self::text(text.as_bytes()),
        }
    }

    /// Orders two numbers; NaN and text have no order.
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        let number = |cell| match cell {
            Self::Int(int) => Some(int as f64),
            Self::Float(bits) => Some(f64::from(f32::from_bits(bits))),
            _ => None,
        };
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            _ => number(self)?.partial_cmp(&number(other)?),
        }
    }

    pub(super) fn encode(self) -> [u8; CELL_BYTES] {
        let (tag, bits) = match self {
            Self::Int(int) => (0, int as u64),
            Self::Float(bits) => (1, bits.into()),
            Self::Text(hash) => (2, hash),
            Self::Missing => (3, 0),
            Self::Several => (4, 0),
            Self::Unreadable => (5, 0),
        };
        let mut bytes = [tag; CELL_BYTES];
        bytes[1..].copy_from_slice(&bits.to_le_bytes());
        bytes
    }

    fn decode([tag, bits @ ..]: [u8; CELL_BYTES]) -> Self {
        let bits = u64::from_le_bytes(bits);
        match tag {
            0 => Self::Int(bits as i64),
            1 => Self::Float(bits as u32),
            2 => Self::Text(bits),
            3 => Self::Missing,
            4 => Self::Several,
            _ => Self::Unreadable,
        }
    }
}

/// Reads columns from the shards of some sources.
pub(super) struct Columns<'a> {
    pub(super) shards: &'a ShardSet,
    pub(super) options: &'a OpenOptions,
    pub(super) sources: &'a [Source],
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
        let shards: Vec<usize> =
            self.sources.iter().flat_map(|source| source.shards.clone()).collect();
        let columns = map_in_parallel(
            &shards,
            self.shards.threads_for(self.options.threads),
            |&shard| -> Result<_> {
                let info = &self.shards.shards()[shard];
                let first = info.first_record();
                let wanted = ids.rank(first)..ids.rank(first + info.records());
                if wanted.is_empty() {
                    return Ok(Vec::new());
                }
                let column = self.column(shard, feature)?;
                let (cells, _) = column.as_chunks();
                Ok(wanted
                    .map(|index| Cell::decode(cells[(ids.get(index) - first) as usize]))
                    .collect())
            },
        )?;
        let cells = columns.concat();
        match cells.iter().position(|&cell| cell == Cell::Unreadable) {
            Some(index) if !self.options.tolerate_damage => {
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
        let fetched = self.shards.fetch(id, IoMode::Auto);
        let explained = self.with_features(id, fetched, |features| match cell {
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

    /// A shard's encoded cells.
    fn column(&self, shard: usize, feature: &str) -> Result<Vec<u8>> {
        let info = &self.shards.shards()[shard];
        // Damage to a payload leaves the fingerprint as it was, so the file's version counts too.
        let key = Key::new(info.fingerprint())
            .with(info.version())
            .named(Source::of(self.sources, shard).stored_name(feature))
            .bits();
        let len = info.records() as usize * CELL_BYTES;
        if let Some(column) = self.options.cache.load(CACHE_KIND, key).filter(|c| c.len() == len) {
            return Ok(column);
        }
        let mut column = Vec::with_capacity(len);
        let ids = info.first_record()..info.first_record() + info.records();
        for (id, fetched) in ids.clone().zip(self.shards.fetch_all(ids)) {
            Error::if_interrupted()?;
            let cell =
                match self.with_features(id, fetched, |features| Cell::of(features.get(feature))) {
                    Err(error) if error.kind() == ErrorKind::Data => Cell::Unreadable,
                    other => other?,
                };
            column.extend(cell.encode());
        }
        self.options.cache.store(CACHE_KIND, key, &column);
        Ok(column)
    }

    fn with_features<T>(
        &self,
        id: u64,
        fetched: Result<Fetched, infeed_formats::Error>,
        read: impl FnOnce(&Features) -> T,
    ) -> Result<T> {
        let fetched = fetched.map_err(Error::storage)?;
        let payload = fetched.payload().map_err(Error::storage)?;
        let features = Features::parse(payload, Source::of(self.sources, self.shards.locate(id).0));
        Ok(read(&features.map_err(|error| error.at(self.shards.place(id)))?))
    }
}
