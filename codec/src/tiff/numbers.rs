//! Takes the first bands of a TIFF's pixels, in a type that the ops can read.
//!
//! A number that would not survive the change of type is an error, since a clipped depth map or a
//! rounded class looks like good data.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;
use infeed_tensor::DType;

use super::layout::Layout;
use crate::Error;

/// Writes `channels` of each pixel to `out` as `dtype`: the stored type, `Float32`, `Int32` or `UInt8`.
pub(super) fn take_bands(
    layout: &Layout,
    image: &[u8],
    channels: usize,
    dtype: DType,
    out: &mut [u8],
) -> Result<(), Error> {
    let (bands, len) = (layout.bands, layout.dtype.size());
    if dtype == layout.dtype {
        let pairs = image.chunks_exact(bands * len).zip(out.chunks_exact_mut(channels * len));
        pairs.for_each(|(pixel, out)| out.copy_from_slice(&pixel[..channels * len]));
        return Ok(());
    }
    let cast = Cast { image, bands, channels, from: layout.dtype, to: dtype };
    match layout.dtype {
        DType::Int8 => cast.run(out, |value: i8| value.into()),
        DType::Int16 => cast.run(out, |value: i16| value.into()),
        DType::Int32 => cast.run(out, |value: i32| value.into()),
        DType::Int64 => cast.run(out, |value: i64| value as f64),
        DType::UInt32 => cast.run(out, |value: u32| value.into()),
        DType::UInt64 => cast.run(out, |value: u64| value as f64),
        DType::Float16 => cast.run(out, f16::to_f64),
        DType::Float32 => cast.run(out, |value: f32| value.into()),
        _ => cast.run(out, |value: f64| value),
    }
}

struct Cast<'a> {
    image: &'a [u8],
    bands: usize,
    channels: usize,
    from: DType,
    to: DType,
}

impl Cast<'_> {
    fn run<S: Pod>(&self, out: &mut [u8], get: impl Fn(S) -> f64) -> Result<(), Error> {
        let from = self.from;
        let as_image = |range, value: S| {
            Error::new(format!(
                "the TIFF image holds the {from} value {}, but only {range} can become uint8; read \
                 it as an Image with dtype=\"float32\", which keeps the stored values",
                get(value)
            ))
        };
        let as_mask = |value: S| {
            Error::new(format!(
                "the TIFF mask holds {}, but a class is a whole number that fits int32; read \
                 measurements as an Image with dtype=\"float32\"",
                get(value)
            ))
        };
        let whole = |value| Some(get(value) as i32).filter(|&it| f64::from(it) == get(value));
        let level = |value| (0.0..=1.0).contains(&get(value)).then(|| get(value) * 255.0 + 0.5);
        match self.to {
            DType::Float32 => self.each(out, |value| Ok(get(value) as f32)),
            DType::Int32 => self.each(out, |value| whole(value).ok_or_else(|| as_mask(value))),
            _ if from.is_float() => self.each(out, |value| {
                level(value).map(|it| it as u8).ok_or_else(|| as_image("0 to 1", value))
            }),
            _ => self.each(out, |value| {
                let byte = whole(value).and_then(|it| u8::try_from(it).ok());
                byte.ok_or_else(|| as_image("0 to 255", value))
            }),
        }
    }

    fn each<S: Pod, T: Pod>(
        &self,
        out: &mut [u8],
        cast: impl Fn(S) -> Result<T, Error>,
    ) -> Result<(), Error> {
        let pixels = cast_slice::<u8, S>(self.image).chunks_exact(self.bands);
        for (pixel, out) in pixels.zip(cast_slice_mut(out).chunks_exact_mut(self.channels)) {
            for (&value, out) in pixel.iter().zip(out) {
                *out = cast(value)?;
            }
        }
        Ok(())
    }
}
