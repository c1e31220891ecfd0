//! Output types, layouts and normalisation.

use half::{bf16, f16};
use infeed_augment::Layout;
use infeed_augment::ops::*;
use infeed_tensor::DType;
use proptest::prelude::*;

use crate::image::{Image, ops, seeded};

#[test]
fn every_level_converts_exactly_and_comes_back() {
    let image = Image::from_fn([2, 128, 1], |y, x, _| (y * 128 + x) as u8);
    let each = |encode: fn(u8) -> Vec<u8>| image.bytes.iter().flat_map(|&v| encode(v)).collect();
    let expected: [(_, Vec<u8>); 4] = [
        (DType::UInt16, each(|v| (u16::from(v) * 257).to_ne_bytes().into())),
        (DType::Float32, each(|v| (f32::from(v) / 255.0).to_ne_bytes().into())),
        (DType::Float16, each(|v| f16::from_f32(f32::from(v) / 255.0).to_ne_bytes().into())),
        (DType::BFloat16, each(|v| bf16::from_f32(f32::from(v) / 255.0).to_ne_bytes().into())),
    ];
    for (dtype, bytes) in expected {
        assert_eq!(image.to(dtype).bytes, bytes, "{dtype}");
    }
    assert_eq!(image.to(DType::UInt16).to(DType::UInt8), image);
    assert_eq!(image.to(DType::Float32).to(DType::UInt8), image);
}

#[test]
fn every_16_bit_value_survives_floats() {
    let bytes = (0..=u16::MAX).flat_map(u16::to_ne_bytes).collect();
    let image = Image { dtype: DType::UInt16, bytes, ..Image::noise([256, 256, 1], 0) };
    assert_eq!(image.to(DType::Float32).to(DType::UInt16), image);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn channels_first_is_a_transposition(
        shape in [1..9usize, 1..70, 1..8],
        dtype in prop::sample::select(&[DType::UInt8, DType::Float16, DType::BFloat16, DType::Float32][..]),
    ) {
        let image = Image::noise(shape, 0);
        let (last, first) = (image.to(dtype), image.run(&[], 0, Some(dtype), Layout::ChannelsFirst).0);
        let area = image.size.area();
        for (index, value) in first.bytes.chunks(dtype.size()).enumerate() {
            let at = (index % area * image.channels + index / area) * dtype.size();
            prop_assert_eq!(value, &last.bytes[at..][..dtype.size()]);
        }
    }

    #[test]
    fn normalize_works_on_the_unit_scale(shape in [1..9usize, 1..70, 3..4], first: bool) {
        let (mean, std) = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
        let layout = if first { Layout::ChannelsFirst } else { Layout::ChannelsLast };
        let image = Image::noise(shape, 0);
        let twice = ops![Normalize::new(mean, std), Normalize::new(1.0, 2.0)];
        let out = image.run(&twice, 0, None, layout).0.floats();
        for (index, &level) in image.bytes.iter().enumerate() {
            let c = index % 3;
            let expected = ((f64::from(level) / 255.0 - mean[c]) / std[c] - 1.0) / 2.0;
            let at = if first { c * image.size.area() + index / 3 } else { index };
            prop_assert!((f64::from(out[at]) - expected).abs() < 1e-6);
        }
    }
}
