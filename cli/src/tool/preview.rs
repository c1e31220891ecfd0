//! `infeed preview`.

use std::num::NonZero;
use std::path::PathBuf;

use infeed::{Error, ErrorKind, Remainder};
use serde_json::json;

use super::Outcome;

const EXAMPLES: &str = "\
Examples:
  infeed preview train.toml                  the first samples of a spec, as the model gets them
  infeed preview train.toml --step 1200      the batch at which the loss jumped
  infeed preview 'data/*.tfrec' -o look.png  random crops of shards that have no spec yet";

/// Draw augmented samples, with their labels, boxes and masks, as one picture
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A spec (.toml), shards in any format, or a folder of images
    #[arg(required = true, value_name = "SPEC | SHARDS")]
    inputs: Vec<String>,
    /// The PNG file to write
    #[arg(short, long, value_name = "FILE", default_value = "preview.png")]
    output: PathBuf,
    /// The most samples to draw
    #[arg(long, value_name = "N", default_value = "16")]
    samples: NonZero<usize>,
    /// The step whose batch is drawn
    #[arg(long, default_value_t = 0)]
    step: u64,
    /// Print the file's name and each sample's record and random parameters as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(
    Arguments { inputs, output, samples, step, json }: Arguments,
) -> infeed::Result<Outcome> {
    // Guards a spec or a shard against a slip of the hand, and lets a preview replace a preview.
    if output.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("png")) {
        return Err(Error::new(
            ErrorKind::Spec,
            format!("{}: the preview is a PNG file; end its name with .png", output.display()),
        ));
    }
    let mut pipeline = crate::bench::pipeline_of(inputs, samples.get())?;
    if pipeline.steps_per_epoch().is_err() {
        pipeline = pipeline.to_builder().remainder(Remainder::Pad).build()?;
    }
    let batch = pipeline.batch_at(step)?;
    std::fs::write(&output, infeed::preview(&pipeline, &batch, samples.get())?).map_err(
        |error| {
            Error::new(
                ErrorKind::Io,
                format!("{}: {error}; choose another --output", output.display()),
            )
        },
    )?;
    let report = if json {
        let drawn: Vec<_> = pipeline.samples_at(step)?.into_iter().take(samples.get()).collect();
        format!(
            "{:#}\n",
            json!({ "output": output.to_string_lossy(), "step": step, "samples": drawn })
        )
    } else {
        let drawn = batch.valid().iter().filter(|&&valid| valid).take(samples.get()).count();
        format!("Wrote {} with {drawn} of the samples of step {step}.\n", output.display())
    };
    Ok(Outcome { report, problems: Vec::new() })
}
