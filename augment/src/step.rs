//! A plan's passes as calls of kernels, for one type of source.

use infeed_tensor::{DType, Pixels, Rect};

use crate::custom::ImageMut;
use crate::error::{Error, Result};
use crate::form::{Form, Layout};
use crate::geometry::{Border, Geometry, Orientation, Sampling};
use crate::kernels::resize::{self, Axis};
use crate::kernels::{Isa, convert, orient, pad};
use crate::pass::{Edit, Pass, Rescale};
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
    Convert(Option<Rescale>, Layout),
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
        match &self.kernel {
            Kernel::Map(Map::Resize(axes)) => resize::room(axes, self.from),
            Kernel::Map(Map::Convert(..)) => convert::room(self.from),
            Kernel::Map(Map::Orient(orientation)) => orient::room(self.from, *orientation),
            _ => Room::NONE,
        }
    }
}

impl Map {
    /// `last` says that no later step reads the result.
    pub fn run(&self, plan: &Plan, from: Pixels, to: ImageMut, last: bool, isa: Isa, arena: Arena) {
        match self {
            Self::Orient(orientation) => {
                orient::run(isa, from, *orientation, to.bytes, last, arena)
            }
            Self::Resize(axes) => resize::run(isa, from, axes, to.bytes, arena),
            Self::Pad { top, left, border } => {
                pad::run(from, [*top, *left], border.mode, plan.numbers(border.fill), to);
            }
            Self::Convert(rescale, layout) => {
                let rescale = rescale.map(|r| (plan.numbers(r.gain), plan.numbers(r.bias)));
                convert::run(isa, from, rescale, *layout, to, arena);
            }
        }
    }
}

impl Edit {
    pub fn run(&self, mut image: ImageMut) -> Result {
        match self {
            Self::Custom { op, key, index } => {
                op.0.apply(&mut image, &mut key.rng())
                    .map_err(|error| Error::new(error.to_string()).in_op(*index, op.0.name()))
            }
        }
    }
}

/// Follows an image from step to step.
struct Lowering<'p, 'v> {
    visit: &'v mut dyn FnMut(Step<'p>),
    name: &'static str,
    /// The image so far: `region` of the last result.
    form: Form,
    region: Rect,
    /// Whether the image is all of a buffer that may be written to.
    writable: bool,
}

impl<'p> Lowering<'p, '_> {
    fn emit(&mut self, kernel: Kernel<'p>, to: Form) {
        (self.visit)(Step { name: self.name, kernel, region: self.region, from: self.form, to });
        (self.form, self.region, self.writable) = (to, Rect::whole(to.size), true);
    }

    fn convert(&mut self, rescale: Option<Rescale>, dtype: DType, layout: Layout) {
        self.emit(Kernel::Map(Map::Convert(rescale, layout)), Form { dtype, ..self.form });
    }

    /// Kernels that compute know bytes and floats only.
    fn widen(&mut self) {
        if self.form.dtype == DType::UInt16 {
            self.convert(None, DType::Float32, Layout::ChannelsLast);
        }
    }

    fn orient(&mut self, orientation: Orientation) {
        let size = orientation.size(self.form.size);
        self.emit(Kernel::Map(Map::Orient(orientation)), Form { size, ..self.form });
    }

    fn make_writable(&mut self) {
        if !self.writable {
            self.orient(Orientation::UPRIGHT);
        }
    }

    /// The image so far must be the geometry's region.
    fn geometry(&mut self, geometry: &Geometry, reduction: usize) {
        let Geometry { window, view, mut orientation, .. } = *geometry;
        let size = view.size();
        match geometry.sampling {
            Sampling::Copy => {}
            Sampling::Resize { to, filter } => {
                if filter != resize::Filter::Nearest {
                    self.widen();
                }
                let axes = geometry.axes(to, filter, reduction);
                self.emit(Kernel::Map(Map::Resize(axes)), Form { size, ..self.form });
                (orientation.flip_x, orientation.flip_y) = (false, false);
            }
            Sampling::Pad { top, left, border } => {
                let region = geometry.region(1);
                let top = (top + region.top - window.top) as isize - view.top as isize;
                let left = (left + region.left - window.left) as isize - view.left as isize;
                self.emit(Kernel::Map(Map::Pad { top, left, border }), Form { size, ..self.form });
            }
        }
        if orientation != Orientation::UPRIGHT {
            self.orient(orientation);
        }
    }

    fn crop(&mut self, rect: Rect) {
        self.writable &= rect.size() == self.form.size;
        self.region =
            Rect { top: self.region.top + rect.top, left: self.region.left + rect.left, ..rect };
        self.form.size = rect.size();
    }
}

impl Plan {
    /// Visits the steps from the plan's region to the output. The last [`Map`] among them has the
    /// output's type and layout, and so can write straight into the batch.
    pub(crate) fn steps<'p>(&'p self, source: DType, visit: &mut dyn FnMut(Step<'p>)) {
        let Some((dtype, layout)) = self.output else { return };
        let size = self.region().size();
        let form = Form { size, channels: self.source_channels, dtype: source };
        let mut image =
            Lowering { visit, name: "copy", form, region: Rect::whole(size), writable: false };
        for (index, (name, pass)) in self.passes.iter().enumerate() {
            image.name = name;
            match pass {
                Pass::Geometry(geometry) if index == 0 => image.geometry(geometry, self.reduction),
                Pass::Geometry(geometry) => {
                    image.crop(geometry.region(1));
                    image.geometry(geometry, 1);
                }
                Pass::Rescale(rescale) if index + 1 == self.passes.len() => {
                    return image.convert(Some(*rescale), dtype, layout);
                }
                Pass::Rescale(rescale) => {
                    image.convert(Some(*rescale), DType::Float32, Layout::ChannelsLast);
                }
                Pass::Edit(edit) => {
                    image.widen();
                    image.make_writable();
                    image.emit(Kernel::Edit(edit), image.form);
                }
            }
        }
        if image.form.dtype != dtype || (layout == Layout::ChannelsFirst && image.form.channels > 1)
        {
            image.name = "convert";
            image.convert(None, dtype, layout);
        }
        image.make_writable();
    }
}
