//! The kinds of order.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::ensure;
use crate::Result;

const MOST_USUAL_LANES: usize = 64;

/// A shuffle for storage where random reads are slow, and for compressed shards that are too large
/// to inflate into the cache.
///
/// Blocks of neighbouring records are shuffled over the whole dataset, and then the records within
/// a window. Every batch is made of equal parts from a fixed number of lanes. Each lane has blocks
/// of its own, so a host reads only those of its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BlockShuffle {
    pub(crate) block: u64,
    pub(crate) window: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lanes: Option<usize>,
}

impl Default for BlockShuffle {
    fn default() -> Self {
        Self { block: 32, window: 8192, lanes: None }
    }
}

impl BlockShuffle {
    /// Blocks of 32 records and a window of 8,192.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The records in a block, which is one read.
        block: u64;
        /// The records that are mixed and held at a time, over all hosts. It is rounded up to
        /// whole batches.
        window: u64;
        /// The number of lanes. It must divide the batch size, and the number of hosts must divide
        /// it. The default is the largest divisor of the batch size up to 64.
        lanes: usize;
    }

    pub(crate) fn lane_count(&self, batch_size: usize) -> usize {
        let usual = || (1..=MOST_USUAL_LANES).rfind(|&lanes| batch_size.is_multiple_of(lanes));
        self.lanes.or_else(usual).unwrap_or(1)
    }

    pub(super) fn check(&self, batch_size: usize) -> Result<()> {
        ensure(
            [self.block, self.window].iter().all(|records| (1..1 << 32).contains(records)),
            "a block shuffle's block and window count records, and must be from 1 to 2^32 - 1",
        )?;
        let lanes = self.lane_count(batch_size);
        ensure(
            lanes > 0 && batch_size.is_multiple_of(lanes),
            format_args!(
                "{lanes} lanes cannot share a batch of {batch_size} equally; make lanes divide it"
            ),
        )
    }
}

/// `false`, `true`, or the table of a block shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(crate) enum Shuffle {
    Global(bool),
    Blocks(BlockShuffle),
}

impl Shuffle {
    pub(crate) const OFF: Self = Self::Global(false);

    pub(crate) fn is_on(self) -> bool {
        self != Self::OFF
    }

    pub(crate) fn blocks(self) -> Option<BlockShuffle> {
        match self {
            Self::Blocks(blocks) => Some(blocks),
            Self::Global(_) => None,
        }
    }

    /// The same order in one form, whichever defaults were spelled out.
    pub(crate) fn spelled_out(self, batch_size: usize) -> Self {
        self.blocks().map_or(self, |blocks| blocks.lanes(blocks.lane_count(batch_size)).into())
    }
}

impl Default for Shuffle {
    fn default() -> Self {
        Self::OFF
    }
}

impl From<bool> for Shuffle {
    fn from(is_on: bool) -> Self {
        Self::Global(is_on)
    }
}

impl From<BlockShuffle> for Shuffle {
    fn from(blocks: BlockShuffle) -> Self {
        Self::Blocks(blocks)
    }
}

impl fmt::Display for Shuffle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global(is_on) => is_on.fmt(f),
            Self::Blocks(BlockShuffle { block, window, lanes }) => {
                write!(f, "by blocks of {block} with a window of {window}")?;
                lanes.map_or(Ok(()), |lanes| write!(f, " in {lanes} lanes"))
            }
        }
    }
}

/// By hand, since an untagged enum would hide what is wrong inside the table.
impl<'de> Deserialize<'de> for Shuffle {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Shuffle;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a boolean, or a block shuffle")
            }

            fn visit_bool<E>(self, is_on: bool) -> Result<Shuffle, E> {
                Ok(is_on.into())
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Shuffle, A::Error> {
                BlockShuffle::deserialize(MapAccessDeserializer::new(map)).map(Shuffle::Blocks)
            }
        }

        deserializer.deserialize_any(Either)
    }
}
