//! Images made of several records: in any type, on any CPU, and within the memory promised.

use infeed_augment::ops::*;
use infeed_augment::{Canvases, Chain, Collage, Facts, Input, Key, Layout, Op, Scratch};
use infeed_tensor::{Buffer, DType};
use proptest::prelude::*;

use crate::geometry::{INTERPOLATIONS, MODES, geometric_op};
use crate::image::{Image, ops, seeded};

/// Runs the ops on as many of the images as they ask for, and gives bytes.
fn join(images: &[Image], ops: &[Op], seed: u64, mut scratch: Scratch) -> Option<Vec<u8>> {
    let chain = Chain::new(ops, Input { size: None, channels: 3 }, None, Layout::default()).ok()?;
    let (key, mut collage) = (Key::new(seed), Collage::default());
    let facts = |it: &Image| Facts { is_deep: it.dtype != DType::UInt8, ..Facts::of_size(it.size) };
    let facts: Vec<_> = images[..chain.records(key)].iter().map(facts).collect();
    chain.arrange(&facts, 0, key, &mut collage).unwrap();

    let mut out = Buffer::zeroed(chain.shape().iter().product()).unwrap();
    let (mut canvases, mut promised) = (Canvases::default(), 0);
    for (record, image) in images[..facts.len()].iter().enumerate() {
        let region = (record, image.pixels().crop(collage.region(record)));
        promised = collage.memory_needed(record, image.dtype).max(promised);
        collage.run(region, &mut scratch, &mut canvases, &mut out, &mut |_| {}).unwrap();
        assert!(scratch.held_bytes() + canvases.held_bytes() <= promised);
    }
    Some(out.to_vec())
}

fn images(seed: u64) -> Vec<Image> {
    (0..8).map(|n| Image::noise([20 + 3 * n, 45 - 2 * n, 3], seed ^ n as u64)).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn leaving_out_what_is_not_seen_changes_no_byte(
        before in prop::collection::vec(geometric_op(INTERPOLATIONS, MODES), 0..3),
        after in prop::collection::vec(geometric_op(INTERPOLATIONS, MODES), 0..3),
        seed: u64,
    ) {
        let chain = |middle: Op| {
            let last = ops![RandomCrop::new(24).pad_if_needed(true), MixUp::new().p(0.5)];
            [&before[..], &ops![Mosaic::new((70, 80)).p(0.8), middle], &after, &last].concat()
        };
        let images = images(seed);
        let narrow = join(&images, &chain(Compose::new(Vec::<Op>::new()).into()), seed, Scratch::new());
        // A colour op reads all of the canvas.
        let twice = Compose::new([Invert::new(), Invert::new()]).into();
        prop_assert_eq!(narrow, join(&images, &chain(twice), seed, Scratch::portable()));
    }

    #[test]
    fn one_deep_image_among_bytes_gives_the_same_picture(seed: u64, deep in 0..8usize, is_float: bool) {
        let ops = ops![Resize::new(30), Mosaic::new(50), MixUp::new()];
        let mut images = images(seed);
        let bytes = join(&images, &ops, seed, Scratch::new()).unwrap();
        images[deep] = images[deep].to(if is_float { DType::Float32 } else { DType::UInt16 });
        let mixed = join(&images, &ops, seed, Scratch::new()).unwrap();
        prop_assert!(bytes.iter().zip(mixed).all(|(one, other)| one.abs_diff(other) <= 1));
    }
}
