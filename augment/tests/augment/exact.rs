//! Flips, turns, crops and padding move pixels and change none.

use infeed_augment::Layout;
use infeed_augment::ops::*;
use infeed_tensor::{DType, Rect, Size};
use proptest::prelude::*;

use crate::image::{Image, drawn, open_chain, ops, plan_for, seeded};

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn dihedral_cases_equal_flips_and_turns_by_hand(
        side in 1..80usize, channels in 1..10usize, seed: u64,
        dtype in prop::sample::select(&[DType::UInt8, DType::UInt16, DType::Float32][..]),
    ) {
        let image = Image::noise([side, side, channels], seed).to(dtype);
        let (out, plan) = image.apply_with_plan(&ops![RandomDihedral::new()], seed);
        let (flipped, turns) = (drawn(&plan, "flipped") > 0.0, drawn(&plan, "turns") as usize);
        for index in 0..side * side {
            let place = (index / side, index % side);
            let (y, x) = (0..turns).fold(place, |(y, x), _| (x, side - 1 - y));
            let x = if flipped { side - 1 - x } else { x };
            prop_assert_eq!(out.at(place.0, place.1), image.at(y, x));
        }
    }

    #[test]
    fn tall_images_turn(width in 1..90usize, extra in 1..90usize, channels in 1..9usize, clockwise: bool) {
        let height = width + extra;
        let image = Image::noise([height, width, channels], 1);
        let turn = ops![TurnIfTall::new().clockwise(clockwise)];
        let out = image.apply(&turn, 0);
        prop_assert_eq!(&out, &Image::from_fn([width, height, channels], |y, x, c| {
            if clockwise { image.at(height - 1 - x, y)[c] } else { image.at(x, width - 1 - y)[c] }
        }));
        prop_assert_eq!(&out.apply(&turn, 0), &out);
    }
}

#[test]
fn a_crop_after_flips_reads_only_itself() {
    let image = Image::coordinates(50, 70);
    let flips = (RandomHorizontalFlip::new().p(1.0), RandomVerticalFlip::new().p(1.0));
    let (out, plan) = image.apply_with_plan(&ops![flips.0, flips.1, RandomCrop::new((9, 20))], 3);
    let (top, left) = (drawn(&plan, "top") as usize, drawn(&plan, "left") as usize);
    assert_eq!(plan.region(), Rect { top: 41 - top, left: 50 - left, height: 9, width: 20 });
    assert_eq!(out, Image::from_fn([9, 20, 3], |y, x, c| image.at(49 - top - y, 69 - left - x)[c]));
}

#[test]
fn a_centre_crop_rounds_as_python_and_pads_small_images() {
    let chain = open_chain(&ops![CenterCrop::new(4)]);
    let region = plan_for(&chain, Size::new(9, 11), 0).region();
    assert_eq!((region.top, region.left), (2, 4));
    let out = Image::coordinates(1, 6).through(&chain, 0, Layout::ChannelsLast);
    assert_eq!([out.at(0, 0), out.at(1, 0), out.at(2, 3)], [[0, 0, 0], [0, 1, 255], [0, 0, 0]]);
}

#[test]
fn each_padding_mode_continues_a_row() {
    let row = Image::from_fn([1, 3, 1], |_, x, _| x as u8 + 1);
    for (mode, expected) in [
        (PaddingMode::Constant, [9, 9, 1, 2, 3, 9, 9, 9, 9]),
        (PaddingMode::Edge, [1, 1, 1, 2, 3, 3, 3, 3, 3]),
        (PaddingMode::Reflect, [3, 2, 1, 2, 3, 2, 1, 2, 3]),
        (PaddingMode::Symmetric, [2, 1, 1, 2, 3, 3, 2, 1, 1]),
    ] {
        let pad = Pad::new((2, 0, 4, 0)).fill(9).padding_mode(mode);
        assert_eq!(row.apply(&ops![pad], 0).bytes, expected, "{mode:?}");
    }
}

#[test]
fn a_letterbox_keeps_the_ratio_and_centres() {
    let white = Image::from_fn([10, 40, 1], |_, _, _| 255);
    let out = white.apply(&ops![Letterbox::new((8, 12)).fill(7)], 0);
    assert_eq!(
        out,
        Image::from_fn([8, 12, 1], |y, _, _| if (2..5).contains(&y) { 255 } else { 7 })
    );
}
