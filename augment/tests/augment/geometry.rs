//! Any chain of geometric ops: folding changes nothing, and masks and boxes stay on their objects.

use infeed_augment::ops::*;
use infeed_augment::{Chain, Input, Key, Layout, MaskFormat, Op, Plan};
use infeed_tensor::DType;
use proptest::prelude::*;
use proptest::sample::select;

use crate::image::{Image, drawn, ops, seeded};

pub const INTERPOLATIONS: &[Interpolation] =
    &[Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic];
pub const MODES: &[PaddingMode] =
    &[PaddingMode::Constant, PaddingMode::Edge, PaddingMode::Reflect, PaddingMode::Symmetric];

fn exact_op(modes: &'static [PaddingMode]) -> impl Strategy<Value = Op> {
    (0..7usize, (1..50usize, 1..50usize), select(modes)).prop_map(|(kind, size, mode)| {
        ops![
            RandomHorizontalFlip::new(),
            RandomVerticalFlip::new(),
            RandomDihedral::new(),
            TurnIfTall::new(),
            Pad::new((size.0 % 7, size.1 % 5, size.0 % 3, size.1 % 11)).padding_mode(mode),
            RandomCrop::new(size).pad_if_needed(true).padding_mode(mode),
            CenterCrop::new(size),
        ][kind]
            .clone()
    })
}

/// Without constant padding, reflections and edges show objects that have no box.
pub fn geometric_op(
    interpolations: &'static [Interpolation],
    modes: &'static [PaddingMode],
) -> impl Strategy<Value = Op> {
    let arguments = (0..5usize, (8..70usize, 8..70usize), select(interpolations), select(modes));
    let sampling = arguments.prop_map(|(kind, size, how, mode)| {
        let affine = RandomAffine::new(180).translate(0.2, 0.1).scale(0.6, 1.5).keep_ratio(false);
        ops![
            Resize::new(size).interpolation(how),
            RandomResizedCrop::new(size).interpolation(how),
            Letterbox::new(size).interpolation(how),
            affine.shear((-20.0, 20.0, -9.0, 9.0)).interpolation(how).padding_mode(mode),
            RandomRotation::new(180).expand(size.0 < 40).interpolation(how).padding_mode(mode),
        ][kind]
            .clone()
    });
    prop_oneof![exact_op(modes), sampling]
}

/// Ends the ops with a crop that fixes the size, and plans them for `image`.
pub fn run_open(image: &Image, ops: &[Op], seed: u64) -> Option<(Image, Plan)> {
    let ops = [ops, &ops![RandomCrop::new((41, 37)).pad_if_needed(true)]].concat();
    let input = Input { size: None, channels: image.channels };
    let chain = Chain::new(&ops, input, Some(image.dtype), Layout::ChannelsLast).ok()?;
    let mut plan = Plan::default();
    chain.plan(image.size, Key::new(seed), &mut plan).unwrap();
    Some((image.through(&chain, seed, Layout::ChannelsLast), plan))
}

fn follow(mask: &Image, plan: &Plan, like: &Image, dtype: DType, ignore: i64) -> Image {
    let (format, mut mask_plan) = (MaskFormat::new(dtype, ignore).unwrap(), Plan::default());
    plan.follow_with_mask(mask.channels, format, &mut mask_plan);
    let bytes = mask.execute(&mask_plan, like.size.area() * mask.channels * dtype.size());
    Image { size: like.size, channels: mask.channels, dtype, bytes }
}

proptest! {
    #![proptest_config(seeded(600))]

    /// Inverting twice keeps neighbours apart, and inverting nothing leaves them the same keys.
    #[test]
    fn folding_changes_nothing(
        shape in [1..60usize, 1..60, 1..5], seed: u64,
        before in prop::collection::vec(exact_op(MODES), 0..3),
        middle in geometric_op(&INTERPOLATIONS[1..2], MODES),
        after in prop::collection::vec(exact_op(MODES), 0..3),
    ) {
        let image = Image::noise(shape, seed);
        let run = |p_before: f64, p_after: f64| {
            let wall = |p| Op::from(RandomApply::new([Invert::new(), Invert::new()]).p(p));
            let before = before.iter().flat_map(|op| [op.clone(), wall(p_before)]);
            let after = [&middle].into_iter().chain(&after).flat_map(|op| [op.clone(), wall(p_after)]);
            run_open(&image, &before.chain(after).collect::<Vec<_>>(), seed).map(|run| run.0)
        };
        if let Some(folded) = run(0.0, 0.0) {
            prop_assert_eq!(folded.distance(&run(0.0, 1.0).unwrap()), 0);
            // Flips before a resampling change the order in which it rounds.
            prop_assert!(folded.distance(&run(1.0, 1.0).unwrap()) <= 1);
        }
    }

    #[test]
    fn a_mask_takes_the_pixels_that_a_nearest_image_does(
        size in (1..60usize, 1..60usize), seed: u64,
        ops in prop::collection::vec(geometric_op(&INTERPOLATIONS[..1], MODES), 0..5),
    ) {
        let image = Image::coordinates(size.0, size.1);
        if let Some((out, plan)) = run_open(&image, &ops, seed) {
            let mask = follow(&image, &plan, &out, DType::Int32, -1);
            for (pixel, labels) in out.bytes.chunks(3).zip(mask.bytes.chunks(12)) {
                let expected = pixel.iter().map(|&v| if pixel[2] == 255 { v.into() } else { -1 });
                prop_assert_eq!(labels, expected.flat_map(i32::to_ne_bytes).collect::<Vec<_>>());
            }
        }
    }

    /// Each pixel says where it came from. The box of that place must lead back to the pixel.
    #[test]
    fn image_mask_and_boxes_stay_aligned(
        size in (20..100usize, 20..100usize), seed: u64,
        ops in prop::collection::vec(geometric_op(INTERPOLATIONS, &MODES[..1]), 0..5),
    ) {
        let source = Image::coordinates(size.0, size.1);
        let Some((image, plan)) = run_open(&source.to(DType::Float32), &ops, seed) else { return Ok(()) };
        let mask = follow(&source, &plan, &image, DType::UInt8, 0);
        let width = image.size.width;
        for (index, (pixel, label)) in image.floats().chunks(3).zip(mask.bytes.chunks(3)).enumerate() {
            let centre = [(index % width) as f64 + 0.5, (index / width) as f64 + 0.5];
            // Each resampling may be off by a pixel of its own, which later ones magnify.
            let leads_back = |y: f64, x: f64, slack: f64| {
                let placed = plan.follow_with_box([x - slack, y - slack, x + 1.0 + slack, y + 1.0 + slack]);
                placed.is_some_and(|placed| (0..2).all(|axis| {
                    (placed.corners[axis] - 1e-3..=placed.corners[axis + 2] + 1e-3).contains(&centre[axis])
                }))
            };
            let slack = blur(&ops);
            if label[2] == 255 {
                prop_assert!(leads_back(label[0].into(), label[1].into(), slack), "mask at {:?}", centre);
            }
            if (pixel[2] - 1.0).abs() < 1e-4 {
                let [y, x] = [pixel[0], pixel[1]].map(|at| f64::from(at) * 255.0);
                prop_assert!(leads_back(y, x, slack + 0.5), "image at {:?}", centre);
            }
        }
    }
}

/// The source pixels by which several resamplings in a row can miss. One alone misses by none.
fn blur(ops: &[Op]) -> f64 {
    let resamples = |op: &&Op| {
        ["Resize", "Letterbox", "Affine", "Rotation"].iter().any(|n| op.name().contains(n))
    };
    ops.iter().filter(resamples).count().saturating_sub(1) as f64 * 8.0
}

#[test]
fn a_warp_reads_where_its_parameters_say() {
    let source = Image::coordinates(90, 120);
    let affine = RandomAffine::new(180).translate(0.1, 0.1).scale(0.8, 1.6).shear(15);
    for (seed, &interpolation) in (0..12).zip(INTERPOLATIONS.iter().cycle()) {
        let ops = ops![affine.clone().interpolation(interpolation)];
        let (out, plan) = source.apply_with_plan(&ops, seed);
        let [angle, shear] = ["angle", "shear_x"].map(|name| drawn(&plan, name).to_radians());
        for (y, x) in (35..55).flat_map(|y| (50..70).map(move |x| (y, x))) {
            let right = (x as f64 - 59.5 - drawn(&plan, "translate_x")) / drawn(&plan, "scale_x");
            let down = (y as f64 - 44.5 - drawn(&plan, "translate_y")) / drawn(&plan, "scale_y");
            let row = down * angle.cos() - right * angle.sin();
            let column = right * angle.cos() + down * angle.sin() + row * shear.tan();
            let found = out.at(y, x);
            assert!((f64::from(found[0]) - 44.5 - row).abs() < 0.62, "{plan:?}");
            assert!((f64::from(found[1]) - 59.5 - column).abs() < 0.62, "{plan:?}");
        }
    }
}

#[test]
fn a_warp_fills_as_padding_does() {
    let image = Image::noise([9, 7, 3], 0);
    for (&mode, &interpolation) in
        MODES.iter().flat_map(|m| INTERPOLATIONS.iter().map(move |i| (m, i)))
    {
        let shrink = RandomAffine::new((33.0, 33.0)).scale(0.3, 0.3).interpolation(interpolation);
        let direct = image.apply(&ops![shrink.clone().padding_mode(mode).fill(77)], 0);
        let padded =
            ops![Pad::new(30).padding_mode(mode).fill(77), shrink, CenterCrop::new((9, 7))];
        assert!(direct.distance(&image.apply(&padded, 0)) <= 1, "{mode:?} {interpolation:?}");
    }
}

#[test]
fn a_quarter_rotation_is_exact() {
    let image = Image::noise([21, 12, 3], 0);
    let rotated = image.apply(&ops![RandomRotation::new((90.0, 90.0)).expand(true)], 0);
    assert_eq!(rotated, image.apply(&ops![TurnIfTall::new()], 0));
}

#[test]
fn boxes_are_clipped_and_dropped() {
    let chain = ops![CenterCrop::new(20), Resize::new(40), RandomHorizontalFlip::new().p(1.0)];
    let plan = Image::coordinates(40, 40).apply_with_plan(&chain, 0).1;
    let placed = plan.follow_with_box([5.0, 12.0, 15.0, 14.0]).unwrap();
    assert_eq!((placed.corners, placed.visible), ([30.0, 4.0, 40.0, 8.0], 0.5));
    for gone in [[0.0, 0.0, 10.0, 40.0], [15.0, 15.0, 15.0, 20.0], [f64::NAN, 12.0, 15.0, 14.0]] {
        assert_eq!(plan.follow_with_box(gone), None);
    }
}

#[test]
fn masks_that_do_not_fit_are_errors() {
    assert!(MaskFormat::new(DType::UInt8, -1).unwrap_err().to_string().contains("does not fit"));
    assert!(MaskFormat::new(DType::Float16, 0).unwrap_err().to_string().contains("cannot be"));
    let (mask, mut mask_plan) = (Image::from_fn([2, 2, 1], |_, _, _| 200), Plan::default());
    let (plan, format) = (mask.apply_with_plan(&[], 0).1, MaskFormat::new(DType::Int8, 0).unwrap());
    plan.follow_with_mask(1, format, &mut mask_plan);
    let result = mask_plan.run(mask.pixels(), &mut Default::default(), &mut [0; 4], &mut |_| {});
    assert!(result.unwrap_err().to_string().contains("holds 200, which does not fit int8"));
}

#[test]
fn floats_are_warped_in_a_buffer_that_held_an_odd_number_of_bytes() {
    let image = Image::from_fn([61, 63, 3], |_, _, _| 77);
    let (floats, zoom) =
        (RandomGainBias::new().gain(0.0).bias(0.0), RandomAffine::new(9).scale(50.0, 50.0));
    assert_eq!(image.apply(&ops![GaussianBlur::new(3), floats, zoom], 0), image);
}
