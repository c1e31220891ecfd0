//! However a pipeline is run, it equals the reference loop.

use infeed::{
    AspectBuckets, BlockShuffle, ExampleBuilder, Image, IoMode, LoadOptions, OnError, Pipeline,
    Remainder,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::reference::{self, BUCKETS, Recipe, Run, Shuffle};
use crate::support::*;

fn pipeline(shards: &Shards, run: Run) -> Pipeline {
    let remainder = if run.pad { Remainder::Pad } else { Remainder::Drop };
    let (ops, dtype, layout) = run.recipe.parts();
    let image = Image::new("image").ops(ops).dtype(dtype).layout(layout);
    let builder = labels(shards.dataset(), run.batch_size)
        .field("image", run.recipe.views().into_iter().fold(image, Image::views))
        .repeats(run.repeats)
        .on_error(run.on_error)
        .max_bad_records(1000);
    let builder = match run.recipe {
        Recipe::Buckets(_) => builder.aspect_buckets(AspectBuckets::new("image", BUCKETS)),
        _ => builder,
    };
    let builder = match run.shuffle {
        Shuffle::Off => builder.shuffle(false),
        Shuffle::Global => builder.shuffle(true),
        Shuffle::Blocks { block, window, lanes } => {
            builder.block_shuffle(BlockShuffle::new().block(block).window(window).lanes(lanes))
        }
    };
    builder.seed(run.seed).epochs(run.epochs).remainder(remainder).build().unwrap()
}

const RUN: Run = Run {
    seed: 3,
    batch_size: 8,
    epochs: 3,
    shuffle: Shuffle::Global,
    pad: false,
    repeats: 1,
    recipe: Recipe::Crop,
    on_error: OnError::Fail,
};

/// Of every seven photos, one is no image and one is cut short.
fn damaged_photo(number: usize) -> ExampleBuilder {
    let jpeg = || encode(textured(90, 120, number), image::ImageFormat::Jpeg);
    match number % 7 {
        2 => numbered(number).bytes("image", ["no image"]),
        3 => numbered(number).bytes("image", [&jpeg()[..2000]]),
        _ => photo_record(number),
    }
}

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
fn bad_records_are_masked_or_substituted_as_in_the_reference() {
    let record = |number| if number % 11 == 6 { numbered(number) } else { damaged_photo(number) };
    let shards = Shards::new(&[20, 0, 7, 16], record);
    let blocks = Shuffle::Blocks { block: 4, window: 16, lanes: 2 };
    for on_error in [OnError::Mask, OnError::Substitute] {
        let shuffles = [Shuffle::Off, Shuffle::Global, blocks];
        for (shuffle, recipe) in shuffles
            .into_iter()
            .flat_map(|it| [(it, Recipe::Crop), (it, Recipe::Mosaic), (it, Recipe::Buckets(0))])
        {
            let run = Run { on_error, shuffle, recipe, epochs: 2, ..RUN };
            let expected = reference::batches(&shards, run);
            let has_masked = expected.iter().any(|batch| batch.valid.contains(&false));
            assert_eq!(has_masked, on_error == OnError::Mask);
            assert_eq!(load_on_hosts(&pipeline(&shards, run), 2, &quietly()), expected, "{run:?}");
        }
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
    // The cache outlives the test and knows shards by their contents, so these must be new to it.
    let unique = format!("{:?} {}", std::time::SystemTime::now(), std::process::id());
    let large = |n| {
        let jpeg = encode(textured(300, 400, n), image::ImageFormat::Jpeg);
        numbered(n).bytes("image", [jpeg]).bytes("unique", [&unique])
    };
    let shards = Shards::new(&[8], large);
    let run = Run { epochs: 1, ..RUN };
    let (pipeline, expected) = (pipeline(&shards, run), reference::batches(&shards, run));
    for hits_and_misses in [(0, 8), (8, 0)] {
        let mut loader = pipeline.load_with(quietly()).unwrap();
        assert_eq!(Contents::of([&loader.next().unwrap().unwrap()]), expected[0]);
        let stats = loader.stats();
        assert_eq!((stats.seek_hits, stats.seek_misses), hits_and_misses);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 160, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_way_of_running_equals_the_reference(
        sizes in prop::collection::vec(0..12usize, 1..5),
        (seed, epochs, pad) in (0..1000u64, 1..4u64, any::<bool>()),
        (shuffle, block, window) in (0..3usize, 1..6u64, 1..30u64),
        recipe in prop::sample::select(vec![Recipe::Crop, Recipe::Crop, Recipe::Warp, Recipe::Views, Recipe::Mosaic, Recipe::Buckets(0), Recipe::Buckets(0)]),
        (repeats, cache) in (prop::sample::select(vec![1, 1, 2, 3]), prop::option::weighted(0.2, 0..400_000u64)),
        on_error in prop::sample::select(vec![OnError::Fail, OnError::Fail, OnError::Mask, OnError::Substitute]),
        (hosts, later_hosts) in prop::sample::select(vec![(1, 1), (1, 2), (2, 1), (4, 2), (2, 3)]),
        (slots, threads) in (1..3usize, 1..9usize),
        spare_memory in prop::option::of(prop::sample::select(vec![0, 20_000, 3 << 20])),
        io in prop::sample::select(vec![IoMode::Auto, IoMode::Mmap, IoMode::Read]),
        stop in any::<prop::sample::Index>(),
    ) {
        let lanes = hosts * later_hosts;
        let shuffle = [Shuffle::Off, Shuffle::Global, Shuffle::Blocks { block, window, lanes }][shuffle];
        let batch_size = lanes * slots * if matches!(shuffle, Shuffle::Blocks { .. }) { repeats } else { 1 };
        let repeats = repeats.min(batch_size);
        let run = Run { seed, batch_size, epochs, shuffle, pad, repeats, recipe, on_error };
        let shards = Shards::new(&sizes, if on_error == OnError::Fail { photo_record } else { damaged_photo });
        let expected = reference::batches(&shards, run);
        prop_assume!(!expected.is_empty());
        let pipeline = pipeline(&shards, run);
        let mut options = quietly().threads(threads).io(io);
        if let Some(spare) = spare_memory {
            options = options.memory(least_memory(&pipeline, quietly()) + spare);
        }
        let options = cache.into_iter().fold(options, LoadOptions::cache);
        prop_assert_eq!(&load_on_hosts(&pipeline, hosts, &options), &expected);

        let stop = stop.index(expected.len());
        let last = pipeline.load_with(options.clone().host(hosts - 1, hosts)).unwrap().nth(stop);
        let resumed = options.resume(last.unwrap().unwrap().state());
        prop_assert_eq!(&load_on_hosts(&pipeline, later_hosts, &resumed)[..], &expected[stop + 1..]);
    }
}
