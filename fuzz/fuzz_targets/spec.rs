//! Any text as a spec. What is accepted survives saving, and gives a batch or a plain error.
#![no_main]

use infeed_engine::{ErrorKind, LoadOptions, Pipeline};
use infeed_fuzz::files::seeded_shard;
use serde_json::Value;

/// Larger batches would only slow the fuzzer.
const MAX_VALUES: usize = 1 << 14;

/// A spec can name any file or URL, so each source is replaced before anything is read.
fn redirect(dataset: &mut Value) {
    let keys = ["tfrecord", "arrayrecord", "webdataset", "parquet", "folder"];
    let sources = keys.map(|key| format!("/{key}"));
    let joins = dataset["join"].as_array().map_or(0, Vec::len);
    let tables = (0..joins).map(|join| format!("/join/{join}/table"));
    let layout = ["labels", "classes", "masks"].map(|key| format!("/layout/{key}"));
    for pointer in sources.into_iter().chain(tables).chain(layout) {
        if let Some(path) = dataset.pointer_mut(&pointer) {
            *path = seeded_shard().to_str().into();
        }
    }
    let parts = dataset.get_mut("mixture").and_then(Value::as_array_mut);
    parts.into_iter().flatten().for_each(redirect);
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], len: usize, max_len: usize, seed: u32| {
    infeed_fuzz::text::mutate(data, len, max_len, seed)
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(pipeline) = Pipeline::from_toml(text) else { return };
    let saved = pipeline.to_toml().unwrap();
    assert_eq!(Pipeline::from_toml(&saved).unwrap().to_toml().unwrap(), saved);

    let mut spec = serde_json::to_value(&pipeline).unwrap();
    redirect(&mut spec["dataset"]);
    // JSON has no infinity.
    let Ok(pipeline) = serde_json::from_value::<Pipeline>(spec) else { return };
    let values = pipeline.shapes().iter().map(|field| field.shape().iter().product::<usize>());
    if values.sum::<usize>().max(pipeline.batch_size()) > MAX_VALUES {
        return;
    }
    let options = LoadOptions::new().host(0, 1).threads(1).prefetch(1).memory(24 << 20);
    let loader = pipeline.load_with(options.on_warning(|_| {}));
    if let Err(error) = loader.and_then(|mut loader| loader.next().unwrap()) {
        assert_ne!(error.kind(), ErrorKind::Panic, "{error}");
    }
});
