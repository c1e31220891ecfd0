//! However a pipeline is run, it equals the reference loop.

use infeed::{IoMode, Pipeline, Remainder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::reference::{self, Run};
use crate::support::*;

fn pipeline(shards: &Shards, run: Run) -> Pipeline {
    let remainder = if run.pad { Remainder::Pad } else { Remainder::Drop };
    let builder = training(shards.dataset(), run.batch_size).shuffle(run.shuffle);
    builder.seed(run.seed).epochs(run.epochs).remainder(remainder).build().unwrap()
}

const RUN: Run = Run { seed: 3, batch_size: 8, epochs: 3, shuffle: true, pad: false };

#[test]
fn one_two_and_seven_threads_equal_the_reference() {
    let shards = Shards::photos(&[20, 0, 7, 16]);
    let expected = reference::batches(&shards, RUN);
    assert_eq!(expected.len(), 15);
    for threads in [1, 2, 7] {
        assert_eq!(
            load_on_hosts(&pipeline(&shards, RUN), 1, &quietly().threads(threads)),
            expected
        );
    }
}

#[test]
fn any_batch_can_be_made_directly() {
    let shards = Shards::photos(&[19]);
    let pipeline = pipeline(&shards, RUN);
    for (step, expected) in reference::batches(&shards, RUN).iter().enumerate().rev() {
        assert_eq!(&Contents::of([&pipeline.batch_at(step as u64).unwrap()]), expected);
    }
}

#[test]
fn seek_points_are_used_from_the_second_run_on_and_change_nothing() {
    let large =
        |n| numbered(n).bytes("image", [encode(textured(300, 400, n), image::ImageFormat::Jpeg)]);
    let shards = Shards::new(&[8], large);
    let run = Run { epochs: 1, ..RUN };
    let (pipeline, expected) = (pipeline(&shards, run), reference::batches(&shards, run));
    for is_later_run in [false, true] {
        let mut loader = pipeline.load_with(quietly()).unwrap();
        assert_eq!(Contents::of([&loader.next().unwrap().unwrap()]), expected[0]);
        let stats = loader.stats();
        assert_eq!(stats.seek_hits + stats.seek_misses, 8);
        // The first run hits too if an earlier test run left the same photos in the cache.
        assert!(!is_later_run || stats.seek_hits == 8, "{stats:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_way_of_running_equals_the_reference(
        sizes in prop::collection::vec(0..12usize, 1..5),
        (seed, epochs, shuffle, pad) in (0..1000u64, 1..4u64, any::<bool>(), any::<bool>()),
        (hosts, later_hosts) in prop::sample::select(vec![(1, 1), (1, 2), (2, 1), (4, 2), (2, 3)]),
        (slots, threads) in (1..3usize, 1..9usize),
        spare_memory in prop::option::of(prop::sample::select(vec![0, 20_000, 3 << 20])),
        io in prop::sample::select(vec![IoMode::Auto, IoMode::Mmap, IoMode::Read]),
        stop in any::<prop::sample::Index>(),
    ) {
        let run = Run { seed, batch_size: hosts * later_hosts * slots, epochs, shuffle, pad };
        let shards = Shards::photos(&sizes);
        let expected = reference::batches(&shards, run);
        prop_assume!(!expected.is_empty());
        let pipeline = pipeline(&shards, run);
        let mut options = quietly().threads(threads).io(io);
        if let Some(spare) = spare_memory {
            options = options.memory(least_memory(&pipeline, quietly()) + spare);
        }
        prop_assert_eq!(&load_on_hosts(&pipeline, hosts, &options), &expected);

        let stop = stop.index(expected.len());
        let last = pipeline.load_with(options.clone().host(hosts - 1, hosts)).unwrap().nth(stop);
        let resumed = options.resume(last.unwrap().unwrap().state());
        prop_assert_eq!(&load_on_hosts(&pipeline, later_hosts, &resumed)[..], &expected[stop + 1..]);
    }
}
