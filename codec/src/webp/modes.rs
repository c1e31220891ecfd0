//! How each macroblock is predicted, as the first partition says.

use bytemuck::{Pod, Zeroable};

use super::bools::{Bools, Edge, Node};
use super::header::Header;
use super::tables::MODE_PROBABILITIES;

/// A way to predict a square from the pixels above it and to its left. Only blocks have the six
/// slanting ways.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Mode(pub(super) u8);

impl Mode {
    pub(super) const MEAN: Self = Self(0);
    pub(super) const GRADIENT: Self = Self(1);
    pub(super) const DOWN: Self = Self(2);
    pub(super) const RIGHT: Self = Self(3);
    pub(super) const DOWN_RIGHT: Self = Self(4);
    pub(super) const STEEP_RIGHT: Self = Self(5);
    pub(super) const DOWN_LEFT: Self = Self(6);
    pub(super) const STEEP_LEFT: Self = Self(7);
    pub(super) const SHALLOW_DOWN: Self = Self(8);
    pub(super) const SHALLOW_UP: Self = Self(9);
    pub(super) const COUNT: usize = 10;
}

pub(super) enum Luma {
    Whole(Mode),
    Blocks([Mode; 16]),
}

pub(super) struct Macroblock {
    pub(super) segment: usize,
    pub(super) has_tokens: bool,
    pub(super) luma: Luma,
    pub(super) chroma: Mode,
}

/// The modes of the four blocks along one side of a macroblock.
pub(super) type Side = [Mode; 4];

/// Where each node's zero and one lead: to a node, or from 10 on to that mode plus 10.
const TREE: [[usize; 2]; 9] =
    [[10, 1], [11, 2], [12, 3], [4, 6], [13, 5], [14, 15], [16, 7], [17, 8], [18, 19]];

/// The tree once for each couple of neighbouring modes.
static GRAPH: [Node; MODE_PROBABILITIES.len()] = {
    let (mut graph, mut at) = ([[Edge::new(0, 0, 0); 2]; MODE_PROBABILITIES.len()], 0);
    while at < 2 * graph.len() {
        let (node, root) = (at / 2, at / 2 / TREE.len() * TREE.len());
        graph[node][at % 2] = match TREE[node - root][at % 2] {
            mode @ 10.. => Edge::new(Edge::END, 0, mode as u16 - 10),
            next => into_node(root + next),
        };
        at += 1;
    }
    graph
};

const fn into_node(node: usize) -> Edge {
    Edge::new(node, MODE_PROBABILITIES[node], 0)
}

impl Macroblock {
    /// Reads the next one, and replaces the sides above it and to its left with its own.
    #[inline(always)]
    pub(super) fn read(header: &mut Header, above: &mut Side, left: &mut Side) -> Self {
        // A copy stays in registers.
        let mut bools = header.modes;
        let mut segment = 0;
        if let Some(probabilities) = header.segment_probabilities {
            let high = usize::from(bools.read(probabilities[0]));
            segment = 2 * high + usize::from(bools.read(probabilities[1 + high]));
        }
        let has_tokens = match header.skip_probability {
            Some(probability) => !bools.read(probability),
            None => true,
        };
        let luma = if bools.read(145) {
            let mode = match bools.read(156) {
                false => [Mode::MEAN, Mode::DOWN][usize::from(bools.read(163))],
                true => [Mode::RIGHT, Mode::GRADIENT][usize::from(bools.read(128))],
            };
            (*above, *left) = ([mode; 4], [mode; 4]);
            Luma::Whole(mode)
        } else {
            Luma::Blocks(read_blocks(&mut bools, above, left))
        };
        let chroma = if !bools.read(142) {
            Mode::MEAN
        } else if !bools.read(114) {
            Mode::DOWN
        } else {
            [Mode::RIGHT, Mode::GRADIENT][usize::from(bools.read(183))]
        };
        header.modes = bools;
        Self { segment, has_tokens, luma, chroma }
    }
}

#[inline(always)]
fn read_blocks(bools: &mut Bools, above: &mut Side, left: &mut Side) -> [Mode; 16] {
    let mut modes = [Mode::MEAN; 16];
    for (block, mode) in modes.iter_mut().enumerate() {
        let (above, left) = (&mut above[block % 4], &mut left[block / 4]);
        let root = (usize::from(above.0) * Mode::COUNT + usize::from(left.0)) * TREE.len();
        *mode = Mode(bools.walk(&GRAPH, into_node(root), |_, _| {}).value() as u8);
        (*above, *left) = (*mode, *mode);
    }
    modes
}
