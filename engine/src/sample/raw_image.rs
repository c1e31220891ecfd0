//! `RawImage` fields, whose pixels are read in place from the record.

use infeed_augment::{Input, Layout};
use infeed_tensor::{DType, Pixels, Size};

use super::pixels::{PixelField, Relations, run};
use super::stored_pixels::RawForm;
use super::workspace::{Buffers, Unfinished};
use super::{Sample, Turn, Workspace};
use crate::records::Features;
use crate::spec::ensure;
use crate::{RawImage, Result};

pub(super) struct RawImageReader {
    pub(super) field: PixelField,
    /// That of each feature.
    form: RawForm,
}

impl RawImageReader {
    pub(super) fn new(image: &RawImage, leader: Option<&PixelField>) -> Result<Self> {
        let [height, width, channels] = image.shape;
        let (size, dtype) = (Size::new(height, width), image.stored_dtype.unwrap_or(DType::UInt8));
        ensure(
            matches!(dtype, DType::UInt8 | DType::UInt16 | DType::Float32),
            format_args!("stored_dtype must be uint8, uint16 or float32, not {dtype}"),
        )?;
        let (input, output) = (Input { size: Some(size), channels }, (image.dtype, image.layout));
        let relations = Relations { views: image.views, leader, scale: image.scale };
        let field = PixelField::new(&image.feature, input, &image.ops, output, relations)?;
        let (channels, layout) = (field.channels_each(), image.stored_layout);
        Ok(Self {
            field,
            form: RawForm { size, channels, layout, stated_dtype: image.stored_dtype },
        })
    }

    /// The channels that are stored interleaved: 1 when channels come first.
    fn plane_channels(&self) -> usize {
        if self.form.layout == Layout::ChannelsFirst { 1 } else { self.form.channels }
    }

    fn is_planar(&self) -> bool {
        self.plane_channels() < self.field.input.channels
    }

    pub(super) fn least_scratch(&self) -> usize {
        self.field.least_scratch(self.form.dtype(), self.is_planar().into())
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        let is_list = |name: &&String| super::boxes::number_list(features, name).is_ok();
        let mut others = self.field.features.iter().filter(|name| !is_list(name));
        others.try_for_each(|name| features.only_bytes(name).map(drop))
    }

    /// Fills `out`, and leaves the plans in `workspace` for the fields that follow this one.
    pub(super) fn read(
        &self,
        samples: &[Sample],
        turn: Turn,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let (&Self { ref field, form }, held) = (self, workspace.held_bytes());
        let (size, dtype, plane_channels) = (form.size, form.dtype(), self.plane_channels());
        let Workspace { buffers, reservation, stopwatch, part, .. } = workspace;
        let Buffers { scratch, canvases, stack, plans, .. } = buffers;
        let samples = &samples[..field.records(turn, plans)];
        for sample in samples {
            *part = sample.part;
            field.note(sample, size, dtype, plans)?;
        }
        field.arrange(samples.len(), turn, plans, part)?;
        let collage = &*field.collage(plans);
        let most = |need: &dyn Fn(usize) -> usize| (0..samples.len()).map(need).max().unwrap_or(0);
        let for_ops = most(&|part| collage.memory_needed(part, dtype));
        let for_stacking = usize::from(self.is_planar())
            * most(&|part| field.bytes_of(collage.region(part).size(), dtype));

        for Sample { features, part: record, .. } in samples {
            *part = *record;
            let stored = field.features.iter().map(|name| form.find(features, name));
            let stored = stored.collect::<Result<Vec<_>>>()?;
            let for_copies: usize = stored.iter().map(|it| form.memory_needed(it)).sum();
            reservation.cover(held, for_ops + for_stacking + for_copies, || {
                field.most_for_ops(size, dtype) + field.bytes_of(size, dtype) + for_copies
            })?;
            let all = stored.into_iter().zip(&field.features);
            let all = all.map(|(stored, name)| form.bytes(stored, features, name));
            let all = all.collect::<Result<Vec<_>>>()?;

            let region = collage.region(*record);
            let mut planes = all
                .iter()
                .flat_map(|bytes| bytes.chunks_exact(size.area() * plane_channels * dtype.size()))
                .map(|plane| Pixels::packed(plane, dtype, size, plane_channels).crop(region));
            let pixels = match self.is_planar() {
                true => stack.join(planes, scratch)?,
                false => planes.next().expect("a field has at least one feature"),
            };
            run(collage, (*record, pixels), (scratch, canvases), stopwatch, out)?;
        }
        Ok(())
    }
}
