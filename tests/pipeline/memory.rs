//! The memory cap slows a loader down and never stops it.
//!
//! `python/tests/test_memory.py` compares the cap with the resident size of a process.

use infeed::{Bytes, ErrorKind, Pipeline};

use crate::support::*;

#[test]
fn the_stated_minimum_is_enough_and_kept_batches_neither_block_nor_change() {
    let shards = Shards::photos(&[40]);
    let pipeline =
        training(shards.dataset(), 4).field("id", Bytes::new("id")).epochs(3).build().unwrap();
    let least = least_memory(&pipeline, quietly());
    let one_by_one: Vec<_> =
        pipeline.load().unwrap().map(|batch| Contents::of([&batch.unwrap()])).collect();
    let kept = load(&pipeline, quietly().memory(least).threads(8));
    assert!(kept.iter().map(|batch| Contents::of([batch])).eq(one_by_one));
}

#[test]
fn a_batchs_arrays_can_be_changed_in_place_unless_a_clone_shares_them() {
    let shards = Shards::photos(&[4]);
    let batch = training(shards.dataset(), 4).build().unwrap().batch_at(0).unwrap();
    let (_, mut image) = batch.clone().into_arrays().remove(0);
    assert!(image.as_bytes_mut().is_none());
    drop(batch);
    image.as_bytes_mut().unwrap().fill(7);
    assert!(image.as_bytes().iter().all(|&byte| byte == 7));
}

#[test]
fn a_sample_beyond_the_cap_says_how_much_more_it_needs_and_is_never_masked() {
    let huge = png_record(image::RgbImage::new(2000, 2000)).ints("label", [0]);
    let shards = Shards::of(&[huge.clone(), huge]);
    let pipeline =
        training(shards.dataset(), 1).on_error(infeed::OnError::Mask).epochs(4).build().unwrap();
    let mut cap = least_memory(&pipeline, quietly());
    // Each refusal is about one crop, and a later crop may be larger.
    for refusals in 0..8 {
        let Err(error) = try_load(&pipeline, quietly().memory(cap).threads(4)) else {
            return assert!(refusals > 0);
        };
        let message =
            assert_refused::<()>(Err(error), ErrorKind::Spec, &["record", "scratch"]).to_string();
        cap += infeed::parse_bytes(message.rsplit(' ').next().unwrap()).unwrap();
    }
    panic!("following the advice never sufficed");
}

#[test]
fn bytes_that_outgrow_the_cap_fail_and_do_not_hang() {
    let shards = Shards::new(&[64], |n| numbered(n).bytes("blob", [vec![0; 100_000]]));
    let builder =
        Pipeline::builder(shards.dataset()).field("blob", Bytes::new("blob")).batch_size(32);
    let pipeline = builder.build().unwrap();
    assert_refused(
        try_load(&pipeline, quietly().memory(1 << 20)),
        ErrorKind::Spec,
        &["Bytes", "raise memory"],
    );
    assert_eq!(load(&pipeline, quietly().memory(64 << 20)).len(), 2);
}
