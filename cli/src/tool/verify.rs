//! `infeed verify`.

use std::path::PathBuf;

use infeed::{VerifyOptions, VerifyReport};

use super::Outcome;
use super::common::{Common, first_lines, records_in_shards};
use crate::text::count;

const EXAMPLES: &str = "\
Examples:
  infeed verify data/                      exits with 1 if anything is damaged
  infeed verify 'data/*.tfrec' --json      lists every damaged record";

/// Check every checksum and decode every image
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Shards in any format, their folders or globs, or a folder of images
    #[arg(required = true)]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { shards, common }: Arguments) -> infeed::Result<Outcome> {
    let report = common.with_bar(|threads, bar| {
        infeed::verify(&shards, &VerifyOptions::new().threads(threads).progress(bar.follower()))
    })?;
    let found = count(report.problems.len() as u64, "problem");
    let failure = format!("found {found}; infeed repair copies the good records to new shards");
    let problems = Vec::from_iter((!report.problems.is_empty()).then_some(failure));
    Ok(Outcome { report: common.print(&report, as_text), problems })
}

fn as_text(report: &VerifyReport) -> Vec<String> {
    let summary = format!(
        "Checked {}, and decoded {}: {}",
        records_in_shards(report.records, report.shards),
        count(report.images, "image"),
        if report.problems.is_empty() { "all are sound." } else { "there is damage." }
    );
    [vec![summary], first_lines(report.problems.iter().map(|damage| &damage.message))].concat()
}
