//! Which source pixels make each output pixel along one axis, and with what weights.

use std::ops::Range;

use bytemuck::Pod;

use crate::ops::Interpolation;
use crate::scratch::{Arena, Room};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    Nearest,
    /// With `antialias`, a filter widens by the factor by which the image shrinks.
    Triangle {
        antialias: bool,
    },
    Cubic {
        antialias: bool,
    },
    Lanczos {
        antialias: bool,
    },
    /// Each source pixel counts by how much of it the output pixel covers.
    Area,
}

impl Filter {
    pub fn new(interpolation: Interpolation, antialias: bool) -> Self {
        match interpolation {
            Interpolation::Nearest => Self::Nearest,
            Interpolation::Bilinear => Self::Triangle { antialias },
            Interpolation::Bicubic => Self::Cubic { antialias },
            Interpolation::Lanczos => Self::Lanczos { antialias },
            Interpolation::Area => Self::Area,
        }
    }

    pub fn antialiases(self) -> bool {
        match self {
            Self::Nearest => false,
            Self::Triangle { antialias }
            | Self::Cubic { antialias }
            | Self::Lanczos { antialias } => antialias,
            Self::Area => true,
        }
    }

    /// Whether some weights are negative.
    pub fn overshoots(self) -> bool {
        matches!(self, Self::Cubic { .. } | Self::Lanczos { .. })
    }
}

/// Keys' cubic with a = -0.5, as in Pillow and TensorFlow, at a distance of `x`.
#[inline(always)]
fn cubic(x: f32) -> f32 {
    let near = (1.5 * x - 2.5) * x * x + 1.0;
    let far = ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0;
    if x < 1.0 {
        near
    } else if x < 2.0 {
        far
    } else {
        0.0
    }
}

/// Lanczos' window of three lobes, at a distance of `x` below 3. The sine is a series, which
/// vectorises and is the same on every machine.
#[inline(always)]
fn lanczos(x: f32) -> f32 {
    let angle = x * std::f32::consts::FRAC_PI_3;
    let square = angle * angle;
    let mut sinc = 1.0;
    for divisor in [272.0, 210.0, 156.0, 110.0, 72.0, 42.0, 20.0, 6.0] {
        sinc = 1.0 - sinc * square * (1.0 / divisor);
    }
    // The sine of three times the angle follows from its own.
    sinc * sinc * (1.0 - 4.0 / 3.0 * sinc * sinc * square)
}

/// A resize along one axis. Pixel `i` covers the positions from `i` to `i + 1`.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// The source position of the canvas's edge.
    pub origin: f64,
    /// Source pixels per canvas pixel.
    pub step: f64,
    /// The source pixels that may be used.
    pub clip: Range<usize>,
    /// The canvas pixels that are computed.
    pub view: Range<usize>,
    /// Whether they come out last first.
    pub reversed: bool,
    pub filter: Filter,
}

/// The fractional bits of a position.
const BITS: u32 = 32;
const PIXEL: i64 = 1 << BITS;

/// The pixels whose weights are computed side by side.
const LANES: usize = 16;

/// An axis's filter in fixed point. Whole positions are the centres of source pixels.
#[derive(Clone, Copy)]
struct Footprint {
    /// The centre of the canvas's first pixel.
    start: i64,
    step: i64,
    radius: i64,
    clip: [i64; 2],
}

impl Footprint {
    #[inline(always)]
    fn centre(self, pixel: usize) -> i64 {
        self.start + pixel as i64 * self.step
    }

    /// The source pixels that are nearer to a centre than the radius.
    #[inline(always)]
    fn support(self, centre: i64) -> Range<i64> {
        let clip = |at: i64| (at >> BITS).max(self.clip[0]).min(self.clip[1]);
        clip(centre - self.radius + PIXEL)..clip(centre + self.radius - 1) + 1
    }

    fn widest(self) -> usize {
        ((2 * self.radius + PIXEL - 1) >> BITS) as usize
    }
}

/// The filters of a few output pixels.
struct Lanes {
    /// From the centre to the support's first pixel.
    offsets: [f32; LANES],
    /// The taps before the support, and in it.
    skipped: [i32; LANES],
    used: [u32; LANES],
    shrink: f32,
    /// Source pixels per canvas pixel.
    step: f32,
    filter: Filter,
}

impl Lanes {
    #[inline(always)]
    fn add_tap(&self, tap: usize, sums: &mut [f32; LANES]) {
        let (reach, most) = (0.5 * self.step + 0.5, self.step.min(1.0));
        match self.filter {
            Filter::Cubic { .. } => self.add_weights(tap, sums, cubic),
            Filter::Lanczos { .. } => self.add_weights(tap, sums, lanczos),
            Filter::Area => self.add_weights(tap, sums, |x| (reach - x).max(0.0).min(most)),
            _ => self.add_weights(tap, sums, |x| 1.0 - x),
        }
    }

    #[inline(always)]
    fn add_weights(&self, tap: usize, sums: &mut [f32; LANES], weight_at: impl Fn(f32) -> f32) {
        for (lane, sum) in sums.iter_mut().enumerate() {
            let tap = tap as i32 - self.skipped[lane];
            let x = ((self.offsets[lane] + tap as f32) * self.shrink).abs();
            let weight = weight_at(x);
            *sum += if (tap as u32) < self.used[lane] { weight } else { 0.0 };
        }
    }
}

impl Axis {
    fn stretch(&self) -> f64 {
        let widens = self.filter.antialiases() && self.filter != Filter::Area;
        if widens { self.step.max(1.0) } else { 1.0 }
    }

    fn footprint(&self) -> Footprint {
        let fixed = |pixels: f64| (pixels * PIXEL as f64) as i64;
        Footprint {
            start: fixed(self.origin + 0.5 * self.step - 0.5),
            step: fixed(self.step),
            radius: match self.filter {
                Filter::Cubic { .. } => 2 * fixed(self.stretch()),
                Filter::Lanczos { .. } => 3 * fixed(self.stretch()),
                Filter::Area => fixed(0.5 * self.step + 0.5),
                _ => fixed(self.stretch()),
            },
            clip: [self.clip.start as i64, self.clip.end as i64 - 1],
        }
    }

    /// The source pixel under the centre of a canvas pixel.
    pub fn nearest(&self, pixel: usize) -> usize {
        ((self.origin + (pixel as f64 + 0.5) * self.step) as usize).min(self.clip.end - 1)
    }

    /// The source pixels that are read.
    pub fn reach(&self) -> Range<usize> {
        let (first, last, footprint) = (self.view.start, self.view.end - 1, self.footprint());
        if self.filter == Filter::Nearest {
            return self.nearest(first)..self.nearest(last) + 1;
        }
        let [first, last] = [first, last].map(|pixel| footprint.support(footprint.centre(pixel)));
        first.start as usize..last.end as usize
    }

    /// The number of weights that every output pixel is given.
    pub fn taps(&self) -> usize {
        self.footprint().widest().min(self.reach().len())
    }

    /// Whether the sums of 16-bit products stay accurate. It does not depend on the view, so that
    /// a crop of a resize equals the resize.
    pub fn is_narrow(&self) -> bool {
        let taps = self.footprint().widest().min(self.clip.len());
        taps <= if self.filter.overshoots() { 60 } else { 120 }
    }

    /// The place in the output of the view's `index`-th pixel, or the other way round.
    #[inline(always)]
    pub fn place(&self, index: usize) -> usize {
        if self.reversed { self.view.len() - 1 - index } else { index }
    }

    /// The memory for [`table`](Self::table).
    pub fn room(&self) -> Room {
        Room::NONE
            .with::<u32>(self.view.len())
            .with::<f32>(self.view.len().saturating_mul(self.taps()))
    }

    /// Each output pixel's first source pixel, counted from the start of the reach, and its
    /// [`taps`](Self::taps) weights. `encode` makes a weight from the sums of all weights before
    /// it and up to it, which end at 1: rounding those keeps the total exact.
    #[inline(always)]
    pub fn table<'a, W: Pod>(
        &self,
        arena: &mut Arena<'a>,
        encode: impl Fn(f32, f32) -> W,
    ) -> (&'a [u32], &'a [W]) {
        let (footprint, reach, taps) = (self.footprint(), self.reach(), self.taps());
        let (shrink, step, filter) = (1.0 / self.stretch() as f32, self.step as f32, self.filter);
        let starts = arena.take::<u32>(self.view.len());
        let weights = arena.take::<W>(self.view.len() * taps);
        let blocks = starts.chunks_mut(LANES).zip(weights.chunks_mut(LANES * taps));
        for (block, (starts, weights)) in blocks.enumerate() {
            // At the end of the reach, the taps begin before the support does.
            let (mut offsets, mut skipped, mut used) = ([0.0; LANES], [0; LANES], [1; LANES]);
            for (lane, start) in starts.iter_mut().enumerate() {
                let centre = footprint.centre(self.view.start + self.place(block * LANES + lane));
                let support = footprint.support(centre);
                let first = support.start.min((reach.end - taps) as i64);
                *start = (first - reach.start as i64) as u32;
                offsets[lane] = (support.start * PIXEL - centre) as f32 / PIXEL as f32;
                skipped[lane] = (support.start - first) as i32;
                used[lane] = (support.end - support.start) as u32;
            }
            let lanes = Lanes { offsets, skipped, used, shrink, step, filter };
            let (mut totals, mut sums, mut before) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
            for tap in 0..taps {
                lanes.add_tap(tap, &mut totals);
            }
            for tap in 0..taps {
                lanes.add_tap(tap, &mut sums);
                let mut encoded = [W::zeroed(); LANES];
                for (lane, encoded) in encoded.iter_mut().enumerate() {
                    let share = sums[lane] / totals[lane];
                    *encoded = encode(std::mem::replace(&mut before[lane], share), share);
                }
                for lane in 0..starts.len() {
                    weights[lane * taps + tap] = encoded[lane];
                }
            }
        }
        (starts, weights)
    }
}
