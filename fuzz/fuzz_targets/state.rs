//! Any text as a saved state. What parses survives saving, and resumes at its step or is refused.
#![no_main]

use infeed_engine::{Int, LoadOptions, Pipeline, State, tfrecord};
use infeed_fuzz::files::seeded_shard;

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], len: usize, max_len: usize, seed: u32| {
    infeed_fuzz::text::mutate(data, len, max_len, seed)
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(state) = State::from_json(text) else { return };
    assert_eq!(State::from_json(&state.to_json()).unwrap(), state);

    let builder = Pipeline::builder(tfrecord([seeded_shard()])).field("label", Int::new("label"));
    let pipeline = builder.batch_size(3).shuffle(true).endless().build().unwrap();
    let options = LoadOptions::new().host(0, 1).threads(1).prefetch(1).resume(&state);
    let by_epoch = text.len().is_multiple_of(2);
    let options = if by_epoch { options.epoch(state.epoch()) } else { options };
    if let Some(batch) = pipeline.load_with(options).ok().and_then(|mut loader| loader.next()) {
        let step = batch.unwrap().step();
        assert!(step == state.step() || (by_epoch && step > state.step()));
    }
});
