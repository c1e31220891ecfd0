//! VP8's arithmetic code, which gives one bool at a time.
//!
//! The bools are close to random, so a branch on each would often be mispredicted. Trees of bools
//! are therefore graphs in memory, which one loop follows with no branch but its end.

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};
use infeed_simd::{at_once, rarely};

use crate::bits::Reader;

const TOP_BYTE: u64 = 0xFF << 56;

/// The most nodes in a graph, counting the two that end it.
pub(super) const NODES: usize = 1 << 12;

/// Where a node's zero and its one lead.
pub(super) type Node = [Edge; 2];

/// A way into a node, with all that is needed to read that node's bool.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Edge(u32);

impl Edge {
    /// This node and the one after it end a walk.
    pub(super) const END: usize = NODES - 2;

    /// The value has 12 bits, and means what the graph's user likes.
    pub(super) const fn new(node: usize, probability: u8, value: u16) -> Self {
        Self((node as u32) << 20 | (value as u32) << 8 | probability as u32)
    }

    #[inline(always)]
    pub(super) fn node(self) -> usize {
        (self.0 >> 20) as usize
    }

    #[inline(always)]
    pub(super) fn value(self) -> u16 {
        (self.0 >> 8) as u16 % (1 << 12)
    }
}

/// Reads one partition, and then zeros.
#[derive(Clone, Copy)]
pub(super) struct Bools<'a> {
    bits: Reader<'a>,
    /// In the top byte, like the bits that it is compared with. The next bool shifts out its zeros.
    range: u64,
}

impl<'a> Bools<'a> {
    pub(super) fn new(partition: &'a [u8]) -> Self {
        Self { bits: Reader::new(partition, 0), range: TOP_BYTE }
    }

    /// Whether it has needed bytes that are not there. Some encoders count on one byte of zeros,
    /// but in a file that `is_cut` that byte may have been anything.
    pub(super) fn has_run_out(&self, is_cut: bool) -> bool {
        self.bits.bits_left().is_none_or(|left| is_cut && left < 8)
    }

    #[inline(always)]
    pub(super) fn read(&mut self, probability: u8) -> bool {
        let shift = self.range.leading_zeros();
        self.bits.consume(shift);
        if self.bits.loaded() < 8 {
            rarely();
            self.bits.refill();
        }
        // A zero takes `1 + (range - 1) * probability / 256` of the range. This is its negative.
        let less_one = at_once((at_once(self.range >> 8) << shift) - (1 << 48));
        let minus_split = !(less_one * u64::from(probability)) & TOP_BYTE;
        let (window, bit) = self.bits.window.overflowing_add(minus_split);
        let rest = (self.range << shift).wrapping_add(minus_split);
        self.range = select_unpredictable(bit, rest, minus_split.wrapping_neg());
        self.bits.window = select_unpredictable(bit, window, self.bits.window);
        bit
    }

    /// Goes through a graph from `edge` on, and returns the edge that ends it. `visit` gets each
    /// node with the edge that leaves it.
    #[inline(always)]
    pub(super) fn walk(
        &mut self,
        graph: &[Node],
        mut edge: Edge,
        mut visit: impl FnMut(usize, Edge),
    ) -> Edge {
        self.bits.refill();
        loop {
            let (node, [zero, one]) = (edge.node(), graph[edge.node()]);
            edge = select_unpredictable(self.read(edge.0 as u8), one, zero);
            visit(node, edge);
            if edge.node() >= Edge::END {
                return edge;
            }
        }
    }

    pub(super) fn flag(&mut self) -> bool {
        self.read(128)
    }

    pub(super) fn number(&mut self, bits: u32) -> u8 {
        (0..bits).fold(0, |number, _| number << 1 | u8::from(self.flag()))
    }

    /// A flag, and if that is set a number and its sign.
    pub(super) fn signed_or_zero(&mut self, bits: u32) -> i16 {
        if !self.flag() {
            return 0;
        }
        let number = i16::from(self.number(bits));
        if self.flag() { -number } else { number }
    }
}
