//! From a plan's passes to steps, once the type of the source is known.

use infeed_tensor::{DType, Rect, Size};

use crate::form::{Form, Layout};
use crate::geometry::{Border, Fill, Geometry, Orientation, Sampling};
use crate::kernels::noise::Noise;
use crate::kernels::resize::Filter;
use crate::kernels::warp::{self, Warp};
use crate::ops::{Interpolation, PaddingMode};
use crate::pass::{Edit, Pass, Rescale};
use crate::plan::{Output, Plan};
use crate::step::{Kernel, Map, Step};

/// Follows an image from step to step.
struct Lowering<'p, 'v> {
    visit: &'v mut dyn FnMut(Step<'p>),
    output: Output,
    name: &'static str,
    /// The image so far: `region` of the last result.
    form: Form,
    region: Rect,
    /// Whether the image is all of a buffer that is aligned and may be written to.
    owned: bool,
}

impl<'p> Lowering<'p, '_> {
    fn emit(&mut self, kernel: Kernel<'p>, to: Form) {
        (self.visit)(Step { name: self.name, kernel, region: self.region, from: self.form, to });
        (self.form, self.region, self.owned) = (to, Rect::whole(to.size), true);
    }

    fn map(&mut self, map: Map, size: Size) {
        self.emit(Kernel::Map(map), Form { size, ..self.form });
    }

    fn convert(&mut self, rescale: Option<Rescale>, dtype: DType, layout: Layout) {
        self.emit(Kernel::Map(Map::Convert(rescale, layout)), Form { dtype, ..self.form });
    }

    fn make_float(&mut self) {
        if self.form.dtype != DType::Float32 {
            self.convert(None, DType::Float32, Layout::ChannelsLast);
        }
    }

    /// Kernels that compute know bytes and floats only.
    fn widen(&mut self) {
        if self.form.dtype != DType::UInt8 {
            self.make_float();
        }
    }

    /// Gives labels their final type, which the ignore value fits.
    fn cast_labels(&mut self) {
        match self.output {
            Output::Labels(dtype) if dtype != self.form.dtype => {
                self.emit(Kernel::Map(Map::CastLabels), Form { dtype, ..self.form });
            }
            _ => {}
        }
    }

    fn orient(&mut self, orientation: Orientation) {
        self.map(Map::Orient(orientation), orientation.size(self.form.size));
    }

    fn own(&mut self) {
        if !self.owned {
            self.orient(Orientation::UPRIGHT);
        }
    }

    /// For kernels that read bytes or aligned floats.
    fn align(&mut self) {
        self.widen();
        if self.form.dtype != DType::UInt8 {
            self.own();
        }
    }

    fn crop(&mut self, rect: Rect) {
        self.owned &= rect.size() == self.form.size;
        self.region =
            Rect { top: self.region.top + rect.top, left: self.region.left + rect.left, ..rect };
        self.form.size = rect.size();
    }

    fn pad(&mut self, top: isize, left: isize, border: Border, size: Size) {
        self.cast_labels();
        self.map(Map::Pad { top, left, border }, size);
    }

    /// The image so far must be the geometry's region.
    fn geometry(&mut self, geometry: &Geometry, reduction: usize) {
        let Geometry { window, view, mut orientation, .. } = *geometry;
        match geometry.sampling {
            Sampling::Copy => {}
            Sampling::Resize { to, filter } => {
                if filter != Filter::Nearest {
                    self.widen();
                }
                self.map(Map::Resize(geometry.axes(to, filter, reduction)), view.size());
                (orientation.flip_x, orientation.flip_y) = (false, false);
            }
            Sampling::Pad { top, left, border } => {
                let region = geometry.region(1);
                let top = (top + region.top - window.top) as isize - view.top as isize;
                let left = (left + region.left - window.left) as isize - view.left as isize;
                self.pad(top, left, border, view.size());
            }
            Sampling::Warp { to_canvas, interpolation, border } => {
                if interpolation != Interpolation::Nearest {
                    self.widen();
                }
                let (read, margin) = (geometry.region(1), warp::MARGIN as isize);
                let region =
                    Rect { top: read.top - window.top, left: read.left - window.left, ..read };
                self.pad(margin, margin, border, warp::with_margin(region.size()));
                let (to_source, mode) = (to_canvas.inverse(), border.mode);
                let warp = Warp { to_source, region, view, orientation, interpolation, mode };
                return self.map(Map::Warp(warp), geometry.size());
            }
        }
        if orientation != Orientation::UPRIGHT {
            self.orient(orientation);
        }
    }

    fn pass(&mut self, pass: &'p Pass) {
        let size = self.form.size;
        match pass {
            Pass::Geometry(geometry) => {
                self.crop(geometry.region(1));
                self.geometry(geometry, 1);
            }
            Pass::Rescale(rescale) => {
                self.convert(Some(*rescale), DType::Float32, Layout::ChannelsLast)
            }
            Pass::Grey => {
                self.align();
                self.emit(Kernel::Map(Map::Grey), Form { channels: 1, ..self.form });
            }
            Pass::Blur(gaussian) => {
                let Size { height, width } = gaussian.radius;
                // A reflected border never shows its fill.
                let border = Border { mode: PaddingMode::Reflect, fill: Fill::Label(0) };
                let padded = Size::new(size.height + 2 * height, size.width + 2 * width);
                self.widen();
                self.pad(height as isize, width as isize, border, padded);
                self.map(Map::Blur(*gaussian), size);
            }
            Pass::Sharpen(factor) => {
                self.align();
                self.map(Map::Sharpen(*factor), size);
            }
            Pass::Edit(edit) => {
                match edit {
                    Edit::Noise(Noise { clip: false, .. }) => self.make_float(),
                    _ => self.widen(),
                }
                self.own();
                self.emit(Kernel::Edit(edit), self.form);
            }
        }
    }

    fn finish(&mut self) {
        self.name = "convert";
        self.cast_labels();
        if let Output::Pixels(dtype, layout) = self.output {
            let planar = layout == Layout::ChannelsFirst && self.form.channels > 1;
            if planar || dtype != self.form.dtype {
                self.convert(None, dtype, layout);
            }
        }
        self.name = "copy";
        self.own();
    }
}

impl Plan {
    /// Visits the steps from the plan's region to the output. The last [`Map`] among them has the
    /// output's type and layout, and so can write straight into the batch.
    pub(crate) fn steps<'p>(&'p self, source: DType, visit: &mut dyn FnMut(Step<'p>)) {
        let (size, output) = (self.region().size(), self.output);
        let form = Form { size, channels: self.source_channels, dtype: source };
        let mut image =
            Lowering { visit, output, name: "", form, region: Rect::whole(size), owned: false };
        for (index, (name, pass)) in self.passes.iter().enumerate() {
            image.name = name;
            match (pass, output) {
                (Pass::Geometry(geometry), _) if index == 0 => {
                    image.geometry(geometry, self.reduction)
                }
                (Pass::Rescale(rescale), Output::Pixels(dtype, layout))
                    if index + 1 == self.passes.len() =>
                {
                    return image.convert(Some(*rescale), dtype, layout);
                }
                _ => image.pass(pass),
            }
        }
        image.finish();
    }
}
