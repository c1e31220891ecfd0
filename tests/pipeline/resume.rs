//! Saved states.

use infeed::{ErrorKind, Image, PipelineBuilder, Remainder, State, ops};

use crate::support::*;

fn state_after(builder: PipelineBuilder, step: u64) -> State {
    State::from_json(&builder.build().unwrap().batch_at(step).unwrap().state().to_json()).unwrap()
}

#[test]
fn a_state_is_small_and_describes_the_batch_consumed() {
    let shards = Shards::numbered(&[100]);
    let mut loader = labels(shards.dataset(), 5).build().unwrap().load().unwrap();
    assert_eq!(loader.state().step(), 0);
    let batch = loader.nth(2).unwrap().unwrap();
    assert_eq!((batch.state().step(), loader.state()), (3, batch.state()));
    assert!(batch.state().to_json().len() < 300);
}

#[test]
fn resuming_far_into_a_run_replays_nothing() {
    let shards = Shards::numbered(&[10]);
    let builder = labels(shards.dataset(), 5).shuffle(true).endless();
    let state = state_after(builder.clone(), 1 << 50);
    let mut loader = builder.build().unwrap().load_with(quietly().resume(&state)).unwrap();
    assert_eq!(loader.next().unwrap().unwrap().step(), (1 << 50) + 1);
}

#[test]
fn the_data_may_move_and_the_augmentation_may_change() {
    let (here, there) = (Shards::photos(&[5, 7]), Shards::photos(&[5, 7]));
    let before = training(here.dataset(), 4);
    let state = state_after(before.clone(), 0);
    let image = Image::new("image").op(ops::Resize::new((32, 32)));
    let after = labels(there.dataset(), 4).field("image", image).shuffle(true).build().unwrap();
    assert_eq!(
        valid_ids(&load(&after, quietly().resume(&state))),
        valid_ids(&run(before).unwrap()[1..])
    );
}

#[test]
fn another_dataset_or_order_is_refused_with_the_difference() {
    let shards = Shards::numbered(&[6, 6]);
    let (longer, other) = (Shards::numbered(&[6, 7]), Shards::new(&[6, 6], |n| numbered(n + 1)));
    let original = labels(shards.dataset(), 4).shuffle(true);
    let state = state_after(original.clone(), 0);
    let with = || original.clone();
    for (changed, difference) in [
        (with().seed(1), "seed was 0 and is now 1"),
        (with().shuffle(false), "shuffle was true and is now false"),
        (with().batch_size(6), "batch_size was 4 and is now 6"),
        (with().remainder(Remainder::Pad), "remainder was drop and is now pad"),
        (with().dataset(longer.dataset()), "12 records in 2 shards and is now 13"),
        (with().dataset(other.dataset()), "other contents"),
        (with().dataset(infeed::tfrecord([shards.path(1), shards.path(0)])), "another order"),
        (with().dataset(shards.dataset().fraction(0.0..0.5, 0)), "had 12 samples and now has 6"),
    ] {
        let loader = changed.build().unwrap().load_with(quietly().resume(&state));
        assert_refused(loader, ErrorKind::Spec, &["cannot resume", difference]);
    }
}

#[test]
fn a_loop_over_epochs_resumes_where_it_stopped() {
    let shards = Shards::numbered(&[6]);
    let builder = labels(shards.dataset(), 2).shuffle(true);
    let (state, pipeline) = (state_after(builder.clone(), 3), builder.build().unwrap());
    let batches = (0..3).flat_map(|epoch| load(&pipeline, quietly().epoch(epoch).resume(&state)));
    assert!(batches.map(|batch| batch.step()).eq(4..9));
    assert_refused(pipeline.load_with(quietly().resume(&state)), ErrorKind::Spec, &["epoch=1"]);
}

#[test]
fn what_is_no_state_is_refused() {
    assert_refused(State::from_json("{\"step\": 3}"), ErrorKind::Spec, &["not a state"]);
    assert_refused(
        State::from_json("{\"version\": 2}"),
        ErrorKind::Spec,
        &["version 2", "upgrade"],
    );
}

#[test]
fn a_version_1_state_resumes_to_the_same_records() {
    let shards = Shards::new(&[30, 30], |n| numbered(n).ints("class", [n as i64 % 3 / 2]));
    let (train, _) =
        shards.dataset().fraction(0.0..0.9, 1).fold(infeed::Fold::new(1, 3).stratify("class"));
    let pipeline =
        labels(train.balance("class"), 6).shuffle(true).seed(7).endless().build().unwrap();
    let state = State::from_json(include_str!("../fixtures/state-v1.json")).unwrap();
    let batch = pipeline.load_with(quietly().resume(&state)).unwrap().next().unwrap().unwrap();
    assert_eq!((batch.step(), batch.ids()), (21, &[27, 32, 0, 44, 26, 34][..]));
}

#[test]
fn a_batch_says_which_records_and_parameters_it_holds() {
    let shards = Shards::new(&[2, 3], |n| png_record(coordinates(50 + n, 60)));
    let image = Image::new("image").op(ops::RandomCrop::new(8));
    let pipeline = infeed::Pipeline::builder(shards.dataset()).field("image", image);
    let pipeline = pipeline.batch_size(4).shuffle(true).build().unwrap();
    let (batch, samples) = (pipeline.batch_at(5).unwrap(), pipeline.samples_at(5).unwrap());
    assert_eq!(samples.len(), 4);
    for sample in samples {
        assert_eq!(sample.id as i64, batch.ids()[sample.slot]);
        let (shard, record) = if sample.id < 2 { (0, sample.id) } else { (1, sample.id - 2) };
        assert_eq!((&sample.path, sample.record), (&shards.path(shard), record));
        let drawn = |name| sample.parameters.iter().find(|p| p.name == name).unwrap().value as u8;
        let corner = &values::<u8>(&batch, "image")[sample.slot * 8 * 8 * 3..][..2];
        assert_eq!(corner, [drawn("top"), drawn("left")]);
    }
}
