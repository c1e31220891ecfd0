//! However a packing pipeline is run, it equals the reference loop.

use infeed::{
    BlockShuffle, DType, Dataset, ExampleBuilder, Int, IoMode, OnError, Pack, Pipeline,
    RecordIndex, Remainder,
};
use infeed_augment::Key;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::reference_packing::{self, Document, Long, PAD, Run, flag};
use crate::support::*;

/// Every token is different. With `damage`, two records in eleven are bad.
fn documents(seed: u64, count: usize, longest: usize, damage: bool) -> Vec<Document> {
    let (mut rng, mut tokens) = (Key::new(seed).rng(), 100..);
    let document = |number| match (number % 11, rng.below(longest as u64 + 1) as usize) {
        (3, _) if damage => Document::Unreadable,
        (8, len @ 1..) if damage => Document::BadFlags(len),
        (_, len) => Document::Good(tokens.by_ref().take(len).collect()),
    };
    (0..count).map(document).collect()
}

fn record(document: &Document) -> ExampleBuilder {
    let (tokens, flags): (Vec<_>, Vec<_>) = match document {
        Document::Good(tokens) => {
            tokens.iter().map(|&it| (i64::from(it), i64::from(flag(it)))).unzip()
        }
        Document::BadFlags(len) => (vec![1; *len], Vec::new()),
        Document::Unreadable => return ExampleBuilder::new().bytes("tokens", ["text"]),
    };
    ExampleBuilder::new().ints("tokens", tokens).ints("flags", flags)
}

fn pipeline(dataset: Dataset, run: &Run, on_error: OnError) -> Pipeline {
    let list = |name| Int::new(name).shape([run.row_len]).truncate(run.long == Long::Truncate);
    let pack = Pack::new("tokens").split(run.long == Long::Split).join(run.long == Long::Join);
    let builder = Pipeline::builder(dataset)
        .field("tokens", list("tokens").dtype(DType::Int32).pad(PAD.into()))
        .field("flags", list("flags").dtype(DType::Bool))
        .field("record", RecordIndex::new())
        .pack(pack.targets(true))
        .batch_size(run.batch_size)
        .remainder(if run.pad { Remainder::Pad } else { Remainder::Drop })
        .on_error(on_error)
        .max_bad_records(100_000);
    let builder = match run.block {
        Some(block @ 2..) => builder.block_shuffle(BlockShuffle::new().block(block as u64)),
        block => builder.shuffle(block.is_some()),
    };
    builder.seed(run.seed).epochs(run.epochs).build().unwrap()
}

#[test]
fn several_windows_equal_the_reference_and_hold_each_token_once_an_epoch() {
    let documents = documents(1, 7000, 16, false);
    let shards = Shards::new(&[3000, 0, 4000], |number| record(&documents[number]));
    for (long, block) in [(Long::Split, Some(1)), (Long::Split, None), (Long::Join, Some(5))] {
        let parts = vec![((0..7000).collect(), 7000)];
        let run =
            Run { seed: 2, batch_size: 64, row_len: 8, epochs: 2, block, pad: true, long, parts };
        let pipeline = pipeline(shards.dataset(), &run, OnError::Fail);
        let loaded = load_on_hosts(&pipeline, 2, &quietly());
        assert!(loaded == reference_packing::batches(&documents, &run), "{long:?} {block:?}");
        assert_eq!(Some(loaded.len() as u64), pipeline.steps().unwrap());
        for epoch in loaded.chunks(loaded.len() / 2) {
            let tokens = epoch.iter().flat_map(|batch| batch.tensors["tokens"].as_chunks().0);
            let tokens =
                sorted(tokens.map(|&it| i32::from_ne_bytes(it)).filter(|&it| it >= 100).collect());
            let all = documents
                .iter()
                .flat_map(|it| if let Document::Good(it) = it { &it[..] } else { &[] });
            assert!(tokens.iter().eq(all));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn every_way_of_packing_equals_the_reference(
        sizes in prop::collection::vec(1..40usize, 1..4),
        (seed, epochs, pad, row_len) in (0..1000u64, 1..4u64, any::<bool>(), 1..20usize),
        (block, is_weighted) in (prop::option::weighted(0.7, 1..4usize), prop::bool::weighted(0.3)),
        long in prop::sample::select(vec![Long::Refuse, Long::Truncate, Long::Split, Long::Join]),
        on_error in prop::sample::select(vec![OnError::Fail, OnError::Mask, OnError::Substitute]),
        (hosts, later_hosts) in prop::sample::select(vec![(1, 1), (1, 2), (2, 1), (4, 2), (2, 3)]),
        (slots, threads) in (1..3usize, 1..9usize),
        spare_memory in prop::option::of(prop::sample::select(vec![0, 20_000, 3 << 20])),
        io in prop::sample::select(vec![IoMode::Auto, IoMode::Read]),
        stop in any::<prop::sample::Index>(),
    ) {
        let is_clean = on_error == OnError::Fail;
        let longest = if is_clean && long == Long::Refuse { row_len } else { row_len * 5 / 2 };
        let documents = documents(seed, sizes.iter().sum(), longest, !is_clean);
        let shards = Shards::new(&sizes, |number| record(&documents[number]));
        let (mut dataset, mut parts) = (shards.dataset(), vec![((0..documents.len()).collect(), documents.len())]);
        if is_weighted {
            let (mut ids, draws) = (0.., |part: usize| 10 * (part + 1));
            parts = sizes.iter().enumerate().map(|(part, &size)| (ids.by_ref().take(size).collect(), draws(part))).collect();
            let weighted = (0..sizes.len()).map(|it| infeed::tfrecord([shards.path(it)]).weight(draws(it) as f64));
            dataset = infeed::mixture(weighted).samples_per_epoch((0..sizes.len()).map(draws).sum::<usize>() as u64);
        }
        let run = Run { seed, batch_size: hosts * later_hosts * slots, row_len, epochs, block, pad, long, parts };
        let expected = reference_packing::batches(&documents, &run);
        prop_assume!(!expected.is_empty());
        let pipeline = pipeline(dataset, &run, on_error);
        let mut options = quietly().threads(threads).io(io);
        if let Some(spare) = spare_memory {
            options = options.memory(least_memory(&pipeline, quietly()) + spare);
        }
        prop_assert_eq!(&load_on_hosts(&pipeline, hosts, &options), &expected);

        let stop = stop.index(expected.len());
        if is_clean {
            prop_assert_eq!(&Contents::of([&pipeline.batch_at(stop as u64).unwrap()]), &expected[stop]);
        }
        let last = pipeline.load_with(options.clone().host(hosts - 1, hosts)).unwrap().nth(stop);
        let resumed = options.resume(last.unwrap().unwrap().state());
        prop_assert_eq!(&load_on_hosts(&pipeline, later_hosts, &resumed)[..], &expected[stop + 1..]);
    }
}
