//! The rule as a plain loop: no threads, indexes, caches, seek points or region decoding.
//!
//! Every way of running a [`Run`] must give these batches. The key derivations and the block shuffle
//! are written out again on purpose: saved states depend on them, so a change must fail here.

use std::ops::Range;

use infeed::{DType, Layout, OnError, Op, ops};
use infeed_augment::{Chain, Input, Key, Plan, Scratch};
use infeed_codec::{Decoder, Options, Request};
use infeed_engine::Permutation;
use infeed_formats::Example;
use infeed_tensor::{Pixels, Rect, Size};

use crate::support::{Contents, Shards, training_ops};

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub seed: u64,
    pub batch_size: usize,
    pub epochs: u64,
    pub shuffle: Shuffle,
    pub pad: bool,
    pub repeats: usize,
    pub recipe: Recipe,
    pub on_error: OnError,
}

#[derive(Clone, Copy, Debug)]
pub enum Shuffle {
    Off,
    Global,
    Blocks { block: u64, window: u64, lanes: usize },
}

/// What is done to each image.
#[derive(Clone, Copy, Debug)]
pub enum Recipe {
    /// One pass, to bytes.
    Crop,
    /// Several passes, through a warp and colours to planes of floats.
    Warp,
    /// Three views of the first.
    Views,
    /// Crops of four records, or of one, on a canvas that is then warped.
    Mosaic,
    /// A flip, after the resize to one of `BUCKETS`. A run names the first.
    Buckets(usize),
}

pub const BUCKETS: [(usize, usize); 3] = [(16, 17), (12, 26), (23, 13)];

const CANVAS: usize = 60;
const MOSAIC_P: f64 = 0.7;

impl Recipe {
    pub fn views(self) -> Option<usize> {
        matches!(self, Self::Views).then_some(3)
    }

    fn in_bucket(self, bucket: usize) -> Self {
        if let Self::Buckets(_) = self { Self::Buckets(bucket) } else { self }
    }

    pub fn parts(self) -> (Vec<Op>, DType, Layout) {
        match self {
            Self::Crop | Self::Views => (training_ops(), DType::UInt8, Layout::ChannelsLast),
            Self::Buckets(_) => {
                (vec![ops::RandomHorizontalFlip::new().into()], DType::UInt8, Layout::ChannelsLast)
            }
            Self::Mosaic => {
                let ops = vec![
                    ops::RandomResizedCrop::new((26, 34)).into(),
                    ops::Mosaic::new(CANVAS).p(MOSAIC_P).into(),
                    ops::RandomAffine::new(10).translate(0.1, 0.1).scale(0.6, 2.0).fill(9).into(),
                    ops::CenterCrop::new((24, 28)).into(),
                    ops::RandomHSV::new().into(),
                ];
                (ops, DType::UInt8, Layout::ChannelsFirst)
            }
            Self::Warp => {
                let ops = vec![
                    ops::RandomAffine::new(30).scale(0.8, 1.2).into(),
                    ops::CenterCrop::new((20, 28)).into(),
                    ops::ColorJitter::new().contrast(0.4).hue(0.1).into(),
                    ops::Normalize::new(0.5, 0.25).into(),
                ];
                (ops, DType::Float32, Layout::ChannelsFirst)
            }
        }
    }
}

pub fn batches(shards: &Shards, run: Run) -> Vec<Contents> {
    let payloads = payloads(shards);
    let records: Vec<_> = payloads.iter().map(|payload| decode(payload)).collect();
    let (root, batch_size) = (Key::new(run.seed), run.batch_size);
    let (distinct, buckets) = (batch_size.div_ceil(run.repeats), buckets(run.recipe, &payloads));
    let steps_of = |len: usize| if run.pad { len.div_ceil(distinct) } else { len / distinct };
    let steps: Vec<_> = buckets.iter().map(|members| steps_of(members.len()) as u64).collect();
    let order_run = Run { batch_size: distinct, ..run };
    let mut batches = Vec::new();
    for epoch in 0..run.epochs {
        let shuffle =
            (!matches!(run.shuffle, Shuffle::Off)).then(|| root.named("buckets").with(epoch));
        let shuffled = |members: &Vec<u64>| {
            let len = members.len();
            let order =
                order(order_run, epoch, len as u64, len.min(steps_of(len) * distinct) as u64);
            order.into_iter().map(|index| members[index as usize]).collect()
        };
        let orders: Vec<Vec<_>> = buckets.iter().map(shuffled).collect();
        let fullest = orders.iter().max_by_key(|order| order.len()).unwrap();
        for (step, (bucket, nth)) in interleaved(&steps, shuffle).into_iter().enumerate() {
            let (members, nth, recipe) =
                (&buckets[bucket], nth as usize, run.recipe.in_bucket(bucket));
            let (len, blank) =
                (members.len(), image(recipe, &[&Decoded::default(); 4], root).len());
            let delivered = len.min(steps_of(len) * distinct);
            let order = &orders[bucket];
            let (mut batch, held) = (Contents::default(), distinct.min(len - nth * distinct));
            for slot in 0..batch_size {
                let key_at = |purpose, step| {
                    root.named(purpose).with(epoch).with((step * batch_size + slot) as u64)
                };
                let key = |purpose| key_at(purpose, nth);
                let (turn, image_key) =
                    (nth * distinct + slot % held, key_at("augment", step).named("image"));
                let parts =
                    if slot < held * run.repeats { tile_keys(recipe, image_key).len() } else { 0 };
                let ids = (0..parts as u64).map(|part| {
                    let other = partner(order_run, turn, delivered, len, key("partner").with(part));
                    let mut id = order[if part == 0 { turn } else { other }];
                    for attempt in 0.. {
                        if records[id as usize].is_some() || run.on_error == OnError::Mask {
                            break;
                        }
                        assert_eq!(run.on_error, OnError::Substitute, "record {id} is bad");
                        if attempt == 64 {
                            return None;
                        }
                        let key = key("substitute").with(attempt);
                        let key = if part == 0 { key } else { key.with(part) };
                        let order = if attempt == 0 { order } else { fullest };
                        id = order[key.rng().below(order.len() as u64) as usize];
                    }
                    Some(id)
                });
                // With no good record to substitute, the run fails.
                let Some(ids) = ids.collect::<Option<Vec<_>>>() else { return Vec::new() };
                let found: Option<Vec<_>> =
                    ids.iter().map(|&id| records[id as usize].as_ref()).collect();
                let sample = found.filter(|_| parts > 0);
                let sample = sample.map(|found| (found[0].label, image(recipe, &found, image_key)));
                batch.ids.push(ids.first().map_or(-1, |&id| id as i64));
                batch.valid.push(sample.is_some());
                let (label, image) = sample.unwrap_or((0, vec![0; blank]));
                batch.tensors.entry("label".into()).or_default().extend(label.to_ne_bytes());
                batch.tensors.entry("image".into()).or_default().extend(image);
            }
            batches.push(batch);
        }
    }
    batches
}

/// The records of each aspect bucket, or all in one.
fn buckets(recipe: Recipe, payloads: &[Vec<u8>]) -> Vec<Vec<u64>> {
    let Recipe::Buckets(_) = recipe else { return vec![(0..payloads.len() as u64).collect()] };
    let nearest = |payload: &Vec<u8>| {
        let file = Example::parse(payload).ok()?.get("image")?.bytes().next()?;
        let size = Decoder::portable().open(file, Options::default()).ok()?.size();
        let distance = |bucket: &usize| {
            let (height, width) = BUCKETS[*bucket];
            ((size.width * height) as f64 / (size.height * width) as f64).ln().abs()
        };
        (0..BUCKETS.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    };
    let found: Vec<_> = payloads.iter().map(nearest).collect();
    let count = |&bucket: &usize| found.iter().filter(|&&it| it == Some(bucket)).count();
    let fullest = (0..BUCKETS.len()).max_by_key(count);
    let members = |bucket| {
        (0..found.len() as u64)
            .filter(|&id| found[id as usize].or(fullest) == Some(bucket))
            .collect()
    };
    (0..BUCKETS.len()).map(members).collect()
}

/// Sequences of these lengths as one list of each item's sequence and its place in that.
pub fn interleaved(lens: &[u64], shuffle: Option<Key>) -> Vec<(usize, u64)> {
    fn dealt(lens: &[u64], range: Range<usize>, shuffle: Option<Key>) -> Vec<(usize, u64)> {
        if range.len() == 1 {
            return (0..lens[range.start]).map(|place| (range.start, place)).collect();
        }
        let middle = range.start + range.len() / 2;
        let [mut left, mut right] =
            [range.start..middle, middle..range.end].map(|it| dealt(lens, it, shuffle).into_iter());
        let (share, all) = (left.len() as u64, (left.len() + right.len()) as u64);
        let phase = |key: Key| key.with(middle as u64).rng().below(all);
        let mut owed = shuffle.map_or(all.saturating_sub(1), phase);
        let next = |_| {
            let is_left = owed + share >= all;
            owed = (owed + share) % all;
            if is_left { left.next() } else { right.next() }
        };
        (0..all).filter_map(next).collect()
    }
    let items = dealt(lens, 0..lens.len(), shuffle);
    let Some(key) = shuffle.filter(|_| lens.len() > 1) else { return items };
    let stretches = items.chunks(64).zip((0..).step_by(64)).flat_map(|(stretch, start)| {
        permuted(key.named("stretch").with(start), stretch.len() as u64)
            .map(|it| stretch[it as usize])
    });
    stretches.collect()
}

/// The place in the order of a further record for the slot whose own is at `turn`.
fn partner(run: Run, turn: usize, delivered: usize, len: usize, key: Key) -> usize {
    let mut rng = key.rng();
    let mut below = |bound: usize| rng.below(bound as u64) as usize;
    let Shuffle::Blocks { window, lanes, .. } = run.shuffle else { return below(len) };
    let (window, lane) =
        ((window as usize).next_multiple_of(run.batch_size), run.batch_size / lanes);
    let start = turn / window * window;
    let step = below(window.min(delivered - start).div_ceil(run.batch_size));
    let other = start + step * run.batch_size + turn % run.batch_size / lane * lane + below(lane);
    if other < delivered { other } else { turn }
}

/// An epoch's records, of which the first `delivered` are in a batch.
fn order(run: Run, epoch: u64, len: u64, delivered: u64) -> Vec<u64> {
    let root = Key::new(run.seed).named("shuffle");
    let key = root.with(epoch);
    let (block, window, lanes) = match run.shuffle {
        Shuffle::Off => return (0..len).collect(),
        Shuffle::Global => return permuted(key, len).collect(),
        Shuffle::Blocks { block, window, lanes } => (block, window, lanes),
    };
    let blocks = permuted(key, len / block).flat_map(|number| number * block..(number + 1) * block);
    let turn = if block == 1 { 0 } else { key.named("turn").rng().below(len) };
    let stream = blocks.chain(len / block * block..len).map(|id| (id + turn) % len);
    let mut order: Vec<_> = stream.collect();

    let window = (window as usize).next_multiple_of(run.batch_size);
    for (number, window) in order[..delivered as usize].chunks_mut(window).enumerate() {
        let mut stream = window.to_vec();
        for lane in 0..lanes {
            let is_in_lane = |at: &usize| at % run.batch_size / (run.batch_size / lanes) == lane;
            let places: Vec<_> = (0..window.len()).filter(is_in_lane).collect();
            let stretch: Vec<_> = stream.drain(..places.len()).collect();
            let key = root.named("lanes").with(epoch).with(number as u64).with(lane as u64);
            for (&place, from) in places.iter().zip(permuted(key, stretch.len() as u64)) {
                window[place] = stretch[from as usize];
            }
        }
    }
    order
}

fn permuted(key: Key, len: u64) -> impl Iterator<Item = u64> {
    (0..len).map(move |index| Permutation::new(key, len).at(index))
}

fn payloads(shards: &Shards) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    for file in (0..).map_while(|shard| std::fs::read(shards.path(shard)).ok()) {
        let mut rest = file.as_slice();
        while let Some((len, _)) = rest.split_first_chunk() {
            let len = u64::from_le_bytes(*len) as usize;
            records.push(rest[12..12 + len].to_vec());
            rest = &rest[16 + len..];
        }
    }
    records
}

/// A record's label and whole image.
struct Decoded {
    label: i64,
    size: Size,
    rgb: Vec<u8>,
}

impl Default for Decoded {
    fn default() -> Self {
        Self { label: 0, size: Size::new(40, 40), rgb: vec![0; 40 * 40 * 3] }
    }
}

/// `None` if the record is bad.
fn decode(payload: &[u8]) -> Option<Decoded> {
    let example = Example::parse(payload).ok()?;
    let (label, mut decoder) = (example.get("label")?.ints().next()?, Decoder::portable());
    let image = decoder.open(example.get("image")?.bytes().next()?, Options::default()).ok()?;
    let whole = Request::new(Rect::whole(image.size()));
    let pixels = image.decode(&whole).ok()?.pixels;
    Some(Decoded { label, size: pixels.size(), rgb: pixels.to_vec() })
}

/// The key for the ops on each record of a slot.
fn tile_keys(recipe: Recipe, key: Key) -> Vec<Key> {
    let Recipe::Mosaic = recipe else { return vec![key] };
    let key = key.with(1).named("inputs");
    (0..if key.rng().chance(MOSAIC_P) { 4 } else { 1 }).map(|tile| key.with(tile)).collect()
}

/// A slot's augmented image.
fn image(recipe: Recipe, records: &[&Decoded], key: Key) -> Vec<u8> {
    let (mut ops, dtype, layout) = recipe.parts();
    match recipe {
        Recipe::Crop | Recipe::Warp => apply(&ops, (dtype, layout), records[0], key),
        Recipe::Buckets(bucket) => {
            let ((height, width), size) = (BUCKETS[bucket], records[0].size);
            let scale = (height as f64 / size.height as f64).max(width as f64 / size.width as f64);
            let scaled = |side: usize| (side as f64 * scale + 1e-9).round() as usize;
            let resize = ops::Resize::new((scaled(size.height), scaled(size.width)));
            let fit: Vec<Op> = vec![resize.into(), ops::CenterCrop::new((height, width)).into()];
            ops.insert(0, ops::Compose::new(fit).into());
            apply(&ops, (dtype, layout), records[0], key)
        }
        Recipe::Views => {
            let view =
                |view| apply(&ops, (dtype, layout), records[0], key.named("view").with(view));
            (0..3).flat_map(view).collect()
        }
        Recipe::Mosaic => {
            let tile = |(key, record): (Key, &&Decoded)| {
                apply(&ops[..1], (dtype, Layout::ChannelsLast), record, key)
            };
            let tiles: Vec<_> = tile_keys(recipe, key).into_iter().zip(records).map(tile).collect();
            let canvas = mosaic(&tiles, [26, 34], key.with(1));
            // Ops that do nothing keep the others at their places, from which their keys come.
            ops[..2].fill(ops::Compose::new(Vec::<Op>::new()).into());
            apply(&ops, (dtype, layout), &canvas, key)
        }
    }
}

fn mosaic(tiles: &[Vec<u8>], [height, width]: [usize; 2], key: Key) -> Decoded {
    let mut rng = key.rng();
    let [y, x] = [(); 2].map(|()| (rng.uniform(0.25, 0.75) * CANVAS as f64) as usize);
    let (above, before) = (y.wrapping_sub(height), x.wrapping_sub(width));
    let corners = match tiles.len() {
        1 => vec![((CANVAS - height) / 2, (CANVAS - width) / 2)],
        _ => vec![(above, before), (above, x), (y, before), (y, x)],
    };
    let mut canvas = vec![[114; 3]; CANVAS * CANVAS];
    for (tile, (top, left)) in tiles.iter().zip(corners) {
        for (index, &pixel) in tile.as_chunks().0.iter().enumerate() {
            let (y, x) = (top.wrapping_add(index / width), left.wrapping_add(index % width));
            if y < CANVAS && x < CANVAS {
                canvas[y * CANVAS + x] = pixel;
            }
        }
    }
    Decoded { label: 0, size: Size::new(CANVAS, CANVAS), rgb: canvas.into_flattened() }
}

fn apply(ops: &[Op], (dtype, layout): (DType, Layout), image: &Decoded, key: Key) -> Vec<u8> {
    let chain = Chain::new(ops, Input { size: None, channels: 3 }, Some(dtype), layout).unwrap();
    let mut out = vec![0; chain.shape().iter().product::<usize>() * dtype.size()];
    let (pixels, mut plan) =
        (Pixels::packed(&image.rgb, DType::UInt8, image.size, 3), Plan::default());
    chain.plan(image.size, key, &mut plan).unwrap();
    plan.run(pixels.crop(plan.region()), &mut Scratch::portable(), &mut out, &mut |_| {}).unwrap();
    out
}
