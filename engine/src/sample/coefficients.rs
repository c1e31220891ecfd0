//! `JpegCoefficients` fields, and the tables that they leave for `JpegTables`.

use infeed_augment::Layout;
use infeed_codec::Options;
use infeed_tensor::Size;

use super::workspace::{Buffers, Unfinished};
use super::{Sample, Workspace};
use crate::spec::ensure;
use crate::stats::Stage;
use crate::{Error, JpegCoefficients, Result};

pub(super) struct CoefficientReader {
    pub(super) feature: String,
    pub(super) channels: usize,
    size: Size,
    layout: Layout,
    options: Options,
}

impl CoefficientReader {
    pub(super) fn new(spec: &JpegCoefficients, max_pixels: u64) -> Result<Self> {
        let [height, width, channels] = spec.shape;
        ensure(matches!(channels, 1 | 3), "a JPEG's coefficients have 1 or 3 channels")?;
        ensure(height.max(width) < 1 << 16, "a JPEG's sides are below 65,536")?;
        let options = Options { max_pixels, ..Options::default() };
        Ok(Self {
            feature: spec.feature.clone(),
            channels,
            size: Size::new(height, width),
            layout: spec.layout,
            options,
        })
    }

    fn whole_blocks(&self) -> Size {
        Size::new(self.size.height.next_multiple_of(8), self.size.width.next_multiple_of(8))
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        let Size { height, width } = self.whole_blocks();
        match self.layout {
            Layout::ChannelsFirst => vec![self.channels, height, width],
            _ => vec![height, width, self.channels],
        }
    }

    pub(super) fn least_scratch(&self) -> usize {
        2 * 3 * size_of::<i16>() * self.whole_blocks().area() + (1 << 20)
    }

    pub(super) fn read(
        &self,
        sample: &Sample,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let (name, held) = (&self.feature, workspace.held_bytes());
        let Workspace {
            buffers: Buffers { decoder, jpeg_tables, .. },
            reservation,
            stopwatch,
            new_seek_points,
            ..
        } = workspace;
        let undecodable = |error| sample.in_feature(name, error);
        let encoded =
            decoder.open(sample.features.only_bytes(name)?, self.options).map_err(undecodable)?;
        if encoded.size() != self.size {
            return Err(Error::data(format!(
                "the image is {} but shape says {}",
                encoded.size(),
                self.size
            ))
            .into());
        }
        let needed = encoded.memory_needed_for_coefficients();
        reservation.cover(held, needed, || needed)?;
        let seekable = sample.seekable_position(name);
        let points = sample.seek_points_of(seekable);
        let coefficients = encoded.coefficients(points).map_err(undecodable)?;
        stopwatch.count_seek(points.is_some() && coefficients.new_seek_points.is_none());
        new_seek_points.extend(sample.made(seekable, coefficients.new_seek_points));

        out.fill(0);
        jpeg_tables.clear();
        let (cells, size) = (out.as_chunks_mut::<2>().0, self.whole_blocks());
        let (pixel_stride, channel_stride) = if self.layout == Layout::ChannelsFirst {
            (1, size.area())
        } else {
            (self.channels, 1)
        };
        for (channel, component) in coefficients.components().take(self.channels).enumerate() {
            jpeg_tables.extend(component.table.iter().flat_map(|step| step.to_ne_bytes()));
            for (y, row) in component.values.rows().take(size.height).enumerate() {
                let first = channel * channel_stride + y * size.width * pixel_stride;
                let places = cells[first..].iter_mut().step_by(pixel_stride).take(size.width);
                places.zip(row.as_chunks().0).for_each(|(place, value)| *place = *value);
            }
        }
        // A grey JPEG has no chroma, and so no steps for it.
        jpeg_tables.resize(self.channels * 64 * size_of::<u16>(), 0);
        stopwatch.lap(Stage::Decode);
        Ok(())
    }
}
