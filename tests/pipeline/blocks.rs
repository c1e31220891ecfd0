//! The block shuffle.

use std::collections::HashSet;
use std::io::Write;

use flate2::write::GzEncoder;
use infeed::{BlockShuffle, ErrorKind, IoMode, Pipeline, Remainder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

fn compress(shards: &Shards, shard: usize) {
    shards.damage(shard, |bytes| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        *bytes = encoder.finish().unwrap();
    });
}

/// The number of stretches of neighbouring records, each of which is one read.
fn runs(ids: Vec<i64>) -> usize {
    sorted(ids).chunk_by(|a, b| a + 1 == *b).count()
}

#[test]
fn each_host_reads_few_runs_that_no_other_needs() {
    let shards = Shards::numbered(&[2000, 2096]);
    let shuffle = BlockShuffle::new().block(16).window(1024).lanes(8);
    let pipeline = labels(shards.dataset(), 64).block_shuffle(shuffle).build().unwrap();
    let mut all = Vec::new();
    for host in 0..4 {
        for window in load(&pipeline, quietly().host(host, 4)).chunks(16) {
            // One block of the epoch goes round the dataset's end.
            assert!(runs(valid_ids(window)) <= 256 / 16 + 1);
            all.extend(valid_ids(window));
        }
    }
    assert!(sorted(all).into_iter().eq(0..4096));
}

#[test]
fn a_batch_draws_on_the_whole_dataset_and_epochs_differ() {
    let shards = Shards::numbered(&[20_000]);
    let builder = labels(shards.dataset(), 256).block_shuffle(BlockShuffle::new()).epochs(2);
    let batches = run(builder).unwrap();
    for batch in &batches {
        // As if the shard were sorted into ten classes.
        assert_eq!(batch.ids().iter().map(|id| id / 2000).collect::<HashSet<_>>().len(), 10);
    }
    let (first, second) = batches.split_at(batches.len() / 2);
    assert_ne!(sorted(valid_ids(first)), sorted(valid_ids(second)), "other records are dropped");
}

#[test]
fn resampled_datasets_are_read_in_blocks_too() {
    let shards = Shards::numbered(&[3000]);
    let dataset = shards.dataset().samples_per_epoch(512);
    let ids = valid_ids(&run(labels(dataset, 64).block_shuffle(BlockShuffle::new())).unwrap());
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), 512);
    assert!(runs(ids) <= 512 / 32 + 1);
}

#[test]
fn a_version_1_state_resumes_with_the_same_records() {
    let shards = Shards::numbered(&[60]);
    let shuffle = BlockShuffle::new().block(4).window(24).lanes(2);
    let pipeline =
        labels(shards.dataset(), 12).block_shuffle(shuffle).seed(7).epochs(2).build().unwrap();
    let state = infeed::State::from_json(include_str!("../fixtures/state-v1-blocks.json")).unwrap();
    assert_eq!(
        load(&pipeline, quietly().resume(&state))[0].ids(),
        [58, 0, 2, 59, 26, 57, 18, 30, 20, 31, 32, 19]
    );
}

#[test]
fn what_cannot_keep_the_order_is_refused() {
    let shards = Shards::numbered(&[60]);
    let with = |shuffle| labels(shards.dataset(), 12).block_shuffle(shuffle).build();
    assert_refused(with(BlockShuffle::new().lanes(5)), ErrorKind::Spec, &["5 lanes", "12"]);
    assert_refused(with(BlockShuffle::new().block(0)), ErrorKind::Spec, &["block"]);
    let pipeline = with(BlockShuffle::new().lanes(4)).unwrap();
    assert_refused(
        pipeline.load_with(quietly().host(0, 3)),
        ErrorKind::Spec,
        &["3 hosts", "4 lanes"],
    );

    let state = infeed::State::from_json(&pipeline.state_at(2).unwrap().to_json()).unwrap();
    assert!(pipeline.load_with(quietly().resume(&state)).is_ok());
    let resumed = with(BlockShuffle::new()).unwrap().load_with(quietly().resume(&state));
    assert_refused(resumed, ErrorKind::Spec, &["in 4 lanes and is now", "in 12 lanes"]);

    let toml = pipeline.to_toml().unwrap();
    assert_eq!(Pipeline::from_toml(&toml).unwrap(), pipeline);
    assert_refused(
        Pipeline::from_toml(&toml.replace("lanes", "lane")),
        ErrorKind::Spec,
        &["`lanes`"],
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_way_of_running_gives_the_batches_made_one_by_one(
        sizes in prop::collection::vec(6..20usize, 2..4),
        (seed, block, window, pad) in (0..1000u64, 1..7u64, 1..40u64, any::<bool>()),
        (hosts, later_hosts) in prop::sample::select(vec![(1, 1), (1, 2), (4, 2), (2, 4)]),
        (slots, threads) in (1..4usize, 1..6usize),
        spare_memory in prop::option::of(prop::sample::select(vec![0, 20_000, 3 << 20])),
        io in prop::sample::select(vec![IoMode::Mmap, IoMode::Read]),
        stop in any::<prop::sample::Index>(),
    ) {
        let shards = Shards::photos(&sizes);
        let shuffle = BlockShuffle::new().block(block).window(window).lanes(4);
        let remainder = if pad { Remainder::Pad } else { Remainder::Drop };
        let builder = training(shards.dataset(), 4 * slots).block_shuffle(shuffle);
        let pipeline = builder.seed(seed).epochs(2).remainder(remainder).build().unwrap();
        let steps = 0..pipeline.steps().unwrap().unwrap();
        let expected: Vec<_> = steps.map(|step| Contents::of([&pipeline.batch_at(step).unwrap()])).collect();

        compress(&shards, 1);
        let mut options = quietly().threads(threads).io(io);
        if let Some(spare) = spare_memory {
            options = options.memory(least_memory(&pipeline, quietly()) + spare);
        }
        prop_assert_eq!(&load_on_hosts(&pipeline, hosts, &options), &expected);
        let stop = stop.index(expected.len());
        let resumed = options.resume(&pipeline.state_at(stop as u64).unwrap());
        prop_assert_eq!(&load_on_hosts(&pipeline, later_hosts, &resumed)[..], &expected[stop..]);
    }
}
