//! The loop filter, which smooths the edges between blocks once all of them are predicted.

use bytemuck::{Pod, Zeroable, cast};

use super::planes::Planes;
use super::predict::level;
use super::shuffle::transposed;

/// How one macroblock is filtered. All zeros leave it alone.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Strength {
    /// The largest step that is smoothed at the macroblock's own edges, and at those inside it.
    outer_limit: i16,
    inner_limit: i16,
    /// The largest step beside such an edge.
    side_limit: i16,
    /// A larger one than this makes the edge busy, so that only its nearest samples change.
    /// The simple filter takes every edge to be busy, and leaves chroma alone.
    calm_limit: i16,
}

impl Strength {
    pub(super) fn new(level: u8, sharpness: u8, is_simple: bool) -> Self {
        let level = i16::from(level);
        let side = match i16::from(sharpness) {
            _ if level == 0 => return Self::default(),
            0 => level,
            sharpness => (level >> if sharpness > 4 { 2 } else { 1 }).clamp(1, 9 - sharpness),
        };
        Self {
            outer_limit: 2 * level + side + 4,
            inner_limit: 2 * level + side,
            side_limit: if is_simple { 255 } else { side },
            calm_limit: if is_simple {
                -1
            } else {
                i16::from(level >= 15) + i16::from(level >= 40)
            },
        }
    }

    /// For a macroblock that is predicted whole and has no coefficients.
    pub(super) fn only_outer(self) -> Self {
        Self { inner_limit: 0, ..self }
    }
}

/// Macroblocks must be filtered in the order of coding.
#[inline(always)]
pub(super) fn filter(planes: &mut Planes, row: usize, column: usize, strength: Strength) {
    if strength.outer_limit == 0 {
        return;
    }
    let ([y, u, v], stride) = (planes.corners(row, column), planes.stride);
    // Sixteen samples are filtered at once, in two halves: of luma, or one of each chroma plane.
    let parts = [(16, [y, y + 8 * stride], [y, y + 8]), (8, [u, v], [u, v])];
    for &(side, upright, level) in &parts[..if strength.calm_limit < 0 { 1 } else { 2 }] {
        let end = if strength.inner_limit > 0 { side } else { 4 };
        for x in (4 * usize::from(column == 0)..end).step_by(4) {
            let at = |row: usize| upright[row / 8] + row % 8 * stride + x - 4;
            let mut rows = [[0u8; 8]; 16];
            (0..16).for_each(|row| rows[row] = planes.get(at(row)));
            let lines = smooth(cast(transposed::<u8, 128>(cast(rows), 16)), strength, x == 0);
            rows = cast(transposed::<u8, 128>(cast(lines), 8));
            (0..16).for_each(|row| planes.set(at(row), rows[row]));
        }
        for y in (4 * usize::from(row == 0)..end).step_by(4) {
            let at = |half: usize| level[half % 2] + (y + half / 2) * stride - 4 * stride;
            let mut halves = [[0u8; 8]; 16];
            (0..16).for_each(|half| halves[half] = planes.get(at(half)));
            halves = cast(smooth(cast(halves), strength, y == 0));
            (2..14).for_each(|half| planes.set(at(half), halves[half]));
        }
    }
}

/// Four lines on each side of an edge.
type Lines = [[u8; 16]; 8];

#[inline(always)]
fn smooth(lines: Lines, strength: Strength, is_outer: bool) -> Lines {
    match is_outer {
        true => smooth_edge::<true>(lines, strength),
        false => smooth_edge::<false>(lines, strength),
    }
}

#[inline(always)]
fn smooth_edge<const IS_OUTER: bool>(mut lines: Lines, strength: Strength) -> Lines {
    let limit = if IS_OUTER { strength.outer_limit } else { strength.inner_limit };
    let signed = |value: i16| value.clamp(-128, 127);
    let mut changes = [[0i16; 16]; 4];
    for at in 0..16 {
        let sample = |line: usize| i16::from(lines[line][at]);
        let step = |line: usize| (sample(line) - sample(line + 1)).abs();
        let (near, far) = (step(2).max(step(4)), step(0).max(step(1)).max(step(5)).max(step(6)));
        let (across, wider) = (sample(4) - sample(3), sample(2) - sample(5));
        let is_smoothed = (2 * across.abs() + (wider.abs() >> 1) <= limit)
            & (near.max(far) <= strength.side_limit);
        let is_busy = near > strength.calm_limit;

        let jump = signed(3 * across + if IS_OUTER || is_busy { signed(wider) } else { 0 });
        let jump = if is_smoothed { jump } else { 0 };
        let (up, down) = ((jump + 3).min(127) >> 3, (jump + 4).min(127) >> 3);
        let calm = |change: i16| if is_busy { 0 } else { change };
        let share = |weight: i16| (weight * jump + 63) >> 7;
        [changes[0][at], changes[1][at], changes[2][at], changes[3][at]] = match IS_OUTER {
            true => {
                let nearest = |change: i16| if is_busy { change } else { share(27) };
                [nearest(up), nearest(down), calm(share(18)), calm(share(9))]
            }
            false => [up, down, calm((down + 1) >> 1), 0],
        };
    }
    let [up, down, second, third] = changes;
    let distances = [(up, down), (second, second), (third, third)];
    for (distance, (up, down)) in distances.into_iter().enumerate().take(2 + usize::from(IS_OUTER))
    {
        for at in 0..16 {
            lines[3 - distance][at] = level(i16::from(lines[3 - distance][at]) + up[at]);
            lines[4 + distance][at] = level(i16::from(lines[4 + distance][at]) - down[at]);
        }
    }
    lines
}
