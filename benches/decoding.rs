//! Image bytes to pixels, on one core: crops with and without seek points, large photos and PNGs.
//!
//! `INFEED_BENCH_PHOTOS=folder cargo bench --bench decoding` uses a folder of your own images,
//! such as progressive JPEGs or WebPs.
#![allow(missing_docs, reason = "`criterion_group!` makes a public function")]

use std::hint::black_box;
use std::{env, fs};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use infeed_codec::{Decoder, Format, Options, Request, encode_jpeg, encode_png};
use infeed_tensor::{DType, Pixels, Rect, Size};

/// An image with what one decode of it leaves in the cache.
struct Photo {
    file: Vec<u8>,
    size: Size,
    seek_points: Option<Vec<u8>>,
}

impl Photo {
    fn new(file: Vec<u8>) -> Self {
        let mut decoder = Decoder::new();
        let image = decoder.open(&file, Options::default()).unwrap();
        let size = image.size();
        let decoded = image.decode(&Request::new(Rect::whole(Size::new(1, 1)))).unwrap();
        let seek_points = decoded.new_seek_points.map(<[u8]>::to_vec);
        Self { file, size, seek_points }
    }

    /// Waves with patches of grain, which come to about as many bits per pixel as a photograph.
    fn drawn(size: Size, seed: usize, format: Format) -> Self {
        let value = |at: usize| {
            let (y, x, channel) = (at / 3 / size.width, at / 3 % size.width, at % 3);
            let wave =
                ((x + 40 * seed) as f32 / 31.0 + channel as f32).sin() * (y as f32 / 23.0).cos();
            let hash = (at as u64 / 3).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let grain = (hash ^ hash >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 58;
            (110.0 + 70.0 * wave + wave * wave * grain as f32) as u8
        };
        let values: Vec<u8> = (0..3 * size.area()).map(value).collect();
        let pixels = Pixels::packed(&values, DType::UInt8, size, 3);
        let file = if format == Format::Png { encode_png(pixels) } else { encode_jpeg(pixels, 95) };
        Self::new(file.unwrap())
    }

    /// The middle `share` of the area.
    fn centre(&self, share: f64, reduction: usize) -> Rect {
        let [(top, height), (left, width)] = [self.size.height, self.size.width].map(|side| {
            let side = side.div_ceil(reduction);
            let kept = (side as f64 * share.sqrt()).ceil() as usize;
            ((side - kept) / 2, kept)
        });
        Rect { top, left, height, width }
    }
}

fn photos() -> Vec<Photo> {
    let Some(folder) = env::var_os("INFEED_BENCH_PHOTOS") else {
        return (0..32).map(|seed| Photo::drawn(Size::new(375, 500), seed, Format::Jpeg)).collect();
    };
    let files = fs::read_dir(folder).unwrap().filter_map(|entry| fs::read(entry.ok()?.path()).ok());
    files.filter(|file| Format::of(file).is_some()).map(Photo::new).collect()
}

/// The mean area of a `RandomResizedCrop`.
const TRAINING_CROP: f64 = 0.42;

fn measure(criterion: &mut Criterion, name: &str, photos: &[Photo], share: f64, reduction: usize) {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group.throughput(Throughput::Elements(photos.len() as u64));
    for (pass, mut decoder, is_cached) in [
        ("seek points", Decoder::new(), true),
        ("first pass", Decoder::new(), false),
        ("seek points, portable", Decoder::portable(), true),
    ] {
        let mut decode = |photo: &Photo| {
            let seek_points = photo.seek_points.as_deref().filter(|_| is_cached);
            let request =
                Request { region: photo.centre(share, reduction), reduction, seek_points };
            let image = decoder.open(&photo.file, Options::default()).unwrap();
            black_box(image.decode(&request).unwrap().pixels);
        };
        group.bench_function(pass, |bencher| bencher.iter(|| photos.iter().for_each(&mut decode)));
    }
    group.finish();
}

fn decoding(criterion: &mut Criterion) {
    let photos = photos();
    measure(criterion, "training crop", &photos, TRAINING_CROP, 1);
    measure(criterion, "whole photo", &photos, 1.0, 1);
    let large = [Photo::drawn(Size::new(3000, 4000), 0, Format::Jpeg)];
    measure(criterion, "12 megapixels, reduced by 4", &large, TRAINING_CROP, 4);
    let pngs = |size| Vec::from_iter((0..32).map(|seed| Photo::drawn(size, seed, Format::Png)));
    measure(criterion, "training crop of a PNG", &pngs(Size::new(375, 500)), TRAINING_CROP, 1);
    measure(criterion, "whole PNG of 32 pixels", &pngs(Size::new(32, 32)), 1.0, 1);
}

criterion_group!(benches, decoding);
criterion_main!(benches);
