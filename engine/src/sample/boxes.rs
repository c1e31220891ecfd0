//! `Boxes` fields.

use infeed_augment::PlacedBox;
use infeed_formats::{Feature, FeatureKind};
use infeed_tensor::Size;

use super::workspace::Buffers;
use super::{Sample, Workspace};
use crate::records::Features;
use crate::spec::ensure;
use crate::{BoxFormat, Boxes, Error, Result};

/// Normalised boxes may stick out of the image a little, but not by its whole width.
pub(super) const MAX_NORMALIZED: f64 = 2.0;

#[derive(Clone)]
pub(super) struct BoxReader {
    pub(super) spec: Boxes,
    /// The size at which their image comes out.
    pub(super) image: Size,
}

/// Which of the stored boxes of a slot's records got a row.
#[derive(Default)]
pub(super) struct KeptBoxes {
    flags: Vec<bool>,
    /// Where each record's flags end.
    ends: Vec<usize>,
    /// The rows that there are, used or not.
    rows: usize,
}

impl KeptBoxes {
    fn start(&self, part: usize) -> usize {
        part.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    pub(super) fn of(&self, part: usize) -> &[bool] {
        &self.flags[self.start(part)..self.ends[part]]
    }

    /// Where a record's rows begin among `len` items, which are shared equally among all rows.
    pub(super) fn offset(&self, part: usize, len: usize) -> usize {
        len / self.rows * self.flags[..self.start(part)].iter().filter(|&&kept| kept).count()
    }
}

impl Workspace {
    /// Visits each record that the last boxes came from.
    pub(super) fn for_each_with_boxes(
        &mut self,
        samples: &[Sample],
        mut visit: impl FnMut(&Sample, &mut Buffers) -> Result<()>,
    ) -> Result<()> {
        samples[..self.buffers.boxes_kept.ends.len()].iter().try_for_each(|sample| {
            self.part = sample.part;
            visit(sample, &mut self.buffers)
        })
    }
}

impl BoxReader {
    pub(super) fn new(spec: &Boxes, image: Size) -> Result<Self> {
        ensure(
            matches!(spec.feature.len(), 1 | 4),
            "boxes come from four features, or from one with four numbers for each box",
        )?;
        ensure((0.0..=1.0).contains(&spec.min_visible), "min_visible must be from 0 to 1")?;
        ensure(spec.min_size >= 0.0, "min_size must not be negative")?;
        ensure(spec.max_ratio.is_none_or(|ratio| ratio >= 1.0), "max_ratio must be at least 1")?;
        Ok(Self { spec: spec.clone(), image })
    }

    pub(super) fn count(&self) -> usize {
        self.spec.count
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        self.spec.feature.iter().try_for_each(|name| number_list(features, name).map(drop))
    }

    /// A record's boxes in the pixels of its image, which has this size.
    pub(super) fn stored<'a>(
        &'a self,
        features: &Features,
        size: Size,
        numbers: &'a mut Vec<f64>,
    ) -> Result<impl ExactSizeIterator<Item = Result<[f64; 4]>> + use<'a>> {
        let (stored, is_flat) = (self.gather(features, numbers)?, self.spec.feature.len() == 1);
        Ok((0..stored).map(move |index| {
            let four = std::array::from_fn(|i| {
                numbers[if is_flat { 4 * index + i } else { i * stored + index }]
            });
            self.corners(four, size).map_err(|error| error.at(format_args!("box {index}")))
        }))
    }

    /// Moves the boxes through their image's plans, and notes in `workspace` which are kept.
    pub(super) fn read(
        &self,
        samples: &[Sample],
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<()> {
        let Buffers { plans, numbers, boxes_kept: kept, .. } = &mut workspace.buffers;
        let mut rows = out.as_chunks_mut::<16>().0.iter_mut();
        kept.flags.clear();
        kept.ends.clear();
        kept.rows = self.spec.count;
        // The boxes in view, and the most that one record has of them.
        let (mut in_view, mut most) = (0, (0, 0));
        for Sample { features, part, .. } in &samples[..plans.lead.records()] {
            workspace.part = *part;
            let boxes = self.stored(features, plans.lead.source_size(*part), numbers)?;
            let before = in_view;
            for corners in boxes {
                let placed =
                    plans.lead.follow_with_box(*part, corners?).filter(|it| self.keeps(it));
                let row = placed.and_then(|_| rows.next());
                kept.flags.push(row.is_some());
                in_view += usize::from(placed.is_some());
                if let (Some(placed), Some(row)) = (placed, row) {
                    let corners = placed.corners.map(|corner| (corner as f32).to_ne_bytes());
                    row.copy_from_slice(corners.as_flattened());
                }
            }
            kept.ends.push(kept.flags.len());
            most = most.max((in_view - before, *part));
        }
        if in_view > self.spec.count && !self.spec.truncate {
            // Replacing the most crowded record is the likeliest to help.
            workspace.part = most.1;
            let whose = if kept.ends.len() == 1 { "its" } else { "the slot's" };
            return Err(Error::data(format!(
                "more than count={} of {whose} {} boxes are in view; raise count, or set \
                 truncate=true",
                self.spec.count,
                kept.flags.len(),
            )));
        }
        rows.for_each(|row| row.fill(0));
        Ok(())
    }

    fn keeps(&self, &PlacedBox { corners: [x0, y0, x1, y1], visible }: &PlacedBox) -> bool {
        let Boxes { min_visible, min_size, max_ratio, .. } = self.spec;
        let (short, long) = ((x1 - x0).min(y1 - y0), (x1 - x0).max(y1 - y0));
        visible >= min_visible && short >= min_size && max_ratio.is_none_or(|it| long <= it * short)
    }

    /// Puts the features' numbers end to end, and returns the number of boxes.
    fn gather(&self, features: &Features, numbers: &mut Vec<f64>) -> Result<usize> {
        numbers.clear();
        for (index, name) in self.spec.feature.iter().enumerate() {
            let (feature, before) = (number_list(features, name)?, numbers.len());
            if feature.len() * index != before
                || (self.spec.feature.len() == 1 && feature.len() % 4 != 0)
            {
                return Err(Error::data(format!(
                    "feature {name:?} holds {} numbers, which leaves a box incomplete",
                    feature.len()
                )));
            }
            numbers.extend(numbers_of(feature));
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

pub(super) fn number_list<'a>(features: &Features<'a>, name: &str) -> Result<Feature<'a>> {
    let feature = features.get_of_kind(name, &[FeatureKind::Float, FeatureKind::Int])?;
    feature.ok_or_else(|| features.missing(name, "check the name"))
}

pub(super) fn numbers_of(list: Feature) -> impl Iterator<Item = f64> {
    list.floats().map(f64::from).chain(list.ints().map(|int| int as f64))
}
