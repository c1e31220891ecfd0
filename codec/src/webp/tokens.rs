//! The tokens that code a macroblock's coefficients.
//!
//! One graph holds all that a block's bools depend on: its kind, the position, the token before,
//! the tree of tokens, a large value's extra bits and the sign. The values of a coefficient's edges
//! add up to twice its size plus its sign.

use super::bools::{Bools, Edge, NODES, Node};
use super::tables::TokenProbabilities;
use super::transform::{BLOCKS, CHROMA, Coded, MEANS};

/// Which probabilities each coefficient uses, in the order of coding.
const BANDS: [usize; 16] = [0, 1, 2, 3, 6, 4, 5, 6, 6, 6, 6, 6, 6, 6, 6, 7];

/// The probabilities of the extra bits of the six ranges of large values, and where each starts.
const EXTRA_BITS: [u8; 26] = [
    159, 165, 145, 173, 148, 140, 176, 155, 140, 135, 180, 157, 141, 134, 130, 254, 254, 243, 230,
    196, 177, 153, 140, 133, 130, 129,
];
const RANGES: [usize; 7] = [0, 1, 3, 6, 10, 15, 26];

/// The nodes of one coefficient: a tree for each of three contexts, the extra bits, and the signs
/// of a one and of a larger value.
const COEFFICIENT_NODES: usize = 64;
const TREE_NODES: usize = 11;
const EXTRA: usize = 3 * TREE_NODES;
const SIGNS: usize = EXTRA + EXTRA_BITS.len();

/// The ends of a block that has no tokens, and of one that has some.
const EMPTY: usize = Edge::END;
const FILLED: usize = Edge::END + 1;

#[derive(Clone, Copy)]
enum Kind {
    /// Luma whose DC coefficient is in the block of means.
    LumaAc,
    Means,
    Chroma,
    Luma,
}

impl Kind {
    const ALL: [Self; 4] = [Self::LumaAc, Self::Means, Self::Chroma, Self::Luma];

    fn first_position(self) -> usize {
        usize::from(matches!(self, Self::LumaAc))
    }
}

/// For each row or column of a macroblock's blocks, whether the last one had tokens: four of luma,
/// two of each chroma plane, and the means.
pub(super) type Side = [u8; 9];

/// The row and the column of each block in those.
const PLACES: [[u8; 2]; MEANS + 1] = {
    let (mut places, mut block) = ([[8; 2]; MEANS + 1], 0);
    while block < MEANS as u8 {
        places[block as usize] = match block.checked_sub(CHROMA as u8) {
            None => [block / 4, block % 4],
            Some(block) => [4 + block / 2, 4 + block / 4 * 2 + block % 2],
        };
        block += 1;
    }
    places
};

pub(super) struct Tokens<'a> {
    graph: &'a [Node; NODES],
    /// By kind and context.
    starts: [[Edge; 4]; 4],
}

impl<'a> Tokens<'a> {
    pub(super) fn new(probabilities: &TokenProbabilities, graph: &'a mut [Node; NODES]) -> Self {
        for kind in Kind::ALL {
            for position in 0..16 {
                let coefficient = Coefficient { probabilities, kind, position };
                coefficient.fill(&mut graph[coefficient.first_node()..]);
            }
        }
        let starts = Kind::ALL.map(|kind| {
            let first = Coefficient { probabilities, kind, position: kind.first_position() };
            [0, 1, 2, 2].map(|context| first.edge(context * TREE_NODES, 0))
        });
        Self { graph, starts }
    }

    /// Writes a macroblock's coefficients over zeros, and says whether it has any.
    #[inline(always)]
    pub(super) fn read(
        &self,
        partition: &mut Bools,
        has_means: bool,
        [left, above]: [&mut Side; 2],
        coded: &mut Coded,
    ) -> bool {
        // A copy stays in registers.
        let (mut bools, mut has_any) = (*partition, 0);
        let luma = if has_means { Kind::LumaAc } else { Kind::Luma };
        let means = MEANS..MEANS + usize::from(has_means);
        for (kind, blocks) in
            [(Kind::Means, means), (luma, 0..CHROMA), (Kind::Chroma, CHROMA..MEANS)]
        {
            for block in blocks {
                let [row, column] = PLACES[block].map(usize::from);
                let context = usize::from(left[row] + above[column]) % 4;
                let mut total = 0u16;
                let end =
                    bools.walk(self.graph, self.starts[kind as usize][context], |node, edge| {
                        total = total.wrapping_add(edge.value());
                        coded[node / COEFFICIENT_NODES % 16][block % BLOCKS] = total;
                    });
                let has_tokens = u8::from(end.node() == FILLED);
                (left[row], above[column]) = (has_tokens, has_tokens);
                // The means count only if some are not zero.
                has_any |= if block == MEANS { u8::from(total != 0) } else { has_tokens };
            }
        }
        *partition = bools;
        has_any != 0
    }

    /// Passes over a macroblock that has no tokens.
    pub(super) fn skip(has_means: bool, sides: [&mut Side; 2]) {
        sides.into_iter().for_each(|side| side[..8 + usize::from(has_means)].fill(0));
    }
}

/// The part of the graph for one position of one kind of block.
#[derive(Clone, Copy)]
struct Coefficient<'a> {
    probabilities: &'a TokenProbabilities,
    kind: Kind,
    position: usize,
}

impl Coefficient<'_> {
    fn first_node(self) -> usize {
        (self.kind as usize * 16 + self.position) * COEFFICIENT_NODES
    }

    /// Into one of its nodes.
    #[inline(always)]
    fn edge(self, node: usize, value: u16) -> Edge {
        let trees = (self.kind as usize * 8 + BANDS[self.position]) * EXTRA;
        let probability = match node {
            ..EXTRA => self.probabilities[trees + node],
            EXTRA..SIGNS => EXTRA_BITS[node - EXTRA],
            _ => 128,
        };
        Edge::new(self.first_node() + node, probability, value)
    }

    /// Into one of the next coefficient's nodes.
    #[inline(always)]
    fn onwards(self, node: usize, value: u16) -> Edge {
        match self.position + 1 {
            16 => Edge::new(FILLED, 0, value),
            position => Self { position, ..self }.edge(node, value),
        }
    }

    fn fill(self, nodes: &mut [Node]) {
        let is_first = self.position == self.kind.first_position();
        let end = Edge::new(if is_first { EMPTY } else { FILLED }, 0, 0);
        let exactly = |size: u16| self.edge(SIGNS + usize::from(size > 1), 2 * size);
        let range = |range: usize| self.edge(EXTRA + RANGES[range], 2 * (3 + (2 << range)));
        for root in (0..EXTRA).step_by(TREE_NODES) {
            let node = |node: usize| self.edge(root + node, 0);
            nodes[root..][..TREE_NODES].copy_from_slice(&[
                [end, node(1)],
                // No block ends straight after a zero.
                [self.onwards(1, 0), node(2)],
                [exactly(1), node(3)],
                [node(4), node(6)],
                [exactly(2), node(5)],
                [exactly(3), exactly(4)],
                [node(7), node(8)],
                [range(0), range(1)],
                [node(9), node(10)],
                [range(2), range(3)],
                [range(4), range(5)],
            ]);
        }
        for (&start, &end) in RANGES.iter().zip(&RANGES[1..]) {
            for bit in start..end {
                let next = if bit + 1 == end { SIGNS + 1 } else { EXTRA + bit + 1 };
                nodes[EXTRA + bit] = [self.edge(next, 0), self.edge(next, 1 << (end - bit))];
            }
        }
        for context in [1, 2] {
            nodes[SIGNS + context - 1] =
                [0, 1].map(|sign| self.onwards(context * TREE_NODES, sign));
        }
    }
}
