//! One call of a kernel.

use infeed_tensor::{Pixels, Rect};

use crate::custom::ImageMut;
use crate::error::{Error, Result};
use crate::form::{Form, Layout};
use crate::geometry::{Border, Fill, Orientation};
use crate::kernels::blur::{self, Gaussian};
use crate::kernels::pad::{self, Paint};
use crate::kernels::resize::{self, Axis};
use crate::kernels::warp::{self, Warp};
use crate::kernels::{Isa, colour, convert, labels, moments, noise, orient};
use crate::pass::{Edit, Linear, Rescale};
use crate::plan::Plan;
use crate::scratch::{Arena, Room};

/// A kernel that reads one image and writes another.
pub(crate) enum Map {
    Orient(Orientation),
    Resize([Axis; 2]),
    /// The input's corner lands at `top` and `left`, which may lie outside the output.
    Pad {
        top: isize,
        left: isize,
        border: Border,
    },
    Warp(Warp),
    Grey,
    Blur(Gaussian),
    Sharpen(f32),
    Convert(Option<Rescale>, Layout),
    CastLabels,
}

pub(crate) enum Kernel<'p> {
    Map(Map),
    Edit(&'p Edit),
}

pub(crate) struct Step<'p> {
    pub name: &'static str,
    pub kernel: Kernel<'p>,
    /// The part of the previous result that is read.
    pub region: Rect,
    pub from: Form,
    pub to: Form,
}

impl Step<'_> {
    /// The memory for the kernel's own use.
    pub fn room(&self) -> Room {
        let from = self.from;
        match &self.kernel {
            Kernel::Map(Map::Orient(orientation)) => orient::room(from, *orientation),
            Kernel::Map(Map::Resize(axes)) => resize::room(axes, from),
            Kernel::Map(Map::Warp(warp)) => warp::room(warp),
            Kernel::Map(Map::Blur(gaussian)) => blur::blur_room(from, *gaussian),
            Kernel::Map(Map::Sharpen(_)) => blur::sharpen_room(from),
            Kernel::Map(Map::Convert(..)) => {
                convert::room(from).and(moments::room(from)).with::<[f32; 2]>(from.channels)
            }
            Kernel::Map(Map::CastLabels) => labels::room(from),
            Kernel::Edit(Edit::Colour(colour)) => colour::room(*colour, from),
            Kernel::Map(Map::Pad { .. } | Map::Grey) | Kernel::Edit(_) => Room::NONE,
        }
    }
}

impl Map {
    /// `last` says that no later step reads the result.
    pub fn run(
        &self,
        plan: &Plan,
        from: Pixels,
        to: ImageMut,
        last: bool,
        isa: Isa,
        mut arena: Arena,
    ) -> Result {
        match self {
            Self::Orient(orientation) => {
                orient::run(isa, from, *orientation, to.bytes, last, arena)
            }
            Self::Resize(axes) => resize::run(isa, from, axes, to.bytes, arena),
            Self::Pad { top, left, border } => {
                pad::run(from, [*top, *left], border.mode, border.fill.paint(plan), to);
            }
            Self::Warp(warp) => warp::run(isa, from, warp, to.bytes, arena),
            Self::Grey => colour::grey(isa, from, to.bytes),
            Self::Blur(gaussian) => blur::blur(isa, from, *gaussian, to.bytes, arena),
            Self::Sharpen(factor) => blur::sharpen(isa, from, *factor, to.bytes, arena),
            Self::Convert(rescale, layout) => {
                let factors = rescale.map(|rescale| rescale.factors(plan, from, isa, &mut arena));
                convert::run(isa, from, factors, *layout, to, arena);
            }
            Self::CastLabels => return labels::cast(isa, from, to, arena),
        }
        Ok(())
    }
}

impl Fill {
    pub fn paint(self, plan: &Plan) -> Paint<'_> {
        match self {
            Self::Colour(colour) => Paint::Colour(plan.numbers(colour)),
            Self::Label(label) => Paint::Label(label),
        }
    }
}

impl Rescale {
    /// The gain and the bias of each channel of `image`.
    fn factors<'a>(
        self,
        plan: &Plan,
        image: Pixels,
        isa: Isa,
        arena: &mut Arena<'a>,
    ) -> &'a [[f32; 2]] {
        let of =
            |Linear { gain, bias }, c: usize| [gain, bias].map(|at| f64::from(plan.numbers(at)[c]));
        let factors = arena.take::<[f32; 2]>(image.channels());
        let Some(standardize) = self.standardize else {
            factors
                .iter_mut()
                .enumerate()
                .for_each(|(c, out)| *out = of(self.last, c).map(|n| n as f32));
            return factors;
        };
        let moments = moments::measure(isa, image, arena);
        for (c, [mean, variance]) in moments.iter_mut().enumerate() {
            let [gain, bias] = of(standardize.first, c);
            (*mean, *variance) = (*mean * gain + bias, *variance * gain * gain);
        }
        if !standardize.per_channel {
            let count = moments.len() as f64;
            let mean = moments.iter().map(|[mean, _]| mean).sum::<f64>() / count;
            let spread =
                moments.iter().map(|[own, variance]| variance + (own - mean) * (own - mean));
            let variance = spread.sum::<f64>() / count;
            moments.fill([mean, moments::beyond_rounding(variance, mean)]);
        }
        for (c, (out, &mut [mean, variance])) in factors.iter_mut().zip(moments).enumerate() {
            let ([gain, bias], [last_gain, last_bias]) =
                (of(standardize.first, c), of(self.last, c));
            let scale = if variance == 0.0 { 0.0 } else { last_gain / variance.sqrt() };
            *out = [gain * scale, (bias - mean) * scale + last_bias].map(|n| n as f32);
        }
        factors
    }
}

impl Edit {
    pub fn run(&self, plan: &Plan, mut image: ImageMut, isa: Isa, arena: Arena) -> Result {
        match *self {
            Self::Colour(colour) => colour::run(isa, colour, image, arena),
            Self::Noise(noise) => noise::add(isa, noise, image),
            Self::Erase { rect, colour } => {
                let (paint, dtype) = (Paint::Colour(plan.numbers(colour)), image.form.dtype);
                let mut rows = noise::rows_in(image, rect);
                if let Some(first) = rows.next() {
                    paint.cover(dtype, first);
                    rows.for_each(|row| row.copy_from_slice(first));
                }
            }
            Self::Scramble { rect, normal, key } => noise::scramble(image, rect, normal, key),
            Self::Custom { ref op, key, index } => {
                let result = op.0.apply(&mut image, &mut key.rng());
                return result
                    .map_err(|error| Error::new(error.to_string()).in_op(index, op.0.name()));
            }
        }
        Ok(())
    }
}
