//! `infeed index`.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use infeed::{IndexOptions, IndexReport};
use serde_json::json;

use super::Outcome;

const EXAMPLES: &str = "\
Examples:
  infeed index 'data/train-*.tfrec'     make this machine's first epoch as fast as the later ones
  infeed index data/ --beside           do so for every host that mounts or copies data/

The cache is the folder in INFEED_CACHE, or else ~/.cache/infeed.";

/// Build indexes and JPEG seek points ahead of the first epoch
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// TFRecord files, folders or globs
    #[arg(required = true)]
    shards: Vec<PathBuf>,
    /// Also write them to a hidden folder, .infeed, beside the shards
    #[arg(long)]
    beside: bool,
    /// A feature that holds JPEGs; may be repeated [default: all that do]
    #[arg(long, value_name = "NAME")]
    feature: Vec<String>,
    /// The number of threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> infeed::Result<Outcome> {
    let mut options = IndexOptions::new().beside(arguments.beside);
    options = arguments.feature.into_iter().fold(options, IndexOptions::feature);
    if let Some(threads) = arguments.threads {
        options = options.threads(threads.get());
    }
    let bar = ProgressBar::new_spinner().with_message("indexing shards");
    bar.enable_steady_tick(Duration::from_millis(100));
    let result = infeed::index(&arguments.shards, &options.progress(advance(bar.clone())));
    bar.finish_and_clear();
    let report = result?;

    let mut problems: Vec<_> = report.problems.iter().map(ToString::to_string).collect();
    if report.bad_records > 0 {
        problems.push(format!(
            "found {}, and indexed the rest; replace the shards, or use on_error=\"mask\"",
            count(report.bad_records, "bad record", "bad records")
        ));
    }
    Ok(Outcome {
        report: if arguments.json { as_json(&report) } else { as_text(&report) },
        problems,
    })
}

/// Turns a spinner into a bar once the total is known. Neither is drawn unless on a terminal.
fn advance(bar: ProgressBar) -> impl Fn(u64, u64) + Send + Sync {
    move |done, total| {
        if bar.length().is_none() {
            let template = "{wide_bar} {human_pos}/{human_len} records, {eta} left";
            bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
            bar.set_length(total);
        }
        bar.set_position(done);
    }
}

fn as_json(report: &IndexReport) -> String {
    let features = report.features.iter().map(|feature| {
        json!({
            "name": feature.name,
            "jpegs": feature.jpegs,
            "seekable": feature.seekable,
            "created": feature.created,
        })
    });
    let report = json!({
        "shards": report.shards,
        "records": report.records,
        "cache": report.cache.to_string_lossy(),
        "features": Vec::from_iter(features),
        "exported": Vec::from_iter(report.exported.iter().map(|path| path.to_string_lossy())),
        "bad_records": report.bad_records,
        "problems": Vec::from_iter(report.problems.iter().map(ToString::to_string)),
    });
    format!("{report:#}\n")
}

fn as_text(report: &IndexReport) -> String {
    let mut lines = vec![format!(
        "Indexed {} in {}.",
        count(report.records, "record", "records"),
        count(report.shards as u64, "shard", "shards")
    )];
    lines.extend(report.features.iter().map(|feature| {
        format!(
            "Feature {:?}: seek points for {} of {} ({} new).",
            feature.name,
            HumanCount(feature.seekable),
            count(feature.jpegs, "JPEG", "JPEGs"),
            HumanCount(feature.created)
        )
    }));
    if report.features.is_empty() {
        lines.push("No JPEGs were found, so no seek points are needed.".into());
    }
    lines.push(format!("Cache: {}", report.cache.display()));
    let folders: BTreeSet<_> = report.exported.iter().filter_map(|path| path.parent()).collect();
    lines.extend(folders.iter().map(|folder| format!("Beside the shards: {}", folder.display())));
    lines.join("\n") + "\n"
}

fn count(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(number), if number == 1 { one } else { many })
}
