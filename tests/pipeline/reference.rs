//! The rule as a plain loop: no threads, indexes, caches, seek points or region decoding.
//!
//! Every way of running `support::training` must give these batches. The key derivations are
//! written out again on purpose: saved states depend on them, so a change must fail here.

use infeed::Layout;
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
    pub shuffle: bool,
    pub pad: bool,
}

pub fn batches(shards: &Shards, run: Run) -> Vec<Contents> {
    let records = payloads(shards);
    let chain =
        Chain::new(&training_ops(), Input { size: None, channels: 3 }, None, Layout::default());
    let chain = chain.unwrap();
    let (root, len, batch_size) = (Key::new(run.seed), records.len() as u64, run.batch_size as u64);
    let steps = if run.pad { len.div_ceil(batch_size) } else { len / batch_size };
    let mut batches = Vec::new();
    for epoch in 0..run.epochs {
        let permutation = Permutation::new(root.named("shuffle").with(epoch), len);
        for step in 0..steps {
            let mut batch = Contents::default();
            for position in step * batch_size..(step + 1) * batch_size {
                let (mut id, mut label, mut image) =
                    (-1, 0, vec![0; chain.shape().iter().product()]);
                if position < len {
                    id = if run.shuffle { permutation.at(position) } else { position } as i64;
                    let example = Example::parse(&records[id as usize]).unwrap();
                    label = example.get("label").unwrap().ints().next().unwrap();
                    let key = root.named("augment").with(epoch).with(position).named("image");
                    augment(
                        example.get("image").unwrap().bytes().next().unwrap(),
                        &chain,
                        key,
                        &mut image,
                    );
                }
                batch.ids.push(id);
                batch.valid.push(id >= 0);
                batch.tensors.entry("label".into()).or_default().extend(label.to_ne_bytes());
                batch.tensors.entry("image".into()).or_default().extend(image);
            }
            batches.push(batch);
        }
    }
    batches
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

fn augment(encoded: &[u8], chain: &Chain, key: Key, out: &mut [u8]) {
    let (mut decoder, mut plan) = (Decoder::portable(), Plan::default());
    let image = decoder.open(encoded, Options::default()).unwrap();
    let whole = Request::new(Rect::whole(image.size()));
    let pixels = image.decode(&whole).unwrap().pixels;
    chain.plan(pixels.size(), key, &mut plan).unwrap();
    plan.run(pixels.crop(plan.region()), &mut Scratch::portable(), out, &mut |_| {}).unwrap();
}
