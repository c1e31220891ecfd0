//! A worker's reusable memory.

use bytemuck::{Pod, Zeroable};

use crate::error::{Error, Result};
use crate::kernels::Isa;

const LINE: usize = 64;

/// One worker's memory for intermediate images and tables, and its choice of instruction set.
#[derive(Debug)]
pub struct Scratch {
    bytes: Vec<u8>,
    pub(crate) isa: Isa,
}

impl Scratch {
    /// Uses the best instruction set of this CPU, unless `INFEED_SIMD` says otherwise.
    pub fn new() -> Self {
        Self { bytes: Vec::new(), isa: Isa::detect() }
    }

    /// Uses portable code, which gives the same bytes.
    pub fn portable() -> Self {
        Self { bytes: Vec::new(), isa: Isa::Portable }
    }

    /// The memory held, which is the most that any one plan has needed.
    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// An arena for `room`, with stale contents.
    pub(crate) fn arena(&mut self, room: Room) -> Result<Arena<'_>> {
        let needed = room.bytes();
        if self.bytes.len() < needed {
            self.bytes = Vec::new();
            self.bytes.try_reserve_exact(needed).map_err(|_| Error::out_of_memory(needed))?;
            self.bytes.resize(needed, 0);
        }
        let start = self.bytes.as_ptr().addr().wrapping_neg() % LINE;
        Ok(Arena(&mut self.bytes[start..]))
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

/// The space that a series of [`Arena::take`] calls needs, in cache lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Room(usize);

impl Room {
    pub const NONE: Self = Self(0);

    pub fn with<T>(self, count: usize) -> Self {
        self.and(Self(count.saturating_mul(size_of::<T>()).div_ceil(LINE)))
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// With a line to spare for alignment.
    pub fn bytes(self) -> usize {
        self.0.saturating_add(1).saturating_mul(LINE)
    }
}

/// Hands out aligned slices of a scratch.
pub(crate) struct Arena<'a>(&'a mut [u8]);

impl<'a> Arena<'a> {
    /// `count` stale values.
    pub fn take<T: Pod + Zeroable>(&mut self, count: usize) -> &'a mut [T] {
        let bytes = count * size_of::<T>();
        let (taken, rest) = std::mem::take(&mut self.0).split_at_mut(bytes.next_multiple_of(LINE));
        self.0 = rest;
        bytemuck::cast_slice_mut(&mut taken[..bytes])
    }

    /// What is left, until the loan ends.
    pub fn lend(&mut self) -> Arena<'_> {
        Arena(self.0)
    }
}
