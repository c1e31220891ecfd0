//! A macroblock's samples, from those of its neighbours and its residuals.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

use infeed_simd::{Isa, twins};

use super::modes::{Luma, Macroblock, Mode};
use super::planes::Planes;
use super::transform::{CHROMA, Residuals};

/// Where a macroblock lies.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) row: usize,
    pub(super) column: usize,
    pub(super) ends_row: bool,
}

#[inline(always)]
pub(super) fn reconstruct(
    isa: Isa,
    planes: &mut Planes,
    place: Place,
    macroblock: &Macroblock,
    residuals: &Residuals,
) {
    let [y, u, v] = planes.corners(place.row, place.column);
    match &macroblock.luma {
        Luma::Whole(mode) => whole::<16>(planes, y, place, *mode, residuals),
        Luma::Blocks(modes) => by_blocks(isa, planes, (y, place), modes, residuals),
    }
    for (corner, first) in [(u, CHROMA), (v, CHROMA + 4)] {
        whole::<8>(planes, corner, place, macroblock.chroma, &residuals[first..]);
    }
}

/// Each mode of a whole square is a number for the row plus one for the column.
#[inline(always)]
fn whole<const SIDE: usize>(
    planes: &mut Planes,
    corner: usize,
    place: Place,
    mode: Mode,
    residuals: &[[i16; 16]],
) {
    let stride = planes.stride;
    let above = planes.get::<SIDE>(corner - stride).map(i16::from);
    let left = planes.column::<SIDE>(corner - 1).map(i16::from);
    let (rows, columns) = match mode {
        Mode::DOWN => ([0; SIDE], above),
        Mode::RIGHT => (left, [0; SIDE]),
        Mode::GRADIENT => {
            (left, above.map(|it| it - i16::from(planes.samples[corner - stride - 1])))
        }
        _ => {
            let sum = |side: [i16; SIDE]| side.iter().sum::<i16>();
            let total = match (place.row, place.column) {
                (0, 0) => 256 * SIDE as i16,
                (0, _) => 2 * sum(left),
                (_, 0) => 2 * sum(above),
                _ => sum(left) + sum(above),
            };
            ([0; SIDE], [(total + SIDE as i16) / (2 * SIDE as i16); SIDE])
        }
    };
    for (y, &row) in rows.iter().enumerate() {
        let mut differences = [0; SIDE];
        for (part, block) in differences.chunks_exact_mut(4).zip(&residuals[y / 4 * SIDE / 4..]) {
            part.copy_from_slice(&block[y % 4 * 4..][..4]);
        }
        let mut samples = [0; SIDE];
        for x in 0..SIDE {
            samples[x] = corrected(level(row + columns[x]), differences[x]);
        }
        planes.set(corner + y * stride, samples);
    }
}

/// The samples around a macroblock's luma.
struct Border {
    left: [u8; 16],
    corner: u8,
    above: [u8; 16],
    /// Above and to the right. All the last column's blocks take these, since their own
    /// neighbours there are not yet decoded.
    beyond: [u8; 4],
}

#[inline(always)]
fn by_blocks(
    isa: Isa,
    planes: &mut Planes,
    (corner, place): (usize, Place),
    modes: &[Mode; 16],
    residuals: &Residuals,
) {
    let stride = planes.stride;
    let above: [u8; 16] = planes.get(corner - stride);
    let border = Border {
        left: planes.column(corner - 1),
        corner: planes.samples[corner - stride - 1],
        above,
        beyond: if place.ends_row { [above[15]; 4] } else { planes.get(corner - stride + 16) },
    };
    for (y, row) in twins!(isa, blocks(&border, modes, residuals)).into_iter().enumerate() {
        planes.set(corner + y * stride, row);
    }
}

/// For each mode, which of a border's means each sample of a block takes.
static SOURCES: [[u8; 16]; Mode::COUNT] = {
    let (mut sources, mut at) = ([[0; 16]; Mode::COUNT], 0);
    while at < 16 * Mode::COUNT as u8 {
        sources[at as usize / 16][at as usize % 16] = source(Mode(at / 16), at / 4 % 4, at % 4);
        at += 1;
    }
    sources
};

/// Added to a place for the mean of that sample and the next.
const TWO: u8 = 16;

/// A block's border runs up the left side from 1 to 4, through the corner and along the top from 6.
/// Such a number is the mean of three samples around there, and 0 is that of both sides.
const fn source(mode: Mode, y: u8, x: u8) -> u8 {
    match (mode, y, x) {
        (Mode::DOWN, ..) => 6 + x,
        (Mode::RIGHT, ..) => 4 - y,
        (Mode::DOWN_RIGHT, ..) => 5 + x - y,
        (Mode::DOWN_LEFT, ..) => 7 + x + y,
        (Mode::STEEP_RIGHT, 2.., 0) => 6 - y,
        (Mode::STEEP_RIGHT, ..) => (1 - y % 2) * TWO + 5 + x - y / 2,
        (Mode::STEEP_LEFT, 2.., 3) => 9 + y,
        (Mode::STEEP_LEFT, ..) => (1 - y % 2) * TWO + 6 + x + y.div_ceil(2),
        (Mode::SHALLOW_DOWN, 0, 2..) => 4 + x,
        (Mode::SHALLOW_DOWN, ..) => (1 - x % 2) * TWO + 4 + x.div_ceil(2) - y,
        (Mode::SHALLOW_UP, ..) if y + x / 2 >= 3 => TWO,
        (Mode::SHALLOW_UP, ..) => (1 - x % 2) * TWO + 3 - y - x / 2,
        _ => 0,
    }
}

#[inline(always)]
fn corrected(prediction: u8, difference: i16) -> u8 {
    level(i16::from(prediction) + difference)
}

#[inline(always)]
pub(super) fn level(value: i16) -> u8 {
    value.clamp(0, 255) as u8
}
