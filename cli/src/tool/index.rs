//! `infeed index`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use indicatif::HumanCount;
use infeed::{IndexOptions, IndexReport};

use super::Outcome;
use super::common::{Common, records_in_shards};
use crate::text::count;

const EXAMPLES: &str = "\
Examples:
  infeed index 'data/train-*.tfrec'     make this machine's first epoch as fast as the later ones
  infeed index data/ --beside           do so for every host that mounts or copies data/
  infeed index train.toml --beside      also measure the records, for a spec with pack or aspect_buckets

The cache is the folder in INFEED_CACHE, or else ~/.cache/infeed.";

/// Build indexes and JPEG seek points ahead of the first epoch
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Shards in any format, their folders or globs, a folder of images, or a pipeline's spec
    #[arg(required = true)]
    shards: Vec<PathBuf>,
    /// Also write them to a hidden folder, .infeed, beside the shards
    #[arg(long)]
    beside: bool,
    /// A feature that holds JPEGs; may be repeated [default: all that do]
    #[arg(long, value_name = "NAME")]
    feature: Vec<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { shards, beside, feature, common }: Arguments) -> infeed::Result<Outcome> {
    let options =
        feature.into_iter().fold(IndexOptions::new().beside(beside), IndexOptions::feature);
    let report = common.with_bar(|threads, bar| {
        infeed::index(&shards, &options.threads(threads).progress(bar.follower()))
    })?;

    let mut problems: Vec<_> = report.problems.iter().map(ToString::to_string).collect();
    if report.bad_records > 0 {
        problems.push(format!(
            "found {}, and indexed the rest; replace the shards, or use on_error=\"mask\"",
            count(report.bad_records, "bad record")
        ));
    }
    Ok(Outcome { report: common.print(&report, as_text), problems })
}

fn as_text(report: &IndexReport) -> Vec<String> {
    let mut lines = vec![format!("Indexed {}.", records_in_shards(report.records, report.shards))];
    lines.extend(report.features.iter().map(|feature| {
        format!(
            "Feature {:?}: seek points for {} of {} ({} new).",
            feature.name,
            HumanCount(feature.seekable),
            count(feature.jpegs, "JPEG"),
            HumanCount(feature.created)
        )
    }));
    if report.features.is_empty() {
        lines.push("No JPEGs were found, so no seek points are needed.".into());
    }
    lines.extend(
        report.measured.iter().map(|field| format!("Measured field {field:?} in each record.")),
    );
    lines.push(format!("Cache: {}", report.cache.display()));
    let folders: BTreeSet<_> = report.exported.iter().filter_map(|path| path.parent()).collect();
    lines.extend(folders.iter().map(|folder| format!("Beside the shards: {}", folder.display())));
    lines
}
