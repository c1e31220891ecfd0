//! `Keypoints` fields.

use super::boxes::{MAX_NORMALIZED, number_list, numbers_of};
use super::workspace::Buffers;
use super::{Sample, Workspace};
use crate::records::Features;
use crate::spec::ensure;
use crate::{Error, Keypoints, Result};

/// x, y and the visibility, as `float32`.
const POINT_LEN: usize = 12;

pub(super) struct KeypointReader {
    pub(super) spec: Keypoints,
    /// The count of the boxes that it follows, if it does.
    boxes: Option<usize>,
}

impl KeypointReader {
    pub(super) fn new(spec: &Keypoints, boxes: Option<usize>) -> Result<Self> {
        ensure(
            (1..=3).contains(&spec.feature.len()),
            "keypoints come from one feature, or from one each for x, y and any visibility",
        )?;
        let paired = spec.flip_pairs.as_flattened();
        for (index, point) in paired.iter().enumerate() {
            ensure(
                *point < spec.count && !paired[..index].contains(point),
                format_args!(
                    "flip_pairs names point {point}; name each at most once, counting from 0 and \
                     below count={}",
                    spec.count
                ),
            )?;
        }
        Ok(Self { spec: spec.clone(), boxes })
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.boxes.into_iter().chain([self.spec.count, 3]).collect()
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        self.spec.feature.iter().try_for_each(|name| number_list(features, name).map(drop))
    }

    /// Moves the points through the plans that their image left in `workspace`.
    pub(super) fn read(
        &self,
        samples: &[Sample],
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<()> {
        out.fill(0);
        if self.boxes.is_none() {
            return self.read_record(&samples[0], &mut workspace.buffers, out);
        }
        workspace.for_each_with_boxes(samples, |sample, buffers| {
            let start = buffers.boxes_kept.offset(sample.part, out.len());
            self.read_record(sample, buffers, &mut out[start..])
        })
    }

    fn read_record(&self, sample: &Sample, buffers: &mut Buffers, out: &mut [u8]) -> Result<()> {
        let (Buffers { plans, numbers, boxes_kept, .. }, count) = (buffers, self.spec.count);
        let kept = if self.boxes.is_some() { boxes_kept.of(sample.part) } else { &[true] };
        let points = kept.len() * count;
        let each = self.gather(&sample.features, points, numbers)?;
        let number = |point: usize, axis: usize| match self.spec.feature.len() {
            1 => numbers[point * each + axis],
            _ => numbers[axis * points + point],
        };
        let (size, is_normalized) =
            (plans.lead.source_size(sample.part), self.spec.normalized != Some(false));
        let unit =
            [size.width, size.height].map(|side| if is_normalized { side as f64 } else { 1.0 });
        let swaps = if plans.lead.mirrors(sample.part) { &self.spec.flip_pairs[..] } else { &[] };

        let objects = (0..kept.len()).filter(|&object| kept[object]);
        for (object, row) in objects.zip(out.as_chunks_mut::<POINT_LEN>().0.chunks_exact_mut(count))
        {
            for (point, out) in (object * count..).zip(&mut *row) {
                let [x, y] = [number(point, 0), number(point, 1)];
                let visibility = if each == 3 { number(point, 2) } else { 1.0 };
                if is_normalized && visibility > 0.0 && x.max(y) > MAX_NORMALIZED {
                    let cause = format!("({x}, {y}) looks like pixels; set normalized=false");
                    return Err(Error::data(cause).at(format_args!("keypoint {point}")));
                }
                let moved = plans.lead.follow_with_point(sample.part, [x * unit[0], y * unit[1]]);
                if let Some([x, y]) = moved.filter(|_| visibility > 0.0) {
                    out.copy_from_slice(
                        [x, y, visibility].map(|it| (it as f32).to_ne_bytes()).as_flattened(),
                    );
                }
            }
            swaps.iter().for_each(|&[one, other]| row.swap(one, other));
        }
        Ok(())
    }

    /// Puts the features' numbers end to end, and returns how many each of so many points has.
    fn gather(&self, features: &Features, points: usize, numbers: &mut Vec<f64>) -> Result<usize> {
        let (fitting, wanted) = match self.spec.feature.len() {
            1 => ([2 * points, 3 * points], "two or three"),
            _ => ([points; 2], "one"),
        };
        numbers.clear();
        for name in &self.spec.feature {
            let list = number_list(features, name)?;
            if !fitting.contains(&list.len()) {
                return Err(Error::data(format!(
                    "feature {name:?} holds {} numbers, not {wanted} for each of {points} keypoints; \
                     check count, which is the number on each object",
                    list.len()
                )));
            }
            numbers.extend(numbers_of(list));
        }
        Ok(numbers.len() / points.max(1))
    }
}
