//! What chains refuse, and how their passes fit together.

use infeed_augment::ops::*;
use infeed_augment::{
    Chain, CustomOp, ImageMut, Input, Key, Layout, Op, Plan, Rng, Scratch, ValuesMut,
};
use infeed_tensor::{DType, Size};

use crate::image::{Image, open_chain, ops, plan_for};

#[track_caller]
pub fn assert_refused(ops: &[Op], channels: usize, expected: &str) {
    let input = Input { size: Some(Size::new(20, 30)), channels };
    let message = Chain::new(ops, input, None, Layout::ChannelsLast).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn ops_that_cannot_apply_are_named() {
    let crop = ops![RandomHorizontalFlip::new(), CenterCrop::new(24)];
    assert_refused(&crop, 3, "op 2 (CenterCrop): the crop is 24x24 but the image is only 20x30");
    assert_refused(&ops![RandomCrop::new(24)], 3, "pad_if_needed");
    assert_refused(&ops![Resize::new(0)], 3, "each side must be from 1");
    assert_refused(&ops![Resize::new((9, 9)).max_size(20)], 3, "max_size");
    assert_refused(&ops![RandomVerticalFlip::new().p(f64::NAN)], 3, "a probability");
    assert_refused(&ops![RandomResizedCrop::new(9).scale(1.0, 0.5)], 3, "smaller number first");
    assert_refused(&ops![Normalize::new([0.5; 3], 1.0)], 6, "mean has 3 values");
    assert_refused(&ops![Normalize::new(0.5, 0.0)], 3, "std must not be zero");
    assert_refused(&ops![Pad::new(1).fill(256)], 3, "from 0 to 255");
    assert_refused(&ops![RandomDihedral::new()], 3, "varies from sample to sample");
}

#[test]
fn the_output_needs_a_size_and_a_type_that_fits() {
    let refusal = |ops: &[Op], dtype| {
        let input = Input { size: None, channels: 3 };
        Chain::new(ops, input, dtype, Layout::ChannelsLast).unwrap_err().to_string()
    };
    assert!(refusal(&ops![Resize::new(256)], None).contains("fix no output size"));
    assert!(refusal(&ops![CenterCrop::new(9)], Some(DType::Int32)).contains("cannot be int32"));
    let normalized = ops![CenterCrop::new(9), Normalize::new(0.5, 0.5)];
    assert!(refusal(&normalized, Some(DType::UInt8)).contains("cannot hold normalised"));
    assert_eq!(open_chain(&normalized).dtype(), DType::Float32);
}

#[test]
fn an_image_that_does_not_fit_is_an_error() {
    let error = |chain: Chain| {
        chain.plan(Size::new(5, 50), Key::new(0), &mut Plan::default()).unwrap_err().to_string()
    };
    assert!(
        error(open_chain(&ops![RandomCrop::new(9)])).starts_with("op 1 (RandomCrop): the crop")
    );
    let stated = Input { size: Some(Size::new(9, 9)), channels: 3 };
    let chain = Chain::new(&[], stated, None, Layout::ChannelsLast).unwrap();
    assert!(error(chain).contains("is 5x50 but the stated shape is 9x9"));
}

#[test]
fn neighbouring_geometry_is_one_pass() {
    let image = Image::noise([60, 80, 3], 0);
    let chain = open_chain(&ops![
        RandomVerticalFlip::new().p(1.0),
        RandomResizedCrop::new(20),
        CenterCrop::new(16),
        RandomHorizontalFlip::new().p(1.0),
        Normalize::new(0.5, 0.5),
    ]);
    let (plan, mut passes) = (plan_for(&chain, image.size, 0), Vec::new());
    let (region, mut out) = (image.pixels().crop(plan.region()), vec![0; 16 * 16 * 3 * 4]);
    plan.run(region, &mut Scratch::new(), &mut out, &mut |name| passes.push(name)).unwrap();
    assert_eq!(passes, ["RandomResizedCrop", "Normalize"]);
}

/// Sets the first value at random, and fails on single rows.
#[derive(Debug)]
pub struct Stamp;

impl CustomOp for Stamp {
    fn apply(
        &self,
        image: &mut ImageMut,
        rng: &mut Rng,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        match (image.height(), image.values()) {
            (2.., ValuesMut::UInt8(values)) => values[0] = rng.bits() as u8,
            _ => return Err("too flat".into()),
        }
        Ok(())
    }
}

#[test]
fn a_custom_op_edits_in_its_turn_with_its_own_key() {
    let flip = RandomHorizontalFlip::new().p(1.0);
    let image = Image::coordinates(4, 4);
    let mut expected = image.clone();
    expected.bytes[9] = Key::new(7).with(1).rng().bits() as u8;
    assert_eq!(image.apply(&ops![flip.clone(), Op::custom(Stamp), flip], 7), expected);

    let chain = open_chain(&ops![CenterCrop::new(1), Op::custom(Stamp)]);
    let plan = plan_for(&chain, image.size, 0);
    let region = image.pixels().crop(plan.region());
    let error = plan.run(region, &mut Scratch::new(), &mut [0; 3], &mut |_| {}).unwrap_err();
    assert_eq!(error.to_string(), "op 2 (Custom): too flat");
}
