//! How start-up grows with a dataset: 1 to 10 million small records, 5,000 to a shard.
//!
//! Run it under `ulimit -n 1024`. It writes 400 MB to a temporary folder.

use std::path::Path;
use std::time::Instant;

use infeed::{ExampleBuilder, Int, Pipeline, RecordWriter};

const RECORDS_PER_SHARD: usize = 5000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `cargo test --benches` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    println!(
        "{:>12} {:>8} {:>22} {:>24}",
        "records", "shards", "indexing + first batch", "first batch, with index"
    );
    for shards in [200, 1000, 2000] {
        let folder = tempfile::tempdir()?;
        for shard in 0..shards {
            write_shard(&folder.path().join(format!("{shard:04}.tfrec")), shard)?;
        }
        let (unindexed, indexed) = (first_batch(folder.path())?, first_batch(folder.path())?);
        println!(
            "{:>12} {shards:>8} {unindexed:>20.2} s {indexed:>22.2} s",
            shards * RECORDS_PER_SHARD
        );
    }
    Ok(())
}

fn write_shard(path: &Path, shard: usize) -> std::io::Result<()> {
    let records =
        [0, 1].map(|label| ExampleBuilder::new().ints("label", [label + shard as i64]).encode());
    let mut writer = RecordWriter::create(path)?;
    records.iter().cycle().take(RECORDS_PER_SHARD).try_for_each(|record| writer.write(record))?;
    writer.finish().map(drop)
}

fn first_batch(folder: &Path) -> infeed::Result<f64> {
    let start = Instant::now();
    let builder = Pipeline::builder(infeed::tfrecord([folder])).field("label", Int::new("label"));
    let mut loader = builder.batch_size(1024).shuffle(true).build()?.load()?;
    loader.next().transpose()?;
    Ok(start.elapsed().as_secs_f64())
}
