//! Epochs, remainders and hosts.

use std::sync::{Arc, Mutex};

use infeed::{ErrorKind, LoadOptions, Remainder};

use crate::support::*;

#[test]
fn without_shuffling_records_keep_their_order_and_the_last_batch_is_padded() {
    let shards = Shards::numbered(&[3, 0, 2]);
    let batches = run(labels(shards.dataset(), 4)).unwrap();
    assert_eq!(batches.len(), 2);
    assert_eq!(values::<i64>(&batches[0], "label"), [0, 1, 2, 3]);
    assert_eq!(values::<i64>(&batches[1], "label"), [4, 0, 0, 0]);
    assert_eq!(batches[1].ids(), [4, -1, -1, -1]);
    assert_eq!(batches[1].valid(), [true, false, false, false]);
}

#[test]
fn each_shuffled_epoch_has_its_own_order_and_drops_the_remainder() {
    let shards = Shards::numbered(&[60, 43]);
    let pipeline = labels(shards.dataset(), 10).shuffle(true).epochs(2).build().unwrap();
    assert_eq!((pipeline.steps_per_epoch(), pipeline.steps()), (Ok(10), Ok(Some(20))));
    let batches = load(&pipeline, quietly());
    assert!(
        batches.iter().map(|batch| (batch.step(), batch.epoch())).eq((0..20).map(|s| (s, s / 10)))
    );
    let (first, second) = (valid_ids(&batches[..10]), valid_ids(&batches[10..]));
    assert_ne!(first, second);
    for epoch in [first, second] {
        assert_eq!(epoch.into_iter().collect::<std::collections::HashSet<_>>().len(), 100);
    }
}

#[test]
fn the_next_seed_is_not_the_next_epoch() {
    let shards = Shards::numbered(&[50]);
    let ids = |seed, epoch| {
        let pipeline = labels(shards.dataset(), 50).shuffle(true).seed(seed).build().unwrap();
        valid_ids(&load(&pipeline, quietly().epoch(epoch)))
    };
    assert_ne!(ids(1, 0), ids(0, 1));
}

#[test]
fn one_epoch_alone_equals_its_part_of_the_run() {
    let shards = Shards::photos(&[9]);
    let whole =
        load_on_hosts(&training(shards.dataset(), 4).epochs(3).build().unwrap(), 1, &quietly());
    let single = training(shards.dataset(), 4).build().unwrap();
    assert_eq!(load_on_hosts(&single, 1, &quietly().epoch(2)), whole[4..]);
}

#[test]
fn with_padding_every_record_appears_once_however_many_hosts_there_are() {
    for records in [1, 3, 8, 21] {
        let shards = Shards::numbered(&[records]);
        let builder = labels(shards.dataset(), 8).shuffle(true).remainder(Remainder::Pad);
        let batches = load_on_hosts(&builder.build().unwrap(), 8, &quietly());
        let ids = batches.into_iter().flat_map(|batch| batch.ids).filter(|&id| id >= 0).collect();
        assert!(sorted(ids).into_iter().eq(0..records as i64));
    }
}

#[test]
fn repeated_passes_for_prediction_keep_the_order_and_vary_the_augmentation() {
    let shards = Shards::photos(&[3]);
    let passes = run(training(shards.dataset(), 4).shuffle(false).epochs(2)).unwrap();
    assert_eq!(passes[0].ids(), passes[1].ids());
    assert_ne!(passes[0].array("image"), passes[1].array("image"));
}

#[test]
fn an_endless_pipeline_goes_on() {
    let shards = Shards::numbered(&[4]);
    let pipeline = labels(shards.dataset(), 2).endless().build().unwrap();
    let mut loader = pipeline.load().unwrap();
    assert_eq!((pipeline.steps(), loader.remaining()), (Ok(None), None));
    assert_eq!(loader.nth(1001).unwrap().unwrap().epoch(), 500);
}

#[test]
fn seeds_for_users_do_not_depend_on_the_hosts() {
    let shards = Shards::numbered(&[8]);
    let pipeline = labels(shards.dataset(), 4).build().unwrap();
    let (whole, half) = (load(&pipeline, quietly()), load(&pipeline, quietly().host(1, 2)));
    assert_eq!(
        (whole[1].seed(), whole[1].sample_seed(3)),
        (half[1].seed(), half[1].sample_seed(1))
    );
    assert_ne!(whole[0].sample_seed(0), whole[1].sample_seed(0));
    assert_ne!(whole[0].sample_seed(0), whole[0].sample_seed(1));
}

#[test]
fn loading_the_same_shuffled_epoch_again_warns() {
    let shards = Shards::numbered(&[4]);
    let pipeline = labels(shards.dataset(), 2).shuffle(true).build().unwrap();
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&warnings);
    let options =
        LoadOptions::new().on_warning(move |text| heard.lock().unwrap().push(text.to_owned()));
    load(&pipeline, options.clone());
    load(&pipeline, options.clone().epoch(1));
    assert!(warnings.lock().unwrap().is_empty());
    load(&pipeline, options);
    assert!(warnings.lock().unwrap()[0].contains("will repeat"));
}

#[test]
fn hosts_that_cannot_share_the_batch_are_refused() {
    let shards = Shards::numbered(&[8]);
    let pipeline = labels(shards.dataset(), 8).build().unwrap();
    assert_refused(
        pipeline.load_with(quietly().host(0, 3)),
        ErrorKind::Spec,
        &["3 hosts", "multiple of 3"],
    );
    assert_refused(pipeline.load_with(quietly().host(2, 2)), ErrorKind::Spec, &["no host 2 of 2"]);
    assert_refused(pipeline.load_with(quietly().threads(0)), ErrorKind::Spec, &["threads"]);
}
