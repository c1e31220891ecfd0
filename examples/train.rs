//! Trains a compiled step on TFRecord shards, through whichever PJRT plugin is installed.
//!
//!     cargo run --release --example train -- 'data/train-*.tfrec' --label-feature class
//!     cargo run --release --example train -- train.toml --step steps/convnet --save steps/trained

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use infeed::device::{Classifier, DeviceOptions, Devices, Feeder, Metrics, Step};
use infeed::{Image, Int, Pipeline, ops};

/// Trains a compiled step on TFRecord shards.
#[derive(Parser)]
struct Args {
    /// A pipeline's TOML spec, or shards to crop and flip
    #[arg(value_name = "SPEC.toml | SHARDS", required = true)]
    inputs: Vec<String>,
    /// The shards' feature that holds the image
    #[arg(long, value_name = "NAME", default_value = "image")]
    image_feature: String,
    /// The shards' feature that holds the label
    #[arg(long, value_name = "NAME", default_value = "label")]
    label_feature: String,
    /// A step's folder [default: the built-in classifier]
    #[arg(long, value_name = "DIR")]
    step: Option<PathBuf>,
    /// Train for this many steps [default: the pipeline's epochs]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Split each batch over this many devices
    #[arg(long, value_name = "N")]
    devices: Option<usize>,
    /// Print the metrics' means after every N steps
    #[arg(long, value_name = "N", default_value = "20")]
    log_every: NonZeroUsize,
    /// Save the trained step to this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

fn main() -> ExitCode {
    match train(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("train: {error}");
            ExitCode::FAILURE
        }
    }
}

fn train(args: Args) -> infeed::Result<()> {
    let pipeline = pipeline(&args)?;
    let options = args.devices.into_iter().fold(DeviceOptions::new(), DeviceOptions::devices);
    let devices = Devices::open(&options)?;
    let step = match &args.step {
        Some(folder) => Step::load(folder)?,
        None => Classifier::new(devices.platform()).build(pipeline.shapes())?,
    };
    let mut feeder = Feeder::new(&devices, &step, pipeline.shapes())?;
    println!("training on {} x {}", devices.count(), devices.kind());

    let mut recent = Vec::new();
    for metrics in feeder.run(pipeline.load()?.take(args.steps.unwrap_or(usize::MAX))) {
        recent.push(metrics?);
        if recent.len() == args.log_every.get() {
            log(&std::mem::take(&mut recent));
        }
    }
    log(&recent);

    let stats = feeder.stats();
    let samples = stats.steps() as f64 * pipeline.batch_size() as f64;
    let (rate, busy) = (samples / stats.elapsed().as_secs_f64(), stats.busy_fraction() * 100.0);
    println!("{} steps at {rate:.0} samples/s, with the device busy {busy:.0}%", stats.steps());
    args.save.map_or(Ok(()), |folder| feeder.snapshot()?.save(folder))
}

fn pipeline(args: &Args) -> infeed::Result<Pipeline> {
    let builder = match &args.inputs[..] {
        [spec] if spec.to_lowercase().ends_with(".toml") => Pipeline::from_file(spec)?.to_builder(),
        shards => {
            let image = Image::new(&args.image_feature)
                .op(ops::RandomResizedCrop::new(224))
                .op(ops::RandomHorizontalFlip::new());
            Pipeline::builder(infeed::tfrecord(shards))
                .field("image", image)
                .field("label", Int::new(&args.label_feature))
                .batch_size(64)
                .shuffle(true)
        }
    };
    if args.steps.is_some() { builder.endless() } else { builder }.build()
}

/// Prints the mean of each metric that is a single number.
fn log(steps: &[Metrics]) {
    let Some(last) = steps.last() else { return };
    print!("step {:>5}", last.step() + 1);
    for (name, _) in last.arrays() {
        if let Some(sum) = steps.iter().map(|metrics| metrics.scalar(name)).sum::<Option<f64>>() {
            print!("  {name} {:.4}", sum / steps.len() as f64);
        }
    }
    println!();
}
