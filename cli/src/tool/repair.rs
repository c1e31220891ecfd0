//! `infeed repair`.

use std::path::PathBuf;

use infeed::{RepairOptions, RepairReport};

use super::Outcome;
use super::common::{Common, first_lines, records_in_shards};

const EXAMPLES: &str = "\
Examples:
  infeed repair data/                           writes data/repaired/
  infeed repair data/bad.tfrec --output fixed/  lists each record that was left out

The old shards are never changed.";

/// Copy the good records to new shards, and list the rest
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Shards, or their folders or globs
    #[arg(required = true)]
    shards: Vec<PathBuf>,
    /// The folder for the new shards [default: "repaired", beside the first shard]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace files there that have the new shards' names
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { shards, output, overwrite, common }: Arguments) -> infeed::Result<Outcome> {
    let options = RepairOptions::new().overwrite(overwrite);
    let options = output.into_iter().fold(options, RepairOptions::output);
    let report = common.with_bar(|threads, bar| {
        infeed::repair(&shards, &options.threads(threads).progress(bar.follower()))
    })?;
    Ok(Outcome { report: common.print(&report, as_text), problems: Vec::new() })
}

fn as_text(report: &RepairReport) -> Vec<String> {
    let kept = records_in_shards(report.records, report.shards.len());
    let left_out = match report.problems.len() {
        0 => "Nothing was left out.".into(),
        found => format!("Left out {found}:"),
    };
    let summary = vec![format!("Wrote {kept} to {}.", report.output), left_out];
    [summary, first_lines(report.problems.iter().map(|damage| &damage.message))].concat()
}
