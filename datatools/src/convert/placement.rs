//! Keeping boxes, points and stated sizes true to an image that has changed.

use infeed_catalog::annotations::{LARGEST_FRACTION, SIZE_NAMES, numbers_in};
use infeed_catalog::{Sample, Values};
use infeed_codec::Orientation;
use infeed_engine::Result;
use infeed_formats::names::UPRIGHT;
use infeed_formats::{FeatureType, FeatureTypes};
use infeed_tensor::Size;

use crate::misuse;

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

    /// As it is for a sample's annotations, which may have been drawn on the upright image.
    pub fn for_annotations(self, sample: &Sample) -> Self {
        match sample.features.get(UPRIGHT) {
            Some(Values::Ints(flag)) if *flag == [1] => {
                Self { stored: self.upright, orientation: Orientation::default(), ..self }
            }
            _ => self,
        }
    }

    /// Moves every box and point of a sample, drops the boxes that the crop removed, and corrects
    /// its sizes.
    pub fn update(
        self,
        sample: &mut Sample,
        types: &FeatureTypes,
        images: &[String],
    ) -> Result<()> {
        let sides = |size: Size| [size.height, size.width].map(|n| Values::Ints(vec![n as i64]));
        let is_typed = |name| types.keys().any(|names| names.split(',').any(|it| it == name));
        for names in SIZE_NAMES.into_iter().filter(|names| !is_typed(names[0])) {
            let stated = names.map(|name| sample.features.get(name));
            // Other sizes, such as a person's height, are not the image's.
            if [self.stored, self.upright]
                .iter()
                .any(|&size| stated == sides(size).each_ref().map(Some))
            {
                sample.features.extend(names.map(String::from).into_iter().zip(sides(self.output)));
            }
        }
        let placement = self.for_annotations(sample);
        sample.features.remove(UPRIGHT);
        // Points come first, so that those of a box that is cropped away can go with it.
        let mut placed: Vec<_> = types
            .iter()
            .filter_map(|(names, &kind)| Some((names, kind, kind.numbers()?)))
            .collect();
        placed.sort_by_key(|(_, kind, _)| kind.is_boxes());
        for (joined, kind, len) in placed {
            let names: Vec<_> = joined.split(',').collect();
            let Some(mut numbers) =
                interleaved(sample, &names).filter(|it| it.len().is_multiple_of(len))
            else {
                continue;
            };
            if kind == FeatureType::Boxes {
                return Err(misuse(format_args!(
                    "feature {joined:?} holds boxes, which must move with the pixels; say in which order \
                     their numbers come with --box-format xyxy, yxyx, xywh or cxcywh"
                )));
            }
            let coordinates =
                numbers.chunks(len).flat_map(|it| &it[..if len == 3 { 2 } else { len }]);
            let in_pixels = coordinates.into_iter().any(|&number| number > LARGEST_FRACTION);
            if kind.is_boxes() {
                let boxes = numbers
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&it| placement.moved_box(corners_of(it, kind), in_pixels));
                let boxes =
                    drop_cropped(boxes.collect(), sample, group_of(names[0], images), types);
                numbers = boxes.into_iter().flat_map(|it| numbers_of(it, kind)).collect();
            } else {
                numbers.chunks_mut(len).for_each(|point| placement.move_point(point, in_pixels));
            }
            for (at, name) in names.iter().enumerate() {
                let own = numbers.iter().skip(at).step_by(names.len()).map(|&number| number as f32);
                sample.features.insert((*name).into(), Values::Floats(own.collect()));
            }
        }
        Ok(())
    }

    /// Where a point comes to lie, as fractions of the output, which the crop may put outside it.
    fn shares(&self, [x, y]: [f64; 2], in_pixels: bool) -> [f64; 2] {
        let (from, whole) = (unit(self.stored, in_pixels), unit(self.upright, true));
        let window = if self.is_square { [whole[0].min(whole[1]); 2] } else { whole };
        let upright = self.orientation.upright_position([x / from[0], y / from[1]]);
        [0, 1].map(|axis| {
            let margin = ((whole[axis] - window[axis]) / 2.0).round_ties_even();
            (upright[axis] * whole[axis] - margin) / window[axis]
        })
    }

    /// A keypoint that is not there, or that the crop removed, is all zeros.
    fn move_point(&self, point: &mut [f64], in_pixels: bool) {
        let (shares, to) =
            (self.shares([point[0], point[1]], in_pixels), unit(self.output, in_pixels));
        let is_cropped = self.is_square && shares.iter().any(|share| !(0.0..=1.0).contains(share));
        match point {
            [_, _, visibility] if *visibility == 0.0 || is_cropped => point.fill(0.0),
            _ => (point[0], point[1]) = (shares[0] * to[0], shares[1] * to[1]),
        }
    }

    fn moved_box(&self, corners: Corners, in_pixels: bool) -> Option<Corners> {
        let to = unit(self.output, in_pixels);
        let place = |x: f64, y: f64| {
            let shares = self.shares([x, y], in_pixels);
            [0, 1].map(|axis| {
                to[axis] * if self.is_square { shares[axis].clamp(0.0, 1.0) } else { shares[axis] }
            })
        };
        let ([ax, ay], [bx, by]) = (place(corners[0], corners[1]), place(corners[2], corners[3]));
        let had_area = corners[0] != corners[2] && corners[1] != corners[3];
        (!had_area || ax != bx && ay != by)
            .then(|| [ax.min(bx), ay.min(by), ax.max(bx), ay.max(by)])
    }
}

/// The width and height in the unit of some coordinates.
fn unit(size: Size, in_pixels: bool) -> [f64; 2] {
    if in_pixels { [size.width as f64, size.height as f64] } else { [1.0; 2] }
}

/// The numbers of some features in turn, if all have as many.
fn interleaved(sample: &Sample, names: &[&str]) -> Option<Vec<f64>> {
    let numbers = |name: &&str| {
        sample.features.get(*name)?.numbers().or_else(|| numbers_in(&sample.text(name)?))
    };
    let lists: Vec<_> = names.iter().map(numbers).collect::<Option<_>>()?;
    let len = lists[0].len();
    lists
        .iter()
        .all(|list| list.len() == len)
        .then(|| (0..len).flat_map(|at| lists.iter().map(move |list| list[at])).collect())
}

/// A box that is cropped away takes its part of the features in its group, such as
/// `objects/label`. With no group to keep in step, it stays as a box of zeros.
fn drop_cropped(
    moved: Vec<Option<Corners>>,
    sample: &mut Sample,
    group: Option<&str>,
    types: &FeatureTypes,
) -> Vec<Corners> {
    let Some(group) = group.filter(|_| !moved.is_empty()) else {
        return moved.into_iter().map(Option::unwrap_or_default).collect();
    };
    for (name, values) in sample.features.iter_mut().filter(|(name, _)| name.starts_with(group)) {
        let has_points = types
            .get(name)
            .is_some_and(|kind| matches!(kind, FeatureType::Points | FeatureType::Keypoints));
        let each = if has_points { values.len() / moved.len() } else { 1 };
        if values.len() == each * moved.len() {
            values.retain(|position| moved[position / each].is_some());
        }
    }
    moved.into_iter().flatten().collect()
}

/// What the names of the features with a value for each box start with, such as `objects/`. It is
/// no group if the image itself is in it.
fn group_of<'a>(name: &'a str, images: &[String]) -> Option<&'a str> {
    let end = ["/bbox", "/box"].iter().filter_map(|word| name.find(word)).min()?;
    Some(&name[..=end]).filter(|group| !images[0].starts_with(group))
}

fn corners_of([a, b, c, d]: [f64; 4], kind: FeatureType) -> Corners {
    match kind {
        FeatureType::Yxyx => [b, a, d, c],
        FeatureType::Xywh => [a, b, a + c, b + d],
        FeatureType::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        _ => [a, b, c, d],
    }
}

fn numbers_of([x0, y0, x1, y1]: Corners, kind: FeatureType) -> [f64; 4] {
    match kind {
        FeatureType::Yxyx => [y0, x0, y1, x1],
        FeatureType::Xywh => [x0, y0, x1 - x0, y1 - y0],
        FeatureType::Cxcywh => [(x0 + x1) / 2.0, (y0 + y1) / 2.0, x1 - x0, y1 - y0],
        _ => [x0, y0, x1, y1],
    }
}
