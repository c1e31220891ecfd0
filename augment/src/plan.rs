//! What will happen to one image, decided before it is decoded.

use infeed_tensor::{DType, Rect, Size};

use crate::affine::Affine;
use crate::error::{Result, ensure};
use crate::facts::Facts;
use crate::follow::Gate;
use crate::geometry::{Border, Fill, Geometry, Orientation, Sampling};
use crate::kernels::resize::Filter;
use crate::kernels::warp;
use crate::ops::{Channels, Interpolation, PaddingMode};
use crate::pass::{Linear, Pass, Rescale, Standardization};
use crate::{Key, Layout, Op};

/// The parameters that one op drew for one image.
#[derive(Clone, Debug, PartialEq)]
pub struct Drawn {
    /// The op's name.
    pub op: &'static str,
    /// Each parameter's name and value. A name repeats where there is one for each channel or hole.
    pub values: Vec<(&'static str, f64)>,
}

/// Where a plan keeps one number for each channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PerChannel {
    start: usize,
    channels: usize,
}

#[derive(Clone, Copy, Debug)]
enum Note {
    Op(&'static str),
    Value(&'static str, f64),
}

/// What a plan writes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Output {
    Pixels(DType, Layout),
    /// A mask, whose values are never scaled or blended.
    Labels(DType),
}

impl Default for Output {
    fn default() -> Self {
        Self::Pixels(DType::UInt8, Layout::ChannelsLast)
    }
}

/// The passes for one image, with every random parameter drawn. Reuse it: it keeps its memory.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Each pass, under the name of the op that does most of its work. The first is a geometry.
    pub(crate) passes: Vec<(&'static str, Pass)>,
    pub(crate) source_size: Size,
    pub(crate) source_channels: usize,
    pub(crate) reduction: usize,
    pub(crate) output: Output,
    /// What ops may ask about: the record, and which of its field's views this is.
    pub(crate) facts: Facts,
    pub(crate) view: usize,
    pub(crate) gates: Vec<Gate>,
    numbers: Vec<f32>,
    notes: Vec<Note>,
    /// The index and name of the op that is being planned.
    op: (usize, &'static str),
    /// The image after the passes so far.
    size: Size,
    channels: usize,
    /// How many numbers there were when it was normalised.
    normalized: Option<usize>,
}

impl Plan {
    /// Picks the largest of 1, 2, 4 and 8, up to `max_reduction`, by which the decoder can shrink
    /// the image while the crop stays at least twice the size that it is resized to. From then on
    /// the plan expects an image of `ceil(size / reduction)` pixels.
    pub fn reduce(&mut self, max_reduction: usize) -> usize {
        let room = match self.first_geometry() {
            Some(Geometry { window, sampling: Sampling::Resize { to, filter }, .. })
                if filter.antialiases() =>
            {
                (window.height / to.height).min(window.width / to.width) / 2
            }
            _ => 1,
        };
        self.reduction = 1 << room.min(max_reduction).clamp(1, 8).ilog2();
        self.reduction
    }

    /// The only source pixels that are needed. It is never empty.
    pub fn region(&self) -> Rect {
        self.first_geometry().map_or_else(Rect::default, |first| first.region(self.reduction))
    }

    /// What each op drew, in order. Ops that leave nothing to chance are left out.
    pub fn parameters(&self) -> Vec<Drawn> {
        let mut drawn: Vec<Drawn> = Vec::new();
        for &note in &self.notes {
            match (note, drawn.last_mut()) {
                (Note::Op(op), _) => drawn.push(Drawn { op, values: Vec::new() }),
                (Note::Value(name, value), Some(last)) => last.values.push((name, value)),
                (Note::Value(..), None) => unreachable!("only ops take notes"),
            }
        }
        drawn.retain(|op| !op.values.is_empty());
        drawn
    }

    fn first_geometry(&self) -> Option<Geometry> {
        match self.passes.first() {
            Some((_, Pass::Geometry(geometry))) => Some(*geometry),
            _ => None,
        }
    }

    pub(crate) fn numbers(&self, at: PerChannel) -> &[f32] {
        &self.numbers[at.start..][..at.channels]
    }
}

/// What ops build a plan with.
impl Plan {
    pub(crate) fn start(&mut self, size: Size, channels: usize, output: Output) {
        self.passes.clear();
        self.numbers.clear();
        self.notes.clear();
        self.gates.clear();
        self.passes.push(("copy", Pass::Geometry(Geometry::identity(size))));
        (self.source_size, self.source_channels) = (size, channels);
        (self.reduction, self.output) = (1, output);
        (self.size, self.channels, self.normalized) = (size, channels, None);
    }

    /// Files the passes and the notes that come next under an op.
    pub(crate) fn begin(&mut self, index: usize, op: &Op) {
        self.op = (index, op.name());
        self.notes.push(Note::Op(op.name()));
    }

    /// Plans the op at `index` of a list whose key is `key`.
    pub(crate) fn add(&mut self, index: usize, op: &Op, key: Key) -> Result {
        self.begin(index, op);
        op.transform().plan(key.with(index as u64), self).map_err(|e| e.in_op(index, op.name()))
    }

    pub(crate) fn add_all(&mut self, ops: &[Op], key: Key) -> Result {
        ops.iter().enumerate().try_for_each(|(index, op)| self.add(index, op, key))
    }

    pub(crate) fn channels(&self) -> usize {
        self.channels
    }

    pub(crate) fn is_normalized(&self) -> bool {
        self.normalized.is_some()
    }

    pub(crate) fn op_index(&self) -> usize {
        self.op.0
    }

    pub(crate) fn size(&self) -> Size {
        self.size
    }

    /// Records a drawn parameter, and returns it.
    pub(crate) fn note(&mut self, name: &'static str, value: f64) -> f64 {
        self.notes.push(Note::Value(name, value));
        value
    }

    pub(crate) fn note_rect(&mut self, Rect { top, left, height, width }: Rect) {
        for (name, value) in [("top", top), ("left", left), ("height", height), ("width", width)] {
            self.note(name, value as f64);
        }
    }

    /// Records whether something that has probability `p` happens.
    pub(crate) fn happens(&mut self, rng: &mut crate::Rng, p: f64) -> bool {
        self.note("applied", rng.chance(p).into()) > 0.0
    }

    pub(crate) fn push(&mut self, pass: Pass) {
        if let Pass::Grey = pass {
            self.channels = 1;
        }
        self.passes.push((self.op.1, pass));
    }

    pub(crate) fn per_channel(&mut self, value: impl FnMut(usize) -> f64) -> PerChannel {
        let start = self.numbers.len();
        self.numbers.extend((0..self.channels).map(value).map(|value| value as f32));
        PerChannel { start, channels: self.channels }
    }

    /// Keeps pixel values that a user gave: levels up to 255, or themselves once normalised.
    pub(crate) fn colour(&mut self, levels: &Channels) -> PerChannel {
        let unit = if self.is_normalized() { 1.0 } else { self.levels_in_unit() };
        self.per_channel(|channel| levels.get(channel) / unit)
    }

    /// The level that a float pixel of 1 stands for.
    pub(crate) fn levels_in_unit(&self) -> f64 {
        if self.facts.is_unscaled { 1.0 } else { 255.0 }
    }

    pub(crate) fn border(&mut self, mode: PaddingMode, fill: &Channels) -> Border {
        Border { mode, fill: Fill::Colour(self.colour(fill)) }
    }

    pub(crate) fn mark_normalized(&mut self) {
        self.normalized.get_or_insert(self.numbers.len());
    }

    /// Whether a colour is on the scale from 0 to 1, and so means the same for another image.
    pub(crate) fn is_level(&self, colour: PerChannel) -> bool {
        self.normalized.is_none_or(|count| colour.start < count)
    }

    /// Multiplies and adds, in the same pass as a rescaling just before.
    pub(crate) fn rescale(&mut self, next: Linear) {
        let Some(&(_, Pass::Rescale(Rescale { last, .. }))) = self.passes.last() else {
            return self.push(Pass::Rescale(Rescale { standardize: None, last: next }));
        };
        for channel in 0..self.channels {
            let (gain, bias) = (self.numbers(next.gain)[channel], self.numbers(next.bias)[channel]);
            self.numbers[last.gain.start + channel] *= gain;
            let last_bias = &mut self.numbers[last.bias.start + channel];
            *last_bias = *last_bias * gain + bias;
        }
    }

    pub(crate) fn standardize(&mut self, per_channel: bool) {
        let [first, last] = [(); 2]
            .map(|()| Linear { gain: self.per_channel(|_| 1.0), bias: self.per_channel(|_| 0.0) });
        let earlier = self
            .passes
            .pop_if(|(_, pass)| matches!(pass, Pass::Rescale(Rescale { standardize: None, .. })));
        let first =
            if let Some((_, Pass::Rescale(earlier))) = earlier { earlier.last } else { first };
        let standardize = Some(Standardization { first, per_channel });
        self.push(Pass::Rescale(Rescale { standardize, last }));
    }

    /// Adds another plan's geometry as a pass of its own.
    pub(crate) fn append(&mut self, name: &'static str, geometry: Geometry) {
        self.size = geometry.size();
        self.passes.push((name, Pass::Geometry(geometry)));
    }

    pub(crate) fn crop(&mut self, rect: Rect) {
        if rect.size() != self.size {
            self.fold(|_| true, |geometry| geometry.crop(rect));
        }
    }

    pub(crate) fn orient(&mut self, next: Orientation) {
        if next != Orientation::UPRIGHT {
            self.fold(|_| true, |geometry| geometry.orientation = geometry.orientation.then(next));
        }
    }

    pub(crate) fn resize(&mut self, to: Size, filter: Filter) {
        // Nearest neighbours break ties to one side, so they do not commute with flips.
        let fits = |last: &Geometry| {
            last.sampling == Sampling::Copy
                && (filter != Filter::Nearest || last.orientation == Orientation::UPRIGHT)
        };
        if to != self.size {
            self.fold(fits, |geometry| geometry.resize(to, filter));
        }
    }

    /// Places the image with its corner at `top` and `left` of a larger canvas.
    pub(crate) fn pad(&mut self, canvas: Size, top: usize, left: usize, border: Border) {
        let place = Rect { top, left, ..Rect::whole(self.size) };
        if canvas != self.size {
            self.fold(|last| last.sampling == Sampling::Copy, |g| g.pad(canvas, place, border));
        }
    }

    /// Moves the image by `map` onto a canvas.
    pub(crate) fn warp(
        &mut self,
        map: Affine,
        canvas: Size,
        interpolation: Interpolation,
        border: Border,
    ) -> Result {
        let size = self.size;
        if let Some([x, y]) = map.whole_shift().filter(|_| canvas == size) {
            let (wider, taller) = (x.unsigned_abs(), y.unsigned_abs());
            let (left, top) = (x.max(0) as usize, y.max(0) as usize);
            self.pad(Size::new(size.height + taller, size.width + wider), top, left, border);
            self.crop(Rect { top: taller - top, left: wider - left, ..Rect::whole(size) });
            return Ok(());
        }
        ensure!(warp::can_read(size), "an image of {size} is too large to warp; resize it first");
        self.fold(
            |last| last.sampling == Sampling::Copy,
            |g| g.warp(map, canvas, interpolation, border),
        );
        Ok(())
    }

    /// Changes the last pass if it is a geometry that `fits`, or else a new one.
    fn fold(&mut self, fits: impl Fn(&Geometry) -> bool, change: impl FnOnce(&mut Geometry)) {
        if !matches!(self.passes.last(), Some((_, Pass::Geometry(last))) if fits(last)) {
            self.push(Pass::Geometry(Geometry::identity(self.size)));
        }
        if let Some((name, Pass::Geometry(geometry))) = self.passes.last_mut() {
            if geometry.sampling == Sampling::Copy {
                *name = self.op.1;
            }
            change(geometry);
            self.size = geometry.size();
        }
    }
}
