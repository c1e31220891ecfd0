//! Keeping boxes and stated sizes true to an image that has changed.

use infeed_codec::Orientation;
use infeed_engine::{BoxFormat, Result};
use infeed_tensor::Size;

use super::sample::{Sample, Values};
use crate::misuse;

const SIZE_NAMES: [[&str; 2]; 3] =
    [["image/height", "image/width"], ["image_height", "image_width"], ["height", "width"]];
const CORNER_NAMES: [[&str; 4]; 2] =
    [["xmin", "ymin", "xmax", "ymax"], ["x_min", "y_min", "x_max", "y_max"]];
const LIST_NAMES: [&str; 4] = ["bbox", "bboxes", "box", "boxes"];
/// Boxes with no number above this are in fractions of the image, which may overshoot a little.
const LARGEST_FRACTION: f64 = 1.5;

/// Left, top, right and bottom.
type Corners = [f64; 4];

/// What happened to an image: it was turned upright, perhaps cropped to its central square, and
/// scaled.
#[derive(Clone, Copy)]
pub struct Placement {
    pub stored: Size,
    pub upright: Size,
    pub orientation: Orientation,
    pub output: Size,
    pub is_square: bool,
}

impl Placement {
    pub fn is_unchanged(&self) -> bool {
        self.orientation.is_upright() && self.output == self.stored
    }

    /// Moves every box of a sample, drops those that the crop removed, and corrects its sizes.
    pub fn update(
        mut self,
        sample: &mut Sample,
        images: &[String],
        format: Option<BoxFormat>,
    ) -> Result<()> {
        for names in SIZE_NAMES {
            let stated = names.map(|name| sample.features.get(name).cloned());
            let sides =
                |size: Size| [size.height, size.width].map(|n| Some(Values::Ints(vec![n as i64])));
            if stated != sides(self.stored) && stated == sides(self.upright) {
                // The boxes were drawn on the image as viewers show it.
                (self.stored, self.orientation) = (self.upright, Orientation::default());
            }
            // Other sizes, such as a person's height, are not the image's.
            if stated == sides(self.stored) {
                sample.features.extend(
                    names
                        .map(String::from)
                        .into_iter()
                        .zip(sides(self.output).into_iter().flatten()),
                );
            }
        }
        for name in sample.features.keys().cloned().collect::<Vec<_>>() {
            let is_list = LIST_NAMES.contains(&name.rsplit('/').next().unwrap_or_default());
            let corners = CORNER_NAMES.iter().find_map(|corners| {
                let prefix = name.strip_suffix(corners[0])?;
                Some(corners.map(|corner| format!("{prefix}{corner}")))
            });
            let group = group_of(&name, images);
            if let Some(names) = corners {
                self.update_corners(sample, names, group);
            } else if is_list {
                self.update_list(sample, &name, group, format)?;
            }
        }
        Ok(())
    }

    fn update_corners(&self, sample: &mut Sample, names: [String; 4], group: Option<&str>) {
        let lists = names.each_ref().map(|name| sample.features.get(name)?.numbers());
        let [Some(x0), Some(y0), Some(x1), Some(y1)] = lists else { return };
        if [&y0, &x1, &y1].iter().any(|list| list.len() != x0.len()) {
            return;
        }
        let boxes: Vec<_> = (0..x0.len()).map(|i| [x0[i], y0[i], x1[i], y1[i]]).collect();
        let boxes = self.move_all(&boxes, sample, group);
        for (at, name) in names.into_iter().enumerate() {
            sample
                .features
                .insert(name, Values::Floats(boxes.iter().map(|it| it[at] as f32).collect()));
        }
    }

    fn update_list(
        &self,
        sample: &mut Sample,
        name: &str,
        group: Option<&str>,
        format: Option<BoxFormat>,
    ) -> Result<()> {
        let numbers = sample.features[name].numbers().or_else(|| numbers_in(&sample.text(name)?));
        let Some(numbers) = numbers else { return Ok(()) };
        let (boxes, []) = numbers.as_chunks() else { return Ok(()) };
        let format = format.ok_or_else(|| {
            misuse(format_args!(
                "feature {name:?} holds boxes, which must move with the pixels; say in which order \
                 their numbers come with --box-format xyxy, yxyx, xywh or cxcywh"
            ))
        })?;
        let boxes: Vec<_> = boxes.iter().map(|&numbers| corners_of(numbers, format)).collect();
        let moved =
            self.move_all(&boxes, sample, group).into_iter().flat_map(|it| numbers_of(it, format));
        sample
            .features
            .insert(name.into(), Values::Floats(moved.map(|number| number as f32).collect()));
        Ok(())
    }

    /// A box that is cropped away takes its part of the features in its group, such as
    /// `objects/label`. With no group to keep in step, it stays as a box of zeros.
    fn move_all(
        &self,
        boxes: &[Corners],
        sample: &mut Sample,
        group: Option<&str>,
    ) -> Vec<Corners> {
        let in_pixels = boxes.as_flattened().iter().any(|&number| number > LARGEST_FRACTION);
        let moved: Vec<_> = boxes.iter().map(|&corners| self.moved(corners, in_pixels)).collect();
        let Some(group) = group else {
            return moved.into_iter().map(Option::unwrap_or_default).collect();
        };
        for (other, values) in &mut sample.features {
            if other.starts_with(group) && values.len() == boxes.len() {
                values.retain(|position| moved[position].is_some());
            }
        }
        moved.into_iter().flatten().collect()
    }

    fn moved(&self, corners: Corners, in_pixels: bool) -> Option<Corners> {
        let sides = |size: Size| [size.width as f64, size.height as f64];
        let unit = |size| if in_pixels { sides(size) } else { [1.0; 2] };
        let (from, to, whole) = (unit(self.stored), unit(self.output), sides(self.upright));
        let window = if self.is_square { [whole[0].min(whole[1]); 2] } else { whole };
        let place = |x: f64, y: f64| {
            let upright = self.orientation.upright_position([x / from[0], y / from[1]]);
            [0, 1].map(|axis| {
                let margin = ((whole[axis] - window[axis]) / 2.0).round_ties_even();
                let share = (upright[axis] * whole[axis] - margin) / window[axis];
                to[axis] * if self.is_square { share.clamp(0.0, 1.0) } else { share }
            })
        };
        let ([ax, ay], [bx, by]) = (place(corners[0], corners[1]), place(corners[2], corners[3]));
        let had_area = corners[0] != corners[2] && corners[1] != corners[3];
        (!had_area || ax != bx && ay != by)
            .then(|| [ax.min(bx), ay.min(by), ax.max(bx), ay.max(by)])
    }
}

/// What the names of the features with a value for each box start with, such as `objects/`.
fn group_of<'a>(name: &'a str, images: &[String]) -> Option<&'a str> {
    let end = LIST_NAMES.iter().filter_map(|word| name.find(&format!("/{word}"))).min()?;
    Some(&name[..=end]).filter(|group| !images.iter().any(|image| image.starts_with(group)))
}

/// A list as a table's cell holds one: `[834, 222, 56, 36]`.
fn numbers_in(text: &str) -> Option<Vec<f64>> {
    let parts = text.split(|c: char| c.is_whitespace() || "[](),;".contains(c));
    parts.filter(|part| !part.is_empty()).map(|part| part.parse().ok()).collect()
}

fn corners_of([a, b, c, d]: [f64; 4], format: BoxFormat) -> Corners {
    match format {
        BoxFormat::Yxyx => [b, a, d, c],
        BoxFormat::Xywh => [a, b, a + c, b + d],
        BoxFormat::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        _ => [a, b, c, d],
    }
}

fn numbers_of([x0, y0, x1, y1]: Corners, format: BoxFormat) -> [f64; 4] {
    match format {
        BoxFormat::Yxyx => [y0, x0, y1, x1],
        BoxFormat::Xywh => [x0, y0, x1 - x0, y1 - y0],
        BoxFormat::Cxcywh => [(x0 + x1) / 2.0, (y0 + y1) / 2.0, x1 - x0, y1 - y0],
        _ => [x0, y0, x1, y1],
    }
}
