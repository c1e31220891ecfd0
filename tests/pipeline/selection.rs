//! Filters, fractions, folds, balancing and mixtures.

use std::collections::HashSet;

use infeed::{Dataset, ErrorKind, ExampleBuilder, Filter, Fold, OnError, mixture};

use crate::support::*;

/// One in ten is positive, and a patient has four records.
fn patients(sizes: &[usize]) -> Shards {
    Shards::new(sizes, |n| {
        let record = numbered(n)
            .ints("target", [(n % 10 == 0).into()])
            .bytes("patient", [format!("p{}", n / 4)]);
        if n % 2 == 0 {
            record.ints("age", [n as i64])
        } else {
            record.floats("age", [n as f32 + 0.1])
        }
    })
}

fn ids(dataset: &Dataset) -> Vec<u64> {
    dataset.open().unwrap().ids().collect()
}

fn count(ids: &[i64], test: impl Fn(i64) -> bool) -> usize {
    ids.iter().filter(|&&id| test(id)).count()
}

#[test]
fn filters_compare_numbers_of_either_kind_and_text() {
    let shards = patients(&[7, 13]);
    let kept = |filter| ids(&shards.dataset().filter(filter));
    assert_eq!(kept(Filter::new("target").equals(1)), [0, 10]);
    assert_eq!(kept(Filter::new("age").above(2).at_most(5.1)), [3, 4, 5]);
    assert_eq!(kept(Filter::new("age").one_of([3.1, 4.0])), [3, 4]);
    assert_eq!(kept(Filter::new("patient").none_of(["p0", "p1", "p2", "p4"])), [12, 13, 14, 15]);
    let positives = shards.dataset().filter(Filter::new("target").equals(1));
    assert_eq!(positives.open().unwrap().record(1), shards.dataset().open().unwrap().record(10));
    assert_eq!(values::<i64>(&run(labels(positives, 2)).unwrap()[0], "label"), [0, 10]);
}

#[test]
fn a_filter_that_cannot_apply_is_an_error_and_not_an_empty_dataset() {
    let shards = patients(&[4]);
    let open = |filter| shards.dataset().filter(filter).open();
    assert_refused(
        open(Filter::new("taget").equals(1)),
        ErrorKind::Data,
        &["record 0", "\"target\""],
    );
    assert_refused(open(Filter::new("target").equals("1")), ErrorKind::Data, &["holds a number"]);
    assert_refused(open(Filter::new("target")), ErrorKind::Spec, &["no condition"]);
    let nothing = shards.dataset().filter(Filter::new("target").equals(2));
    assert_refused(run(labels(nothing, 2)), ErrorKind::Data, &["keeps none of the 4"]);
}

#[test]
fn records_can_be_chosen_by_having_a_feature() {
    let shards = Shards::new(&[3, 2], |n| if n < 3 { ExampleBuilder::new() } else { numbered(n) });
    let having = |present| shards.dataset().filter(Filter::new("label").present(present));
    assert_eq!(ids(&having(false)), [0, 1, 2]);
    assert_eq!(valid_ids(&run(labels(having(true), 2)).unwrap()), [3, 4]);
}

#[test]
fn fractions_are_exact_and_complementary() {
    let shards = Shards::numbered(&[130, 70]);
    let part = |range, seed| ids(&shards.dataset().fraction(range, seed));
    assert_eq!(part(0.0..0.1, 0).len(), 20);
    assert!(sorted([part(0.0..0.1, 0), part(0.1..1.0, 0)].concat()).into_iter().eq(0..200));
    assert_ne!(part(0.0..0.1, 0), part(0.0..0.1, 1));
}

/// The validation ids of each fold, checked to partition the dataset.
fn folds(dataset: &Dataset, count: usize, configure: impl Fn(Fold) -> Fold) -> Vec<Vec<u64>> {
    let held_out = (0..count).map(|index| {
        let (train, validation) = dataset.clone().fold(configure(Fold::new(index, count)));
        assert_eq!(sorted([ids(&train), ids(&validation)].concat()), ids(dataset));
        ids(&validation)
    });
    let held_out: Vec<_> = held_out.collect();
    assert_eq!(sorted(held_out.concat()), ids(dataset));
    held_out
}

#[test]
fn stratified_folds_share_a_rare_class_evenly() {
    let shards = patients(&[120, 80]);
    for fold in folds(&shards.dataset(), 5, |fold| fold.stratify("target")) {
        assert_eq!((fold.len(), fold.iter().filter(|&id| id % 10 == 0).count()), (40, 4));
    }
}

#[test]
fn grouped_folds_keep_a_patient_together_and_stay_stratified() {
    let shards = patients(&[121, 79]);
    for fold in folds(&shards.dataset(), 5, |fold| fold.stratify("target").group("patient")) {
        let patients: HashSet<_> = fold.iter().map(|id| id / 4).collect();
        assert_eq!(fold.len(), 4 * patients.len());
        assert!(fold.len().abs_diff(40) <= 4, "{}", fold.len());
        assert!(fold.iter().filter(|&id| id % 10 == 0).count().abs_diff(4) <= 1);
    }
}

#[test]
fn folds_by_shard_hold_whole_shards() {
    let shards = Shards::numbered(&[10; 6]);
    for fold in folds(&shards.dataset(), 3, |fold| fold.by_shard(true)) {
        assert_eq!(
            (fold.len(), fold.iter().map(|id| id / 10).collect::<HashSet<_>>().len()),
            (20, 2)
        );
    }
    let (too_many, _) = shards.dataset().fold(Fold::new(0, 7).by_shard(true));
    assert_refused(too_many.open(), ErrorKind::Spec, &["6 different shards cannot fill 7"]);
}

#[test]
fn a_repeated_shard_repeats_its_records_but_never_leaks_across_a_split() {
    let shards = Shards::numbered(&[20]);
    let twice = infeed::tfrecord([shards.path(0), shards.path(0)]);
    assert_eq!(ids(&twice).len(), 40);
    for fold in folds(&twice, 4, |fold| fold) {
        assert!(fold.iter().all(|id| fold.contains(&((id + 20) % 40))));
    }
}

#[test]
fn balancing_draws_classes_equally_and_uses_every_record_in_turn() {
    let shards = patients(&[100]);
    let batches =
        run(labels(shards.dataset().balance("target"), 10).shuffle(true).epochs(9)).unwrap();
    for epoch in batches.chunks(10) {
        assert_eq!(count(&valid_ids(epoch), |id| id % 10 == 0), 50);
    }
    let all = valid_ids(&batches);
    assert!(
        (0..100).all(|id| count(&all, |other| other == id) == if id % 10 == 0 { 45 } else { 5 })
    );
}

#[test]
fn a_mixture_follows_its_weights_and_reads_each_part_under_its_own_names() {
    let ours = Shards::numbered(&[90]);
    let theirs = Shards::new(&[10], |n| ExampleBuilder::new().ints("class", [90 + n as i64]));
    let renamed = theirs.dataset().rename("class", "label");
    let joined = run(labels(mixture([ours.dataset(), renamed.clone()]), 100)).unwrap();
    assert!(values::<i64>(&joined[0], "label").into_iter().eq(0..100));

    let weighted = mixture([ours.dataset().weight(3.0), renamed.weight(1.0)]).samples_per_epoch(80);
    let batch = &run(labels(weighted.clone(), 80).shuffle(true)).unwrap()[0];
    assert_eq!(values::<i64>(batch, "label"), batch.ids());
    assert_eq!(count(batch.ids(), |id| id >= 90), 20);

    let filtered = run(labels(weighted.filter(Filter::new("label").none_of(1..99)), 80)).unwrap();
    assert_eq!(filtered[0].ids(), [[0; 60].as_slice(), &[99; 20]].concat());
}

#[test]
fn a_bad_record_stays_in_a_selection_so_that_it_is_reported() {
    let shards = patients(&[20]);
    shards.damage(0, |bytes| bytes[20] ^= 1);
    let builder = labels(shards.dataset().filter(Filter::new("label").at_least(18)), 3);
    assert_refused(run(builder.clone()), ErrorKind::Data, &["record 0"]);
    let batch = &run(builder.on_error(OnError::Mask)).unwrap()[0];
    assert_eq!((batch.ids(), batch.valid()), (&[0, 18, 19][..], &[false, true, true][..]));
}
