//! Pixels to pixels: each workload's ops, single ops, mixing, and resizing against a library.
//!
//! Times are for one sample, planning included, written into the next slot of a batch of 64.
#![allow(missing_docs, reason = "`criterion_group!` makes a public function")]

use criterion::{
    BenchmarkGroup, Criterion, criterion_group, criterion_main, measurement::WallTime,
};
use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use infeed_augment::ops::*;
use infeed_augment::{Chain, Input, Key, Layout, Mix, Mixer, Op, Plan, Scratch, interleave};
use infeed_tensor::{Buffer, DType, Pixels, Size};

const SLOTS: usize = 64;
const BYTES: (DType, Layout) = (DType::UInt8, Layout::ChannelsLast);

/// A ramp with grain, so that histograms are neither flat nor a single spike.
fn picture([height, width, channels]: [usize; 3]) -> Vec<u8> {
    let mut rng = Key::new(0).rng();
    let level = |index: usize| (index / channels % width + index / channels / width) / 8 % 200;
    (0..height * width * channels).map(|index| level(index) as u8 + rng.below(40) as u8).collect()
}

fn bench(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    shape: [usize; 3],
    ops: &[Op],
    (dtype, layout): (DType, Layout),
) {
    group.bench_function(name, |bencher| {
        let (size, channels, bytes) = (Size::new(shape[0], shape[1]), shape[2], picture(shape));
        let image = Pixels::packed(&bytes, DType::UInt8, size, channels);
        let chain =
            Chain::new(ops, Input { size: Some(size), channels }, Some(dtype), layout).unwrap();
        let len = chain.shape().iter().product::<usize>() * dtype.size();
        let mut batch = Buffer::zeroed(SLOTS * len).unwrap();
        // Page faults would otherwise be timed.
        batch.fill(1);
        let (mut plan, mut scratch, mut sample) = (Plan::default(), Scratch::new(), 0);
        bencher.iter(|| {
            sample += 1;
            chain.plan(size, Key::new(sample as u64), &mut plan).unwrap();
            let slot = &mut batch[sample % SLOTS * len..][..len];
            plan.run(image.crop(plan.region()), &mut scratch, slot, &mut |_| {}).unwrap();
        });
    });
}

fn workloads(criterion: &mut Criterion) {
    let group = &mut criterion.benchmark_group("workload");
    let (photo, flip) = ([375, 500, 3], || RandomHorizontalFlip::new().into());
    let crop = || RandomResizedCrop::new(224).into();
    bench(group, "train", photo, &[crop(), flip()], BYTES);
    bench(group, "eval", photo, &[Resize::new(256).into(), CenterCrop::new(224).into()], BYTES);
    bench(group, "randaugment", photo, &[crop(), flip(), RandAugment::new().into()], BYTES);
    let warp = RandomAffine::new(180).scale(0.8, 1.2);
    let jitter = ColorJitter::new().brightness(0.1).contrast(0.2).saturation(0.3).hue(0.01);
    bench(group, "melanoma", [384, 384, 3], &[flip(), warp.into(), jitter.into()], BYTES);
    bench(group, "stego", [512, 512, 3], &[RandomDihedral::new().into()], BYTES);
    bench(group, "cells", [512, 512, 6], &[RandomDihedral::new().into()], BYTES);
    let cells = [
        RandomDihedral::new().into(),
        RandomResizedCrop::new(512).scale(0.25, 1.0).ratio(1.0, 1.0).into(),
        RandomGainBias::new().into(),
        Standardize::new().into(),
    ];
    bench(group, "cells_in_full", [512, 512, 6], &cells, (DType::BFloat16, Layout::ChannelsLast));
    let molecules =
        [TurnIfTall::new().into(), Invert::new().into(), Letterbox::new((256, 448)).into()];
    bench(group, "molecules", [420, 230, 1], &molecules, BYTES);
}

fn single_ops(criterion: &mut Criterion) {
    let (group, shape) = (&mut criterion.benchmark_group("op"), [224, 224, 3]);
    let rotation = |interpolation| RandomRotation::new(30).interpolation(interpolation).into();
    for (name, op) in [
        ("rotate_nearest", rotation(Interpolation::Nearest)),
        ("rotate_bilinear", rotation(Interpolation::Bilinear)),
        ("rotate_bicubic", rotation(Interpolation::Bicubic)),
        ("contrast", ColorJitter::new().contrast(0.4).into()),
        ("saturation", ColorJitter::new().saturation(0.4).into()),
        ("hue", ColorJitter::new().hue(0.1).into()),
        ("equalize", RandomEqualize::new().p(1.0).into()),
        ("sharpen", RandomAdjustSharpness::new(2.0).p(1.0).into()),
        ("blur", GaussianBlur::new(23).into()),
        ("noise", GaussianNoise::new().into()),
    ] {
        bench(group, name, shape, &[op], BYTES);
    }
    for dtype in [DType::Float32, DType::Float16, DType::BFloat16] {
        let (name, ops) = (format!("normalize_{dtype}"), [Normalize::new(0.5, 0.25).into()]);
        bench(group, &name, shape, &ops, (dtype, Layout::ChannelsFirst));
    }
}

fn several_images(criterion: &mut Criterion) {
    let scratch = Scratch::new();
    let (mut first, mut second) = (picture([224, 224, 3]), picture([224, 224, 3]));
    let mixer = Mixer::new(Mix::new().mixup_alpha(1.0)).unwrap();
    let pair = mixer.pairs(Size::new(224, 224), Key::new(0)).next().unwrap();
    criterion.bench_function("mixup_pair", |bencher| {
        bencher.iter(|| pair.mix([&mut first, &mut second], BYTES.0, BYTES.1, &scratch));
    });
    let (size, planes) = (Size::new(512, 512), picture([512, 512, 6]));
    let parts =
        planes.chunks(size.area()).map(|plane| Pixels::packed(plane, DType::UInt8, size, 1));
    let mut out = planes.clone();
    criterion.bench_function("stack_six_planes", |bencher| {
        bencher.iter(|| interleave(parts.clone(), &scratch, &mut out).unwrap());
    });
}

/// A mean training crop, and a large photo's.
fn resizers(criterion: &mut Criterion) {
    let group = &mut criterion.benchmark_group("resize");
    for side in [290, 2000] {
        bench(group, &format!("infeed/{side}"), [side, side, 3], &[Resize::new(224).into()], BYTES);
        let bytes = picture([side, side, 3]);
        let source = ImageRef::new(side as u32, side as u32, &bytes, PixelType::U8x3).unwrap();
        let (mut resizer, mut out) = (Resizer::new(), Image::new(224, 224, PixelType::U8x3));
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        group.bench_function(format!("fast_image_resize/{side}"), |bencher| {
            bencher.iter(|| resizer.resize(&source, &mut out, &options).unwrap());
        });
    }
}

criterion_group!(benches, workloads, single_ops, several_images, resizers);
criterion_main!(benches);
