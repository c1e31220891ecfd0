//! The rule as a plain loop: no threads, indexes, caches, seek points or region decoding.
//!
//! Every way of running a [`Run`] must give these batches. The key derivations and the block shuffle
//! are written out again on purpose: saved states depend on them, so a change must fail here.

use infeed::{DType, Layout, OnError, Op, ops};
use infeed_augment::{Chain, Input, Key, Plan, Scratch};
use infeed_codec::{Decoder, Options, Request};
use infeed_engine::Permutation;
use infeed_formats::Example;
use infeed_tensor::Rect;

use crate::support::{Contents, Shards, training_ops};

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub seed: u64,
    pub batch_size: usize,
    pub epochs: u64,
    pub shuffle: Shuffle,
    pub pad: bool,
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
}

impl Recipe {
    pub fn parts(self) -> (Vec<Op>, DType, Layout) {
        match self {
            Self::Crop => (training_ops(), DType::UInt8, Layout::ChannelsLast),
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
    let records = payloads(shards);
    let (ops, dtype, layout) = run.recipe.parts();
    let chain = Chain::new(&ops, Input { size: None, channels: 3 }, Some(dtype), layout).unwrap();
    let image_len = chain.shape().iter().product::<usize>() * dtype.size();
    let (root, len, batch_size) = (Key::new(run.seed), records.len() as u64, run.batch_size as u64);
    let steps = if run.pad { len.div_ceil(batch_size) } else { len / batch_size };
    let mut batches = Vec::new();
    for epoch in (0..run.epochs).filter(|_| steps > 0) {
        let order = order(run, epoch, len, len.min(steps * batch_size));
        for step in 0..steps {
            let mut batch = Contents::default();
            for position in step * batch_size..(step + 1) * batch_size {
                let key = |purpose| root.named(purpose).with(epoch).with(position);
                let read = |id: u64| {
                    sample(&records[id as usize], &chain, key("augment").named("image"), image_len)
                };
                let mut id = order.get(position as usize).copied();
                let mut sample = id.and_then(read);
                for attempt in 0.. {
                    if id.is_none() || sample.is_some() || run.on_error == OnError::Mask {
                        break;
                    }
                    assert_eq!(run.on_error, OnError::Substitute, "record {id:?} is bad");
                    id = Some(order[key("substitute").with(attempt).rng().below(len) as usize]);
                    sample = id.and_then(read);
                }
                batch.ids.push(id.map_or(-1, |id| id as i64));
                batch.valid.push(sample.is_some());
                let (label, image) = sample.unwrap_or((0, vec![0; image_len]));
                batch.tensors.entry("label".into()).or_default().extend(label.to_ne_bytes());
                batch.tensors.entry("image".into()).or_default().extend(image);
            }
            batches.push(batch);
        }
    }
    batches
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

/// A record's label and augmented image, or `None` if it is bad.
fn sample(payload: &[u8], chain: &Chain, key: Key, image_len: usize) -> Option<(i64, Vec<u8>)> {
    let example = Example::parse(payload).ok()?;
    let label = example.get("label")?.ints().next()?;
    let (mut decoder, mut plan) = (Decoder::portable(), Plan::default());
    let image = decoder.open(example.get("image")?.bytes().next()?, Options::default()).ok()?;
    let whole = Request::new(Rect::whole(image.size()));
    let pixels = image.decode(&whole).ok()?.pixels;
    chain.plan(pixels.size(), key, &mut plan).unwrap();
    let mut out = vec![0; image_len];
    plan.run(pixels.crop(plan.region()), &mut Scratch::portable(), &mut out, &mut |_| {}).unwrap();
    Some((label, out))
}
