//! Whole conversions on all cores, from files in the page cache to synced shards.
//!
//! `INFEED_BENCH_PHOTOS=folder` converts real photos in place of generated ones, and
//! `INFEED_BENCH_MOLECULES=200000` sets the number of drawings.
#![allow(missing_docs, reason = "`criterion_group!` makes a public function")]

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use image::codecs::jpeg::JpegEncoder;
use image::{GrayImage, Luma, Rgb, RgbImage};
use infeed::{ConvertOptions, convert};
use infeed_augment::Key;
use tempfile::TempDir;

fn measure(criterion: &mut Criterion, name: &str, input: &Path, options: &ConvertOptions) {
    let run = |output: TempDir| (convert([input], output.path(), options).unwrap().records, output);
    let mut group = criterion.benchmark_group("converting");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group.throughput(Throughput::Elements(run(TempDir::new().unwrap()).0));
    group.bench_function(name, |bencher| {
        bencher.iter_batched(|| TempDir::new().unwrap(), run, BatchSize::PerIteration);
    });
}

fn photos(criterion: &mut Criterion) {
    let generated = TempDir::new().unwrap();
    let folder = env::var_os("INFEED_BENCH_PHOTOS").map(PathBuf::from).unwrap_or_else(|| {
        (0..500).for_each(|seed| write_photo(seed, generated.path()));
        generated.path().into()
    });
    let resize = ConvertOptions::new().resize(384).square(true).quality(94);
    measure(criterion, "photos to 384 px", &folder, &resize);
    measure(criterion, "photos copied", &folder, &ConvertOptions::new());
    let plain = ConvertOptions::new().seek_points(false);
    measure(criterion, "photos copied without seek points", &folder, &plain);
}

/// A gradient with grain, about as costly to decode as an ImageNet photo.
fn write_photo(seed: u64, folder: &Path) {
    let mut rng = Key::new(seed).rng();
    let pixel = |x: u32, y: u32| {
        Rgb([x / 3, y / 2, (x + y) / 5].map(|it| (it + rng.below(24) as u32) as u8))
    };
    let mut file = Vec::new();
    JpegEncoder::new_with_quality(&mut file, 92)
        .encode_image(&RgbImage::from_fn(500, 375, pixel))
        .unwrap();
    fs::write(folder.join(format!("{seed}.jpg")), file).unwrap();
}

fn molecules(criterion: &mut Criterion) {
    let count = env::var("INFEED_BENCH_MOLECULES").map_or(10_000, |count| count.parse().unwrap());
    let folder = TempDir::new().unwrap();
    let mut table = String::from("image_id,InChI\n");
    for seed in 0..count {
        let id = format!("{:012x}", Key::new(seed).bits() >> 16);
        let (drawing, caption) = molecule(seed);
        let inner = folder.path().join(format!("{}/{}/{}", &id[..1], &id[1..2], &id[2..3]));
        fs::create_dir_all(&inner).unwrap();
        drawing.save(inner.join(format!("{id}.png"))).unwrap();
        writeln!(table, "{id},\"{caption}\"").unwrap();
    }
    let labels = folder.path().join("labels.csv");
    fs::write(&labels, table).unwrap();
    let options = ConvertOptions::new().labels(labels).caption("InChI");
    measure(
        criterion,
        "molecules",
        folder.path(),
        &options.token_pattern(r"[A-Z][a-z]?|\d+|/[a-z]"),
    );
}

/// A chain of black bonds on white, and a caption shaped like its InChI.
fn molecule(seed: u64) -> (GrayImage, String) {
    let mut rng = Key::new(seed).rng();
    let (width, height) = (250 + rng.below(260) as u32, 140 + rng.below(160) as u32);
    let mut drawing = GrayImage::from_pixel(width, height, Luma([255]));
    let (mut x, mut y) = (width / 2, height / 2);
    let mut caption = format!("InChI=1S/C{}H{}BrNO2/c1", rng.below(40), rng.below(60));
    for _ in 0..40 {
        let (dx, dy) = (rng.below(3) as u32, rng.below(3) as u32);
        for _ in 0..20 {
            (x, y) = ((x + width + dx - 1) % width, (y + height + dy - 1) % height);
            drawing.put_pixel(x, y, Luma([0]));
        }
        write!(caption, "{}{}", ["-", "(", ")", ","][rng.below(4) as usize], rng.below(30))
            .unwrap();
    }
    (drawing, caption)
}

criterion_group!(benches, photos, molecules);
criterion_main!(benches);
