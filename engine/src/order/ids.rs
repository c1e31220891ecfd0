//! Sets of records.

use std::ops::Range;
use std::sync::Arc;

/// Record numbers. They rise, except where they are only the order of a dataset that has taken some.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ids {
    All(Range<u64>),
    Listed(Arc<[u64]>),
}

impl Ids {
    /// Lists that follow each other, as one.
    ///
    /// Whether the result is a range or a list goes into saved states.
    pub(crate) fn joined<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut parts = parts.peekable();
        let mut joined = Self::All(0..0);
        while let Some(&part) = parts.peek() {
            joined = match (&joined, part) {
                _ if joined.len() == 0 => part.clone(),
                (Self::All(a), Self::All(b)) if a.end == b.start => Self::All(a.start..b.end),
                _ => {
                    return Self::Listed(joined.iter().chain(parts.flat_map(Self::iter)).collect());
                }
            };
            parts.next();
        }
        joined
    }

    /// Those from the first of `other` to its last.
    pub(crate) fn within_span_of(&self, other: &Self) -> Self {
        let Some(last) = other.len().checked_sub(1) else { return Self::All(0..0) };
        let (start, end) = (self.rank(other.get(0)), self.rank(other.get(last) + 1));
        match self {
            Self::All(range) => Self::All(range.start + start..range.start + end),
            Self::Listed(ids) => Self::Listed(ids[start as usize..end as usize].into()),
        }
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::All(range) => range.end - range.start,
            Self::Listed(ids) => ids.len() as u64,
        }
    }

    pub(crate) fn get(&self, index: u64) -> u64 {
        match self {
            Self::All(range) => range.start + index,
            Self::Listed(ids) => ids[index as usize],
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(crate) fn contains(&self, id: u64) -> bool {
        self.rank(id + 1) > self.rank(id)
    }

    /// How many are below `id`.
    pub(crate) fn rank(&self, id: u64) -> u64 {
        match self {
            Self::All(range) => id.clamp(range.start, range.end) - range.start,
            Self::Listed(ids) => ids.partition_point(|&other| other < id) as u64,
        }
    }
}
