//! `Boxes` fields.

use infeed_formats::{Feature, FeatureKind};
use infeed_tensor::Size;

use super::workspace::Buffers;
use crate::records::Features;
use crate::spec::ensure;
use crate::{BoxFormat, Boxes, Error, Result};

/// Normalised boxes may stick out of the image a little, but not by its whole width.
const MAX_NORMALIZED: f64 = 2.0;

pub(super) struct BoxReader {
    pub(super) spec: Boxes,
}

impl BoxReader {
    pub(super) fn new(spec: &Boxes) -> Result<Self> {
        ensure(
            matches!(spec.feature.len(), 1 | 4),
            "boxes come from four features, or from one with four numbers for each box",
        )?;
        ensure((0.0..=1.0).contains(&spec.min_visible), "min_visible must be from 0 to 1")?;
        Ok(Self { spec: spec.clone() })
    }

    pub(super) fn count(&self) -> usize {
        self.spec.count
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        self.spec.feature.iter().try_for_each(|name| list(features, name).map(drop))
    }

    /// Moves the boxes through their image's plan, and notes in `buffers` which of them are kept.
    pub(super) fn read(
        &self,
        features: &Features,
        buffers: &mut Buffers,
        out: &mut [u8],
    ) -> Result<()> {
        let Buffers { plan, source_size, box_numbers: numbers, boxes_kept: kept, .. } = buffers;
        let stored = self.gather(features, numbers)?;
        let is_flat = self.spec.feature.len() == 1;
        let mut rows = out.as_chunks_mut::<16>().0.iter_mut();
        kept.clear();
        for index in 0..stored {
            let four = std::array::from_fn(|i| {
                numbers[if is_flat { 4 * index + i } else { i * stored + index }]
            });
            let corners = self
                .corners(four, *source_size)
                .map_err(|error| error.at(format_args!("box {index}")))?;
            let placed = plan
                .follow_with_box(corners)
                .filter(|placed| placed.visible >= self.spec.min_visible);
            let row = placed.and_then(|_| rows.next());
            kept.push(row.is_some());
            match (placed, row) {
                (Some(placed), Some(row)) => {
                    row.copy_from_slice(
                        placed.corners.map(|corner| (corner as f32).to_ne_bytes()).as_flattened(),
                    );
                }
                (Some(_), None) if !self.spec.truncate => {
                    return Err(Error::data(format!(
                        "more than count={} of its {stored} boxes are in view; raise count, or set \
                         truncate=true",
                        self.spec.count,
                    )));
                }
                _ => {}
            }
        }
        rows.for_each(|row| row.fill(0));
        Ok(())
    }

    /// Puts the features' numbers end to end, and returns the number of boxes.
    fn gather(&self, features: &Features, numbers: &mut Vec<f64>) -> Result<usize> {
        numbers.clear();
        for (index, name) in self.spec.feature.iter().enumerate() {
            let (feature, before) = (list(features, name)?, numbers.len());
            if feature.len() * index != before
                || (self.spec.feature.len() == 1 && feature.len() % 4 != 0)
            {
                return Err(Error::data(format!(
                    "feature {name:?} holds {} numbers, which leaves a box incomplete",
                    feature.len()
                )));
            }
            numbers.extend(
                feature.floats().map(f64::from).chain(feature.ints().map(|int| int as f64)),
            );
        }
        Ok(numbers.len() / 4)
    }

    /// `x0, y0, x1, y1` in the stored image's pixels.
    fn corners(&self, stored @ [a, b, c, d]: [f64; 4], size: Size) -> Result<[f64; 4]> {
        let [x0, y0, x1, y1] = match self.spec.format {
            BoxFormat::Xyxy => [a, b, c, d],
            BoxFormat::Yxyx => [b, a, d, c],
            BoxFormat::Xywh => [a, b, a + c, b + d],
            BoxFormat::Cxcywh => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        };
        let shown = stored.map(|number| number as f32);
        if !(x0 <= x1 && y0 <= y1 && stored.iter().all(|number| number.is_finite())) {
            return Err(Error::data(format!("{shown:?} ends before it starts; check format")));
        }
        if self.spec.normalized == Some(false) {
            return Ok([x0, y0, x1, y1]);
        }
        if x1.max(y1) > MAX_NORMALIZED {
            return Err(Error::data(format!("{shown:?} looks like pixels; set normalized=false")));
        }
        let (width, height) = (size.width as f64, size.height as f64);
        Ok([x0 * width, y0 * height, x1 * width, y1 * height])
    }
}

fn list<'a>(features: &Features<'a>, name: &str) -> Result<Feature<'a>> {
    let feature = features.get_of_kind(name, &[FeatureKind::Float, FeatureKind::Int])?;
    feature.ok_or_else(|| features.missing(name, "check the name"))
}
