//! Colour, noise and policies. The Python tests compare them with torchvision and Pillow.

use infeed_augment::ops::*;
use infeed_augment::{Layout, Op};
use infeed_tensor::DType;
use proptest::prelude::*;
use proptest::sample::select;

use crate::chain::assert_refused;
use crate::geometry::{INTERPOLATIONS, MODES, geometric_op, run_open};
use crate::image::{Image, drawn, ops, seeded};

/// Ops that take any number of channels, and give the same on bytes as on floats but for rounding.
fn smooth_ops() -> Vec<Op> {
    Vec::from(ops![
        ColorJitter::new().brightness(0.9),
        ColorJitter::new().contrast(0.9),
        Invert::new(),
        RandomSolarize::new(99.5),
        RandomAutocontrast::new(),
        RandomEqualize::new(),
        RandomAdjustSharpness::new(1.8),
        GaussianBlur::new((9, 3)),
        GaussianNoise::new(),
        GaussianNoise::new().clip(false),
        RandomGainBias::new(),
        RandomErasing::new().value(Erasure::RANDOM),
        CoarseDropout::new().size((0.0, 0.6)).value(40),
        RandomAffine::new(90).fill(9),
        RandomAffine::new(90).interpolation(Interpolation::Bicubic),
    ])
}

fn rgb_ops() -> Vec<Op> {
    Vec::from(ops![
        ColorJitter::new().saturation(0.9),
        ColorJitter::new().hue(0.5),
        RandomGrayscale::new().p(1.0),
        Grayscale::new(),
    ])
}

pub fn every_pixel_op() -> Vec<Op> {
    let choice = RandomChoice::new(ops![Invert::new(), Compose::new(smooth_ops())]).p([3.0, 1.0]);
    let rest = ops![RandomPosterize::new(3), RandAugment::new(), TrivialAugmentWide::new(), choice];
    let published = ops![
        AutoAugment::new(),
        BigVisionRandAugment::new(),
        RandomHSV::new().saturation(1.0).value(1.0),
        TimmRandAugment::new().p(1.0),
    ];
    [smooth_ops(), rgb_ops(), rest.into(), published.into()].concat()
}

proptest! {
    #![proptest_config(seeded(1000))]

    /// Running an image at all checks vector against portable code, and the memory promised.
    #[test]
    fn any_chain_gives_the_same_bytes_everywhere(
        height in prop_oneof![1..4usize, 1..70usize], width in prop_oneof![1..4usize, 1..70usize],
        channels in select(&[1, 3, 3][..]), seed: u64,
        dtype in select(&[DType::UInt8, DType::UInt8, DType::UInt16, DType::Float32][..]),
        ops in prop::collection::vec(prop_oneof![select(every_pixel_op()), geometric_op(INTERPOLATIONS, MODES)], 1..5),
    ) {
        let image = Image::noise([height, width, channels], seed).to(dtype);
        if let Some((out, _)) = run_open(&image, &ops, seed) {
            prop_assert_eq!(&out, &run_open(&image, &ops, seed).unwrap().0);
        }
    }

    #[test]
    fn bytes_and_floats_agree(
        shape in [1..40usize, 1..70, 1..8], seed: u64, op in select(smooth_ops()), rgb_op in select(rgb_ops()),
    ) {
        for (op, channels) in [(op, shape[2]), (rgb_op, 3)] {
            let (image, op) = (Image::noise([shape[0], shape[1], channels], seed), [op]);
            let from_floats = image.to(DType::Float32).apply(&op, seed).to(DType::UInt8);
            prop_assert!(image.apply(&op, seed).distance(&from_floats) <= 1);
        }
    }
}

fn row(values: &[u8], channels: usize) -> Image {
    Image::from_fn([1, values.len() / channels, channels], |_, x, c| values[x * channels + c])
}

#[test]
fn known_colours_change_as_they_should() {
    let image = row(&[255, 0, 0, 10, 200, 90], 3);
    let jitter = ColorJitter::new;
    for (op, expected) in [
        (Op::from(jitter().brightness((1.5, 1.5))), &[255, 0, 0, 15, 255, 135][..]),
        (jitter().contrast((0.0, 0.0)).into(), &[104; 6]),
        (jitter().saturation((0.5, 0.5)).into(), &[165, 38, 38, 70, 165, 110]),
        (jitter().hue((0.5, 0.5)).into(), &[0, 255, 255, 200, 10, 120]),
        (jitter().hue((1.0 / 3.0, 1.0 / 3.0)).into(), &[0, 255, 0, 90, 10, 200]),
        (Grayscale::new().into(), &[76, 131]),
        (Invert::new().into(), &[0, 255, 255, 245, 55, 165]),
        (RandomSolarize::new(200.0).p(1.0).into(), &[0, 0, 0, 10, 55, 90]),
        (RandomPosterize::new(2).p(1.0).into(), &[192, 0, 0, 0, 192, 64]),
        (RandomAutocontrast::new().p(1.0).into(), &[255, 0, 0, 0, 255, 255]),
    ] {
        assert_eq!(image.apply(std::slice::from_ref(&op), 0).bytes, expected, "{op:?}");
    }
}

fn moments(values: impl Iterator<Item = f32> + Clone) -> [f64; 2] {
    let (count, values) = (values.clone().count() as f64, values.map(f64::from));
    let mean = values.clone().sum::<f64>() / count;
    [mean, (values.map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt()]
}

#[track_caller]
fn assert_near(found: [f64; 2], expected: [f64; 2], tolerance: f64) {
    assert!((0..2).all(|i| (found[i] - expected[i]).abs() < tolerance), "{found:?}");
}

#[test]
fn standardizing_sees_the_gain_before_it_and_the_scale_after() {
    let image = Image::from_fn([50, 150, 3], |y, x, c| [y * x % 256, x / 3, 9][c] as u8);
    for image in [image.to(DType::UInt16), image.to(DType::Float32), image] {
        let run = |standardize: Standardize| {
            let ops = ops![RandomGainBias::new(), standardize, Normalize::new(1.0, 0.5)];
            image.run(&ops, 0, None, Layout::ChannelsLast).0.floats()
        };
        let each = run(Standardize::new());
        for (channel, deviation) in [2.0, 2.0, 0.0].into_iter().enumerate() {
            assert_near(
                moments(each[channel..].iter().copied().step_by(3)),
                [-2.0, deviation],
                1e-4,
            );
        }
        let whole = run(Standardize::new().per_channel(false));
        assert_near(moments(whole.iter().copied()), [-2.0, 2.0], 1e-4);
    }
}

#[test]
fn standardizing_tells_tiny_values_from_flat_ones() {
    let run = |value: fn(usize) -> f32| {
        let bytes = (0..90_000).map(value).flat_map(f32::to_ne_bytes).collect();
        let image = Image { dtype: DType::Float32, bytes, ..Image::noise([300, 100, 3], 0) };
        [true, false]
            .map(|each| image.apply(&ops![Standardize::new().per_channel(each)], 0).floats())
    };
    for out in run(|index| (index % 7) as f32 * 1e-20) {
        assert_near(moments(out.iter().copied()), [0.0, 1.0], 1e-4);
    }
    assert!(run(|_| 1234.567).concat().iter().all(|&value| value == 0.0));
}

#[test]
fn gain_and_bias_are_those_drawn() {
    let (out, plan) =
        row(&[51], 1).to(DType::Float32).apply_with_plan(&ops![RandomGainBias::new()], 5);
    let expected = 0.2 * drawn(&plan, "gain") + drawn(&plan, "bias");
    assert!((f64::from(out.floats()[0]) - expected).abs() < 1e-6);
}

#[test]
fn noise_has_its_moments() {
    let grey = Image::from_fn([200, 200, 3], |_, _, _| 102).to(DType::Float32);
    let out = grey.apply(&ops![GaussianNoise::new().mean(0.1).sigma(2.0).clip(false)], 0).floats();
    assert_near(moments(out.iter().copied()), [0.5, 2.0], 0.02);
    let products = out.windows(2).map(|pair| (pair[0] - 0.5) * (pair[1] - 0.5) / 4.0);
    assert_near(moments(products), [0.0, 1.0], 0.02);
}

#[test]
fn erasing_covers_what_it_drew_and_no_more() {
    let image = Image::from_fn([40, 60, 2], |_, _, _| 255);
    let one_hole = CoarseDropout::new().p(1.0).holes(1).size(0.5).value([3.0, 4.0]);
    let ops = ops![RandomErasing::new().p(1.0).value([3.0, 4.0]), one_hole];
    for (seed, op) in (0..20).zip(ops.chunks(1).cycle()) {
        let (out, plan) = image.apply_with_plan(op, seed);
        let [top, left, height, width] =
            ["top", "left", "height", "width"].map(|n| drawn(&plan, n) as usize);
        let inside = |y, x| (top..top + height).contains(&y) && (left..left + width).contains(&x);
        assert_eq!(
            out,
            Image::from_fn([40, 60, 2], |y, x, c| if inside(y, x) { 3 + c as u8 } else { 255 })
        );
    }
}

#[test]
fn choices_follow_their_weights() {
    let paint = |level: i32| CoarseDropout::new().p(1.0).size(1.0).value(level);
    let choice = RandomChoice::new([paint(1), paint(2), paint(3)]).p([1.0, 0.0, 3.0]);
    let (ops, mut counts) = (ops![RandomApply::new([choice]).p(0.8)], [0.0f64; 4]);
    for seed in 0..4000 {
        counts[usize::from(row(&[0], 1).apply(&ops, seed).bytes[0])] += 1.0 / 4000.0;
    }
    assert!(
        counts.iter().zip([0.2, 0.2, 0.0, 0.6]).all(|(a, b)| (a - b).abs() < 0.025),
        "{counts:?}"
    );
}

#[test]
fn ops_that_cannot_apply_are_refused() {
    let hue = ColorJitter::new().hue(0.1);
    assert_refused(&ops![hue.clone()], 6, "op 1 (ColorJitter): hue needs 1 or 3 channels");
    assert_refused(
        &ops![RandomApply::new([hue.clone()])],
        6,
        "op 1 (RandomApply): op 1 (ColorJitter)",
    );
    assert_refused(&ops![Standardize::new(), hue], 3, "put it before the normalisation");
    assert_refused(&ops![ColorJitter::new().hue(0.6)], 3, "at least -0.5");
    assert_refused(&ops![RandAugment::new()], 4, "needs 1 or 3 channels");
    assert_refused(&ops![RandAugment::new().magnitude(31)], 3, "at most 30");
    assert_refused(&ops![RandomSolarize::new(0.5)], 3, "multiply it by 255");
    assert_refused(&ops![RandomErasing::new().value([0.485, 0.456, 0.406])], 3, "value is 0.485");
    assert_refused(&ops![GaussianBlur::new(4)], 3, "must be odd");
    assert_refused(&ops![RandomAffine::new(0).shear(90)], 3, "shear reaches -90");
    assert_refused(&ops![RandomApply::new([Grayscale::new()])], 3, "3 channel(s) and others 1");
    assert_refused(&ops![RandomApply::new([Standardize::new()])], 3, "only some samples");
    assert_refused(&ops![RandomApply::new([CenterCrop::new(9)])], 3, "varies from sample");
    assert_refused(&ops![RandomChoice::new([Invert::new()]).p([0.0])], 3, "not all zero");
}
