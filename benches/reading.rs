//! Storage to records: checksums, fetching, parsing, seek points, and indexes at scale.
//!
//! `INFEED_BENCH_RECORDS=10000000 cargo bench --bench reading scale` sets the size of the last group.
#![allow(missing_docs, reason = "`criterion_group!` makes a public function")]

use std::cell::LazyCell;
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, io};

use criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use infeed_formats::{
    Example, ExampleBuilder, OpenOptions, Record, RecordReader, RecordWriter, SeekStore, ShardSet,
};
use infeed_storage::{Cache, IoMode};
use tempfile::TempDir;

const PHOTO: usize = 110_000;
const SIZES: [(&str, usize); 3] = [("small", 100), ("photo", PHOTO), ("raw", 512 * 512 * 6)];

/// Shards in a temporary folder, warm in the page cache.
struct Dataset {
    folder: TempDir,
    paths: Vec<PathBuf>,
}

impl Dataset {
    fn write(shards: usize, records_per_shard: usize, record_len: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let paths: Vec<_> = (0..shards).map(|i| folder.path().join(format!("{i}.tfrec"))).collect();
        let mut payload = vec![1; record_len];
        for (shard, path) in paths.iter().enumerate() {
            let mut writer = RecordWriter::create(path).unwrap();
            for id in shard * records_per_shard..(shard + 1) * records_per_shard {
                payload[..8].copy_from_slice(&(id as u64).to_le_bytes());
                writer.write(&payload).unwrap();
            }
            writer.finish().unwrap();
        }
        Self { folder, paths }
    }

    fn open_with(&self, cache: &TempDir) -> Arc<ShardSet> {
        let cache = Cache::at(cache.path().join("cache"));
        ShardSet::open(&self.paths, &OpenOptions { cache, ..OpenOptions::default() })
            .unwrap()
            .into()
    }

    fn open(&self) -> Arc<ShardSet> {
        self.open_with(&self.folder)
    }
}

/// Ids that jump all over a dataset, as a shuffle's do.
fn scattered(len: u64) -> impl FnMut() -> u64 {
    let mut id = 0;
    move || {
        id = (id + 2_654_435_761) % len;
        id
    }
}

/// Reads and verifies records as a loader does, and gives their bytes.
fn read(set: &Arc<ShardSet>, ids: &[u64], mode: IoMode) -> usize {
    let reader = RecordReader::new(Arc::clone(set), mode);
    let records = reader.start(ids).into_iter().flat_map(|read| reader.finish(read));
    let len = |record: Record| record.payload(set.source_of(&record.location)).unwrap().len();
    records.map(|(_, record)| len(record.unwrap())).sum()
}

fn checksums(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("checksum");
    for (name, len) in SIZES {
        let payload = vec![1; len];
        let mut writer = RecordWriter::new(io::sink());
        group.throughput(Throughput::Bytes(len as u64));
        group.bench_function(name, |b| b.iter(|| writer.write(black_box(&payload))));
    }
}

fn fetching(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fetch_and_verify");
    for (name, len) in SIZES {
        // Larger than the processor's caches.
        let dataset = LazyCell::new(|| Dataset::write(8, (16 << 20) / (len + 16), len));
        group.throughput(Throughput::Bytes(64 * len as u64));
        for mode in [IoMode::Mmap, IoMode::Read] {
            let set = LazyCell::new(|| dataset.open());
            group.bench_function(format!("{name}/{mode:?}"), |b| {
                let mut next = scattered(set.len());
                b.iter(|| read(&set, &[(); 64].map(|()| next()), mode));
            });
        }
    }
}

fn parsing(criterion: &mut Criterion) {
    let example = ExampleBuilder::new().bytes("image", [vec![1; PHOTO]]).ints("label", [7]);
    let example = (0..13).fold(example, |e, i| e.floats(format!("image/object/{i}"), [0.5; 3]));
    let payload = example.encode();
    criterion.bench_function("example/two_of_15_features", |b| {
        b.iter(|| {
            let example = Example::parse(black_box(&payload)).unwrap();
            let (image, label) = (example.get("image").unwrap(), example.get("label").unwrap());
            (image.bytes().next(), label.ints().next())
        });
    });
}

fn seek_points(criterion: &mut Criterion) {
    const RECORDS: u64 = 1024;
    let dataset = LazyCell::new(|| Dataset::write(8, RECORDS as usize / 8, PHOTO));
    let empty_store = || {
        let folder = TempDir::new().unwrap();
        (SeekStore::open(&dataset.open_with(&folder), "image"), folder)
    };
    let records = LazyCell::new(|| {
        let (set, ids) = (dataset.open(), std::iter::repeat_with(scattered(RECORDS)));
        ids.take(RECORDS as usize).map(|id| set.locate(id).unwrap()).collect::<Vec<_>>()
    });
    let fill = |store: &SeekStore| store.put(records.iter().map(|it| (it, &[1; 5000][..])));

    let mut group = criterion.benchmark_group("seek_points");
    group.throughput(Throughput::Elements(RECORDS)).sample_size(10);
    group.bench_function("first_put", |b| {
        b.iter_batched_ref(empty_store, |(store, _)| fill(store), BatchSize::PerIteration);
    });
    group.bench_function("get", |b| {
        let (store, _folder) = empty_store();
        fill(&store);
        b.iter(|| records.iter().map(|it| store.get(it).unwrap().len()).sum::<usize>());
    });
}

fn scale(criterion: &mut Criterion) {
    const PER_SHARD: usize = 5000;
    let records = env::var("INFEED_BENCH_RECORDS").map_or(1_000_000, |n| n.parse().unwrap());
    let dataset = LazyCell::new(|| Dataset::write(records / PER_SHARD, PER_SHARD, 32));

    let mut group = criterion.benchmark_group(format!("scale/{records}"));
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group.bench_function("build_indexes", |b| {
        let (dataset, empty_cache) = (&*dataset, || TempDir::new().unwrap());
        b.iter_batched_ref(empty_cache, |cache| dataset.open_with(cache), BatchSize::PerIteration);
    });
    group.bench_function("open_and_read_1024", |b| {
        let mut next = scattered(dataset.open().len());
        b.iter(|| {
            let set = dataset.open();
            read(&set, &[(); 1024].map(|()| next()), IoMode::Auto)
        });
    });
}

criterion_group!(benches, checksums, fetching, parsing, seek_points, scale);
criterion_main!(benches);
