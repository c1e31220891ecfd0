//! One image of one sample, with its masks, boxes and keypoints.

use infeed_augment::Layout;
use infeed_engine::Role;
use infeed_tensor::{Array, DType, Rect, Size};

use super::canvas::{Canvas, Colour, GLYPH};
use super::values::{numbers, texts};
use super::{Sheet, Shown, Values};

/// Images are enlarged or shrunk by a whole factor until their longer side is about in this range.
const SIDES: std::ops::RangeInclusive<usize> = 160..=448;

const MOST_VIEWS: usize = 10;

const PALETTE: [Colour; 8] = [
    [255, 214, 0],
    [0, 229, 255],
    [255, 82, 200],
    [118, 255, 3],
    [255, 133, 51],
    [150, 150, 255],
    [255, 105, 97],
    [100, 255, 200],
];
const IGNORED: Colour = [128, 128, 128];

/// One view of an image field, and how to show it.
pub(super) struct Picture<'a> {
    name: &'a str,
    tensor: &'a Array,
    /// Which view this is, and of how many.
    view: (usize, usize),
    stored: Size,
    /// The distance between neighbouring pixels, and between channels.
    strides: (usize, usize),
    /// The first three channels, or the first alone, with the values shown as black and white.
    channels: Vec<(f64, f64)>,
    enlarge: usize,
    shrink: usize,
}

impl<'a> Picture<'a> {
    /// A picture for each view, if the field is an image.
    pub(super) fn all_of(field: &Shown<'a>, slots: &[usize]) -> Vec<Self> {
        let views = match field.values {
            Values::Array(tensor) if tensor.shape().len() == 5 => tensor.shape()[1],
            _ => 1,
        };
        (0..views.min(MOST_VIEWS))
            .filter_map(|view| Self::of(field, (view, views), slots))
            .collect()
    }

    fn of(field: &Shown<'a>, view: (usize, usize), slots: &[usize]) -> Option<Self> {
        let (Role::Image(layout), Values::Array(tensor)) = (field.role, field.values) else {
            return None;
        };
        let (stored, channels, strides) = match (layout, tensor.shape()) {
            (Layout::ChannelsFirst, &[_, c, h, w] | &[_, _, c, h, w]) => {
                (Size::new(h, w), c, (1, h * w))
            }
            (_, &[_, h, w, c] | &[_, _, h, w, c]) => (Size::new(h, w), c, (c, 1)),
            _ => return None,
        };
        let side =
            Some(stored.height.max(stored.width)).filter(|_| stored.area() * channels > 0)?;
        let white = match tensor.dtype() {
            DType::UInt8 => 255.0,
            DType::UInt16 => 65535.0,
            _ => 1.0,
        };
        // Normalised values leave their type's range, and are stretched to fit.
        let mut ranges = vec![(0.0, white); if channels >= 3 { 3 } else { 1 }];
        for values in slots.iter().map(|&slot| in_view(numbers(tensor, slot), view)) {
            for (channel, (low, high)) in ranges.iter_mut().enumerate() {
                let all =
                    values.iter().skip(channel * strides.1).step_by(strides.0).take(stored.area());
                all.for_each(|&value| (*low, *high) = (value.min(*low), value.max(*high)));
            }
        }
        let (enlarge, shrink) = (SIDES.start().div_ceil(side), side.div_ceil(*SIDES.end()));
        Some(Self {
            name: field.name,
            tensor,
            view,
            stored,
            strides,
            channels: ranges,
            enlarge,
            shrink,
        })
    }

    pub(super) fn size(&self) -> Size {
        let shown = |side: usize| (side * self.enlarge).div_ceil(self.shrink);
        Size::new(shown(self.stored.height), shown(self.stored.width))
    }

    pub(super) fn tile(&self, sheet: &Sheet, slot: usize) -> Canvas {
        let (size, values) = (self.size(), self.numbers(self.tensor, slot));
        let is_own_boxes = |name: &str| {
            sheet.fields.iter().any(|it| it.name == name && it.role == Role::Boxes(self.name))
        };
        let masks = sheet.fields.iter().filter_map(|field| match (field.role, field.values) {
            (Role::Mask { image, ignore }, Values::Array(mask)) if image == self.name => {
                Some((self.numbers(mask, slot), ignore))
            }
            (Role::Mask { image, ignore }, Values::Array(masks)) if is_own_boxes(image) => {
                Some((self.numbered_instances(masks, slot, ignore), 0))
            }
            _ => None,
        });
        let masks: Vec<_> =
            masks.filter(|(labels, _)| labels.len() >= self.stored.area()).collect();
        let mut tile = Canvas::new(size.height, size.width, [0; 3]);
        for (y, x) in (0..size.height).flat_map(|y| (0..size.width).map(move |x| (y, x))) {
            let (top, left) = (y * self.shrink / self.enlarge, x * self.shrink / self.enlarge);
            let tint = |colour, (labels, ignore): &(Vec<f64>, i64)| {
                let channels = labels.len() / self.stored.area();
                tinted(
                    colour,
                    &labels[(top * self.stored.width + left) * channels..][..channels],
                    *ignore,
                )
            };
            tile.set(y, x, masks.iter().fold(self.mean_colour(&values, top, left), tint));
        }
        for field in &sheet.fields {
            match (field.role, field.values) {
                (Role::Boxes(image), _) if image == self.name => {
                    self.draw_boxes(&mut tile, sheet, field, slot);
                }
                (Role::Keypoints(on), Values::Array(points))
                    if on == self.name || is_own_boxes(on) =>
                {
                    self.draw_keypoints(&mut tile, points, slot);
                }
                _ => {}
            }
        }
        tile
    }

    fn numbers(&self, tensor: &Array, slot: usize) -> Vec<f64> {
        in_view(numbers(tensor, slot), self.view)
    }

    /// For each pixel, the number from 1 of the last instance that covers it.
    fn numbered_instances(&self, masks: &Array, slot: usize, ignore: i64) -> Vec<f64> {
        let (masks, mut labels) = (self.numbers(masks, slot), vec![0.0; self.stored.area()]);
        for (number, mask) in (1..).zip(masks.chunks_exact(labels.len())) {
            for (label, &value) in labels.iter_mut().zip(mask) {
                *label =
                    if value != 0.0 && value != ignore as f64 { f64::from(number) } else { *label };
            }
        }
        labels
    }

    /// Each of an object's points has its own colour, so that a swap shows.
    fn draw_keypoints(&self, tile: &mut Canvas, points: &Array, slot: usize) {
        let count = points.shape().iter().nth_back(1).map_or(1, |&count| count.max(1));
        let scale = self.enlarge as f64 / self.shrink as f64;
        for (index, &[x, y, visibility]) in
            self.numbers(points, slot).as_chunks().0.iter().enumerate()
        {
            let dots = [(5, [0; 3]), (3, PALETTE[index % count % PALETTE.len()])];
            for (side, colour) in dots.into_iter().filter(|_| visibility > 0.0) {
                let [left, top] =
                    [x, y].map(|at| ((at * scale).min(1e6) as usize).saturating_sub(side / 2));
                tile.fill(Rect { top, left, height: side, width: side }, colour);
            }
        }
    }

    /// The colour of the stored pixels that shrink to one.
    fn mean_colour(&self, values: &[f64], top: usize, left: usize) -> Colour {
        let rows = top..(top + self.shrink).min(self.stored.height);
        let columns = left..(left + self.shrink).min(self.stored.width);
        std::array::from_fn(|channel| {
            let channel = channel % self.channels.len();
            let pixels =
                rows.clone().flat_map(|y| columns.clone().map(move |x| y * self.stored.width + x));
            let sum: f64 = pixels
                .filter_map(|pixel| values.get(pixel * self.strides.0 + channel * self.strides.1))
                .sum();
            let (low, high) = self.channels[channel];
            ((sum / (rows.len() * columns.len()) as f64 - low) / (high - low) * 255.0).round() as u8
        })
    }

    fn draw_boxes(&self, tile: &mut Canvas, sheet: &Sheet, boxes: &Shown, slot: usize) {
        let Values::Array(corners) = boxes.values else { return };
        let corners = self.numbers(corners, slot);
        let labels = sheet.fields.iter().find(|field| field.role == Role::BoxLabels(boxes.name));
        let labels = labels.map(|field| texts(field, slot, sheet.valid.len())).unwrap_or_default();
        let labels = in_view(labels, self.view);
        let scale = self.enlarge as f64 / self.shrink as f64;
        for (index, corners_of_one) in corners.as_chunks::<4>().0.iter().enumerate() {
            let [left, top, right, bottom] =
                corners_of_one.map(|corner| (corner * scale).round().min(1e6) as usize);
            if right <= left || bottom <= top {
                continue;
            }
            let label = labels
                .get(index)
                .filter(|_| labels.len() * 4 == corners.len())
                .map_or("", String::as_str);
            let colour = PALETTE[label.bytes().map(usize::from).sum::<usize>() % PALETTE.len()];
            tile.outline(Rect { top, left, height: bottom - top, width: right - left }, colour);
            let top = top.saturating_sub(GLYPH + 1);
            tile.fill(
                Rect { top, left, height: GLYPH + 1, width: GLYPH * label.chars().count() },
                colour,
            );
            tile.write(label, top + 1, left, [0; 3]);
        }
    }
}

/// One view's share of a slot's values.
fn in_view<T>(mut values: Vec<T>, (view, views): (usize, usize)) -> Vec<T> {
    let len = values.len() / views;
    values.drain(view * len..(view + 1) * len).collect()
}

/// A pixel under a mask's label. Label 0 is the background, and leaves it alone.
fn tinted(colour: Colour, label: &[f64], ignore: i64) -> Colour {
    let number = label
        .iter()
        .fold(0usize, |number, &part| number.wrapping_mul(31).wrapping_add(part as usize));
    let tint = match number {
        _ if label.iter().all(|&part| part == ignore as f64) && ignore != 0 => IGNORED,
        0 => return colour,
        _ => PALETTE[(number - 1) % PALETTE.len()],
    };
    std::array::from_fn(|channel| colour[channel].midpoint(tint[channel]))
}
