//! Which source pixels make each output pixel along one axis, and with what weights.

use std::ops::Range;

use crate::ops::Interpolation;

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
}

impl Filter {
    pub fn new(interpolation: Interpolation, antialias: bool) -> Self {
        match interpolation {
            Interpolation::Nearest => Self::Nearest,
            Interpolation::Bilinear => Self::Triangle { antialias },
            Interpolation::Bicubic => Self::Cubic { antialias },
        }
    }

    pub fn antialiases(self) -> bool {
        matches!(self, Self::Triangle { antialias: true } | Self::Cubic { antialias: true })
    }

    /// Whether some weights are negative.
    pub fn overshoots(self) -> bool {
        matches!(self, Self::Cubic { .. })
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

impl Axis {
    #[inline(always)]
    fn stretch(&self) -> f64 {
        if self.filter.antialiases() { self.step.max(1.0) } else { 1.0 }
    }

    #[inline(always)]
    fn radius(&self) -> f64 {
        self.stretch() * if self.filter.overshoots() { 2.0 } else { 1.0 }
    }

    #[inline(always)]
    fn centre(&self, pixel: usize) -> f64 {
        self.origin + (pixel as i64 as f64 + 0.5) * self.step
    }

    /// The source pixels that have a say in a canvas pixel.
    #[inline(always)]
    pub fn support(&self, pixel: usize) -> Range<usize> {
        let centre = self.centre(pixel);
        let clip = |at: f64| (at as i64).clamp(self.clip.start as i64, self.clip.end as i64 - 1);
        if self.filter == Filter::Nearest {
            return clip(centre) as usize..clip(centre) as usize + 1;
        }
        let first = clip(centre - self.radius() + 0.5) as usize;
        first..(clip(centre + self.radius() - 0.5) as usize + 1).min(first + self.widest())
    }

    #[inline(always)]
    fn widest(&self) -> usize {
        let span = 2.0 * self.radius();
        span as usize + usize::from((span as usize as f64) < span)
    }

    /// The source pixels that are read.
    pub fn reach(&self) -> Range<usize> {
        self.support(self.view.start).start..self.support(self.view.end - 1).end
    }

    /// The number of weights that every output pixel is given.
    pub fn taps(&self) -> usize {
        self.widest().min(self.reach().len())
    }

    /// Whether the sums of 16-bit products stay accurate. It does not depend on the view, so that
    /// a crop of a resize equals the resize.
    pub fn is_narrow(&self) -> bool {
        self.widest().min(self.clip.len()) <= if self.filter.overshoots() { 60 } else { 120 }
    }

    /// The place in the output of the view's `index`-th pixel, or the other way round.
    #[inline(always)]
    pub fn place(&self, index: usize) -> usize {
        if self.reversed { self.view.len() - 1 - index } else { index }
    }

    /// Writes the weights of a canvas pixel, which sum to 1, and returns the first source pixel that
    /// they apply to, counted from the start of `reach`. There must be [`taps`](Self::taps) of them.
    #[inline(always)]
    pub fn weights(&self, pixel: usize, reach: &Range<usize>, weights: &mut [f32]) -> u32 {
        let (support, shrink) = (self.support(pixel), 1.0 / self.stretch() as f32);
        let first = support.start.min(reach.end - weights.len());
        let offset = (support.start as i64 as f64 + 0.5 - self.centre(pixel)) as f32;
        let (skipped, used) = ((support.start - first) as i32, support.len() as u32);
        let mut sum = 0.0;
        for (tap, weight) in (-skipped..).zip(weights.iter_mut()) {
            let x = ((offset + tap as f32) * shrink).abs();
            let value = if self.filter.overshoots() { cubic(x) } else { 1.0 - x };
            *weight = if (tap as u32) < used { value } else { 0.0 };
            sum += *weight;
        }
        let scale = 1.0 / sum;
        weights.iter_mut().for_each(|weight| *weight *= scale);
        (first - reach.start) as u32
    }
}
