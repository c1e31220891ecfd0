//! Resizing, against the definition of its filters in `f64`.

use std::f64::consts::PI;

use infeed_augment::ops::*;
use infeed_tensor::{DType, Size};
use proptest::prelude::*;
use proptest::sample::select;

use crate::image::{Image, drawn, open_chain, ops, plan_for, seeded};

const FILTERS: &[Interpolation] =
    &[Interpolation::Bilinear, Interpolation::Bicubic, Interpolation::Lanczos, Interpolation::Area];

fn weights(from: usize, to: usize, pixel: usize, how: Interpolation, antialias: bool) -> Vec<f64> {
    let step = from as f64 / to as f64;
    let stretch = if antialias { step.max(1.0) } else { 1.0 };
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let filter = |distance: f64| match (how, distance.abs() / stretch) {
        (Interpolation::Bicubic, x @ ..1.0) => 1.5 * x.powi(3) - 2.5 * x * x + 1.0,
        (Interpolation::Bicubic, x @ ..2.0) => -0.5 * x.powi(3) + 2.5 * x * x - 4.0 * x + 2.0,
        (Interpolation::Lanczos, x @ ..3.0) => sinc(x) * sinc(x / 3.0),
        (Interpolation::Area, _) => {
            ((distance + 0.5).min(step / 2.0) - (distance - 0.5).max(-step / 2.0)).max(0.0)
        }
        (_, x) => (1.0 - x).max(0.0),
    };
    let centre = (pixel as f64 + 0.5) * step;
    let raw: Vec<_> = (0..from).map(|i| filter(i as f64 + 0.5 - centre)).collect();
    let sum: f64 = raw.iter().sum();
    raw.iter().map(|weight| weight / sum).collect()
}

/// Columns first, clipped in between as Pillow's bytes are.
fn reference(image: &Image, to: Size, how: Interpolation, antialias: bool) -> Image {
    let [height, width, channels] = image.shape();
    let blend = |weights: &[f64], value: &dyn Fn(usize) -> f64| {
        weights.iter().enumerate().map(|(i, w)| w * value(i)).sum::<f64>().clamp(0.0, 255.0)
    };
    let mut narrow = Vec::new();
    for x in 0..to.width {
        let weights = weights(width, to.width, x, how, antialias);
        for i in 0..height * channels {
            narrow.push(blend(&weights, &|x| image.at(i % height, x)[i / height].into()));
        }
    }
    let rows: Vec<_> =
        (0..to.height).map(|y| weights(height, to.height, y, how, antialias)).collect();
    Image::from_fn([to.height, to.width, channels], |y, x, c| {
        blend(&rows[y], &|y| narrow[(x * channels + c) * height + y]).round() as u8
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn bytes_are_within_a_level_of_the_definition(
        shape in [1..70usize, 1..70, 1..8], to in (1..70usize, 1..70usize),
        interpolation in select(FILTERS), antialias: bool,
    ) {
        let mut image = Image::noise(shape, 1);
        if matches!(interpolation, Interpolation::Bicubic | Interpolation::Lanczos) {
            // Whether overshoots are clipped between the axes is left open under wide filters.
            image.bytes.iter_mut().for_each(|value| *value = *value / 2 + 64);
        }
        let resize = ops![Resize::new(to).interpolation(interpolation).antialias(antialias)];
        let expected = reference(&image, Size::new(to.0, to.1), interpolation, antialias);
        prop_assert!(image.apply(&resize, 0).distance(&expected) <= 1);
        for dtype in [DType::UInt16, DType::Float32] {
            prop_assert!(image.to(dtype).apply(&resize, 0).to(DType::UInt8).distance(&expected) <= 1);
        }
    }

    #[test]
    fn flat_images_stay_flat(shape in [1..400usize, 1..400, 1..2], to in (1..9usize, 1..9usize), level: u8, interpolation in select(FILTERS)) {
        let image = Image::from_fn(shape, |_, _, _| level);
        let out = image.apply(&ops![Resize::new(to).interpolation(interpolation)], 0);
        prop_assert!(out.bytes.iter().all(|&value| value == level));
    }
}

#[test]
fn nearest_takes_the_pixel_under_each_centre() {
    let resize = Resize::new((7, 45)).interpolation(Interpolation::Nearest);
    let expected = Image::from_fn([7, 45, 3], |y, x, c| {
        [(2 * y + 1) * 23 / 14, (2 * x + 1) * 19 / 90, 255][c] as u8
    });
    assert_eq!(Image::coordinates(23, 19).apply(&ops![resize], 0), expected);
}

#[test]
fn one_number_sets_the_shorter_side() {
    let image = Image::coordinates(30, 100);
    assert_eq!(image.apply(&ops![Resize::new(20)], 0).size, Size::new(20, 66));
    assert_eq!(image.apply(&ops![Resize::new(20).max_size(40)], 0).size, Size::new(12, 40));
}

#[test]
fn a_resized_crop_sees_nothing_outside_the_crop() {
    let image = Image::noise([120, 160, 3], 2);
    for seed in 0..10 {
        let (out, plan) = image.apply_with_plan(&ops![RandomResizedCrop::new(40)], seed);
        let [top, left, height, width] =
            ["top", "left", "height", "width"].map(|name| drawn(&plan, name) as usize);
        assert_eq!(plan.region(), infeed_tensor::Rect { top, left, height, width });
        let crop = Image::from_fn([height, width, 3], |y, x, c| image.at(top + y, left + x)[c]);
        assert_eq!(out, crop.apply(&ops![Resize::new((40, 40))], 0));
    }
}

#[test]
fn reduction_keeps_twice_the_output_and_the_same_picture() {
    let chain = open_chain(&ops![Resize::new(15), CenterCrop::new(12)]);
    for (side, most, expected) in [(59, 8, 1), (60, 8, 2), (239, 8, 4), (999, 8, 8), (999, 3, 2)] {
        assert_eq!(plan_for(&chain, Size::new(side, side + 9), 0).reduce(most), expected);
    }
    assert_eq!(plan_for(&open_chain(&ops![CenterCrop::new(4)]), Size::new(99, 99), 0).reduce(8), 1);

    let image = Image::coordinates(250, 243);
    let small = Image::from_fn([63, 61, 3], |y, x, c| [4 * y + 2, 4 * x + 2, 255][c] as u8);
    for seed in 0..10 {
        let crop = ops![RandomResizedCrop::new(16).scale(0.5, 1.0), RandomHorizontalFlip::new()];
        let (full, mut plan) = image.apply_with_plan(&crop, seed);
        assert_eq!(plan.reduce(4), 4);
        let reduced = Image { bytes: small.execute(&plan, full.bytes.len()), ..full.clone() };
        assert!(reduced.distance(&full) <= 2);
    }
}
