//! Neighbouring geometric ops, folded into one pass.
//!
//! A [`Geometry`] is four things in a fixed order: a crop, one way of sampling, another crop, and
//! flips and a transposition. Crops, flips and turns always fold in. A second resampling starts a
//! new geometry, because what the first one blurs or fills is part of its meaning.

use std::ops::Range;

use infeed_tensor::{Rect, Size};

use crate::affine::Affine;
use crate::kernels::resize::{Axis, Filter};
use crate::ops::{Interpolation, PaddingMode};
use crate::plan::PerChannel;

/// One of the eight symmetries of a rectangle: the flips, and then the transposition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Orientation {
    pub flip_x: bool,
    pub flip_y: bool,
    pub transpose: bool,
}

impl Orientation {
    pub const UPRIGHT: Self = Self { flip_x: false, flip_y: false, transpose: false };
    pub const MIRRORED: Self = Self { flip_x: true, ..Self::UPRIGHT };
    pub const UPSIDE_DOWN: Self = Self { flip_y: true, ..Self::UPRIGHT };
    pub const TRANSPOSED: Self = Self { transpose: true, ..Self::UPRIGHT };
    /// A quarter turn anticlockwise.
    pub const TURNED: Self = Self { flip_x: true, ..Self::TRANSPOSED };

    pub fn then(self, next: Self) -> Self {
        let (x, y) =
            if self.transpose { (next.flip_y, next.flip_x) } else { (next.flip_x, next.flip_y) };
        Self {
            flip_x: self.flip_x ^ x,
            flip_y: self.flip_y ^ y,
            transpose: self.transpose ^ next.transpose,
        }
    }

    /// A size on the other side, in either direction.
    pub fn size(self, size: Size) -> Size {
        if self.transpose { Size::new(size.width, size.height) } else { size }
    }

    /// Where it takes the positions in an image of `size`.
    pub fn affine(self, size: Size) -> Affine {
        let axis =
            |flipped: bool, len: usize| if flipped { (-1.0, len as f64) } else { (1.0, 0.0) };
        let (x, y) = (axis(self.flip_x, size.width), axis(self.flip_y, size.height));
        let (x, y) = ([x.0, 0.0, x.1], [0.0, y.0, y.1]);
        Affine(if self.transpose { [y, x] } else { [x, y] })
    }

    /// Where `rect` of the result lies in an original of size `original`.
    fn source_of(self, rect: Rect, original: Size) -> Rect {
        let Size { height, width } = self.size(rect.size());
        let (top, left) =
            if self.transpose { (rect.left, rect.top) } else { (rect.top, rect.left) };
        Rect {
            top: if self.flip_y { original.height - top - height } else { top },
            left: if self.flip_x { original.width - left - width } else { left },
            height,
            width,
        }
    }
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Border {
    pub mode: PaddingMode,
    pub fill: Fill,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fill {
    Colour(PerChannel),
    Label(i64),
}

/// How a window of the input becomes a canvas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sampling {
    Copy,
    Resize {
        to: Size,
        filter: Filter,
    },
    /// The window's corner lands at `top` and `left` of the canvas.
    Pad {
        top: usize,
        left: usize,
        border: Border,
    },
    Warp {
        to_canvas: Affine,
        interpolation: Interpolation,
        border: Border,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Geometry {
    /// The part of the input that exists as far as sampling is concerned.
    pub window: Rect,
    pub sampling: Sampling,
    /// The part of the canvas that is computed.
    pub view: Rect,
    pub orientation: Orientation,
}

impl Geometry {
    pub fn identity(size: Size) -> Self {
        let whole = Rect::whole(size);
        Self {
            window: whole,
            sampling: Sampling::Copy,
            view: whole,
            orientation: Orientation::UPRIGHT,
        }
    }

    /// The size of the result.
    pub fn size(&self) -> Size {
        self.orientation.size(self.view.size())
    }

    /// Keeps `rect` of the result.
    pub fn crop(&mut self, rect: Rect) {
        let rect = self.orientation.source_of(rect, self.view.size());
        let inside =
            |outer: Rect| Rect { top: outer.top + rect.top, left: outer.left + rect.left, ..rect };
        if self.sampling == Sampling::Copy {
            self.window = inside(self.window);
            self.view = Rect::whole(rect.size());
        } else {
            self.view = inside(self.view);
        }
    }

    /// Resizes the result of a geometry that only copies.
    pub fn resize(&mut self, to: Size, filter: Filter) {
        let to = self.orientation.size(to);
        self.sampling = Sampling::Resize { to, filter };
        self.view = Rect::whole(to);
    }

    /// Places the result of a geometry that only copies at `place` on a larger canvas.
    pub fn pad(&mut self, canvas: Size, place: Rect, border: Border) {
        let canvas = self.orientation.size(canvas);
        let Rect { top, left, .. } = self.orientation.source_of(place, canvas);
        self.sampling = Sampling::Pad { top, left, border };
        self.view = Rect::whole(canvas);
    }

    /// Warps the result of a geometry that only copies onto a canvas.
    pub fn warp(
        &mut self,
        map: Affine,
        canvas: Size,
        interpolation: Interpolation,
        border: Border,
    ) {
        let to_canvas = self.orientation.affine(self.window.size()).then(map);
        self.sampling = Sampling::Warp { to_canvas, interpolation, border };
        (self.view, self.orientation) = (Rect::whole(canvas), Orientation::UPRIGHT);
    }

    /// Where sampling takes positions that are measured from the window's corner.
    pub fn window_to_canvas(&self) -> Affine {
        let Rect { height, width, .. } = self.window;
        match self.sampling {
            Sampling::Copy => Affine::shift([0.0; 2]),
            Sampling::Resize { to, .. } => {
                Affine::zoom([to.width as f64 / width as f64, to.height as f64 / height as f64])
            }
            Sampling::Pad { top, left, .. } => Affine::shift([left as f64, top as f64]),
            Sampling::Warp { to_canvas, .. } => to_canvas,
        }
    }

    /// Where it takes the positions of its input.
    pub fn affine(&self) -> Affine {
        let from_corner = |rect: Rect| Affine::shift([-(rect.left as f64), -(rect.top as f64)]);
        let on_canvas = from_corner(self.window).then(self.window_to_canvas());
        on_canvas.then(from_corner(self.view)).then(self.orientation.affine(self.view.size()))
    }

    /// The same for an input and a result that are `factor` times as large.
    pub fn enlarged(mut self, factor: usize) -> Self {
        for Rect { top, left, height, width } in [&mut self.window, &mut self.view] {
            [top, left, height, width].into_iter().for_each(|pixels| *pixels *= factor);
        }
        match &mut self.sampling {
            Sampling::Copy => {}
            Sampling::Resize { to, .. } => *to = Size::new(to.height * factor, to.width * factor),
            Sampling::Pad { top, left, .. } => (*top, *left) = (*top * factor, *left * factor),
            Sampling::Warp { to_canvas, .. } => {
                to_canvas.0.iter_mut().for_each(|row| row[2] *= factor as f64);
            }
        }
        self
    }

    /// What it shows beyond its window, if anything.
    pub fn border_mut(&mut self) -> Option<&mut Border> {
        match &mut self.sampling {
            Sampling::Pad { border, .. } | Sampling::Warp { border, .. } => Some(border),
            Sampling::Copy | Sampling::Resize { .. } => None,
        }
    }

    /// The rows and columns of a resize, from an input that is `reduction` times smaller.
    pub fn axes(&self, to: Size, filter: Filter, reduction: usize) -> [Axis; 2] {
        let Self { window, view, orientation, .. } = *self;
        let axis = |window: Range<usize>, to: usize, view, reversed| Axis {
            origin: window.start as f64 / reduction as f64,
            step: window.len() as f64 / reduction as f64 / to as f64,
            clip: window.start / reduction..window.end.div_ceil(reduction),
            view,
            reversed,
            filter,
        };
        [
            axis(rows(window), to.height, rows(view), orientation.flip_y),
            axis(columns(window), to.width, columns(view), orientation.flip_x),
        ]
    }

    /// The only pixels that are read, of an input that is `reduction` times smaller.
    pub fn region(&self, reduction: usize) -> Rect {
        match self.sampling {
            Sampling::Resize { to, filter } => {
                let [y, x] = self.axes(to, filter, reduction);
                spanning(y.reach(), x.reach())
            }
            Sampling::Pad { top, left, border } if border.mode == PaddingMode::Constant => {
                // At least one pixel, even if the view shows nothing but fill.
                let seen = |window: Range<usize>, place: usize, view: Range<usize>| {
                    let first = view.start.saturating_sub(place).min(window.len() - 1);
                    let end = view.end.saturating_sub(place).clamp(first + 1, window.len());
                    window.start + first..window.start + end
                };
                spanning(
                    seen(rows(self.window), top, rows(self.view)),
                    seen(columns(self.window), left, columns(self.view)),
                )
            }
            Sampling::Warp { to_canvas, border, .. } if border.mode == PaddingMode::Constant => {
                let (to_window, view) = (to_canvas.inverse(), corners(self.view));
                let bounds = to_window.bounds(view);
                let seen = |axis: usize, window: Range<usize>| {
                    // For a cubic's taps, and for the rounding of positions to `f32`.
                    let [across, down, shift] = to_window.0[axis].map(f64::abs);
                    let slack = 3.0 + 1e-6 * (across * view[2] + down * view[3] + shift);
                    let first = ((bounds[axis] - slack) as usize).min(window.len() - 1);
                    let end = ((bounds[axis + 2] + slack) as usize).clamp(first + 1, window.len());
                    window.start + first..window.start + end
                };
                spanning(seen(1, rows(self.window)), seen(0, columns(self.window)))
            }
            _ => self.window,
        }
    }
}

/// `x0, y0, x1, y1`.
pub(crate) fn corners(rect: Rect) -> [f64; 4] {
    [rect.left, rect.top, rect.right(), rect.bottom()].map(|at| at as f64)
}

fn rows(rect: Rect) -> Range<usize> {
    rect.top..rect.bottom()
}

fn columns(rect: Rect) -> Range<usize> {
    rect.left..rect.right()
}

fn spanning(rows: Range<usize>, columns: Range<usize>) -> Rect {
    Rect { top: rows.start, left: columns.start, height: rows.len(), width: columns.len() }
}
