//! One feature's values for every row, stored compactly and with one type.

use std::borrow::Cow;
use std::ops::Range;

pub use infeed_formats::Cell;

use super::sample::Values;

/// Takes the widest type that it is given: integers, then floats, then text.
#[derive(Clone, Debug, Default)]
pub struct Column {
    store: Store,
    /// Where each row's values end. Rows past the last have none.
    ends: Vec<usize>,
    /// Whether a row with no values holds an empty list, rather than lacking the feature.
    pub is_list: bool,
}

#[derive(Clone, Debug)]
enum Store {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts { bytes: Vec<u8>, ends: Vec<usize> },
}

impl Default for Store {
    fn default() -> Self {
        Self::Ints(Vec::new())
    }
}

impl Store {
    fn get(&self, index: usize) -> Cell<'_> {
        match self {
            Self::Ints(numbers) => Cell::Int(numbers[index]),
            Self::Floats(numbers) => Cell::Float(numbers[index]),
            Self::Texts { bytes, ends } => Cell::Text(&bytes[part(ends, index)]),
        }
    }

    fn push(&mut self, cell: Cell, len: usize) {
        let mut wider = match (&mut *self, cell) {
            (Self::Ints(numbers), Cell::Int(number)) => return numbers.push(number),
            (Self::Floats(numbers), Cell::Int(number)) => return numbers.push(number as f64),
            (Self::Floats(numbers), Cell::Float(number)) => return numbers.push(number),
            (Self::Texts { bytes, ends }, cell) => {
                bytes.extend(&*cell.bytes());
                return ends.push(bytes.len());
            }
            (_, Cell::Float(_)) => Self::Floats(Vec::new()),
            _ => Self::Texts { bytes: Vec::new(), ends: Vec::new() },
        };
        (0..len).for_each(|index| wider.push(self.get(index), index));
        wider.push(cell, len);
        *self = wider;
    }
}

fn part(ends: &[usize], index: usize) -> Range<usize> {
    let Some(&end) = ends.get(index) else { return 0..0 };
    index.checked_sub(1).map_or(0, |previous| ends[previous])..end
}

impl Column {
    pub fn list() -> Self {
        Self { is_list: true, ..Self::default() }
    }

    /// Adds a value to `row`, which must not come before a row that has any.
    pub fn push(&mut self, row: usize, cell: Cell) {
        debug_assert!(row + 1 >= self.ends.len());
        let len = self.ends.last().copied().unwrap_or(0);
        self.store.push(cell, len);
        self.ends.resize(row + 1, len);
        self.ends[row] += 1;
    }

    pub fn push_text(&mut self, row: usize, text: &str) {
        self.push(row, Cell::Text(text.as_bytes()));
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn is_text(&self) -> bool {
        matches!(self.store, Store::Texts { .. })
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Cell<'_>> {
        part(&self.ends, row).map(|index| self.store.get(index))
    }

    /// The first value of a row, as text.
    pub fn text(&self, row: usize) -> Option<Cow<'_, str>> {
        self.row(row).next().map(Cell::text)
    }

    /// Every value, with its row.
    pub fn cells(&self) -> impl Iterator<Item = (usize, Cell<'_>)> {
        (0..self.ends.len()).flat_map(|row| self.row(row).map(move |cell| (row, cell)))
    }

    /// A column of what `change` makes of each value, if it makes something of all of them.
    pub fn try_map<'a>(&'a self, change: impl Fn(Cell<'a>) -> Option<Cell<'a>>) -> Option<Self> {
        let mut changed = Self { is_list: self.is_list, ..Self::default() };
        for (row, cell) in self.cells() {
            changed.push(row, change(cell)?);
        }
        Some(changed)
    }

    /// What a record holds for this row.
    pub fn values(&self, row: usize) -> Option<Values> {
        let part = Some(part(&self.ends, row)).filter(|part| self.is_list || !part.is_empty())?;
        Some(match &self.store {
            Store::Ints(numbers) => Values::Ints(numbers[part].to_vec()),
            Store::Floats(all) => Values::Floats(all[part].iter().map(|&n| n as f32).collect()),
            Store::Texts { bytes, ends } => {
                Values::Bytes(part.map(|index| bytes[self::part(ends, index)].to_vec()).collect())
            }
        })
    }
}
