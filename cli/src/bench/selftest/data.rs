//! The self-test's data: JPEGs of the size of ImageNet's, whose tint is their label.

use infeed::internal::codec::encode_jpeg;
use infeed::internal::tensor::{Pixels, Size};
use infeed::{
    DType, Error, ErrorKind, ExampleBuilder, Image, Int, LoadOptions, Pipeline, PipelineBuilder,
    RecordWriter, Result, ops,
};
use tempfile::TempDir;

use crate::bench::survey::Feeds;

pub const CLASSES: usize = TINTS.len();
const TINTS: [[u8; 3]; 4] = [[130, 30, 30], [30, 130, 30], [30, 30, 130], [110, 110, 10]];
const PICTURES: usize = 8;
pub const RECORDS: usize = 256;

/// A shard in a folder that is removed with it.
pub struct Shard {
    folder: TempDir,
    options: LoadOptions,
    devices: usize,
}

impl Shard {
    pub fn write(options: LoadOptions, devices: usize) -> Result<Self> {
        let failed = |cause: &dyn std::fmt::Display| {
            let way_out = "point TMPDIR at a folder with 50 MB free";
            Error::new(ErrorKind::Io, format!("cannot write the test's shard: {cause}; {way_out}"))
        };
        let folder = TempDir::new().map_err(|it| failed(&it))?;
        let pictures: Vec<_> = (0..PICTURES).map(picture).collect();
        let path = folder.path().join("selftest.tfrec");
        let mut writer = RecordWriter::create(path).map_err(|it| failed(&it))?;
        for record in 0..RECORDS {
            let example = ExampleBuilder::new().bytes("image", [&pictures[record % PICTURES]]);
            let example = example.ints("label", [(record % CLASSES) as i64]);
            writer.write(&example.encode()).map_err(|it| failed(&it))?;
        }
        writer.finish().map_err(|it| failed(&it))?;
        Ok(Self { folder, options, devices })
    }

    /// The usual crop and flip to `side` pixels, with a label, in batches of at least `samples`.
    pub fn training(&self, side: usize, samples: usize) -> PipelineBuilder {
        let batch_size = samples.next_multiple_of(self.devices);
        let dataset = infeed::tfrecord([self.folder.path()]);
        Pipeline::builder(dataset.samples_per_epoch((64 * RECORDS.max(batch_size)) as u64))
            .field("image", crop(side))
            .field("label", Int::new("label").dtype(DType::Int32))
            .batch_size(batch_size)
            .shuffle(true)
            .endless()
    }

    pub fn feeds(&self, pipeline: PipelineBuilder) -> Result<Feeds> {
        Ok(Feeds { pipeline: pipeline.build()?, options: self.options.clone() })
    }
}

pub fn crop(side: usize) -> Image {
    Image::new("image").op(ops::RandomResizedCrop::new(side)).op(ops::RandomHorizontalFlip::new())
}

/// Shapes at several scales under some grain, which compress about as a photo does.
fn picture(number: usize) -> Vec<u8> {
    let size = Size::new(375, 500);
    let noise = |x: usize, y: usize, bits: u32| {
        let seed = (number << 40 | y << 20 | x) as u64;
        let mixed = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> (64 - bits)) as u8
    };
    let mut bytes = Vec::with_capacity(size.area() * 3);
    for (y, x) in (0..size.height).flat_map(|y| (0..size.width).map(move |x| (y, x))) {
        let light = noise(x / 37, y / 29, 6) + noise(x / 5, y / 3, 5) + noise(x, y, 4);
        bytes.extend(TINTS[number % CLASSES].map(|tint| tint + light));
    }
    encode_jpeg(Pixels::packed(&bytes, DType::UInt8, size, 3), 90).expect("the pixels are RGB")
}
