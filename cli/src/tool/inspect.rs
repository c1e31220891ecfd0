//! `infeed inspect`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;

use indicatif::{DecimalBytes, HumanCount};
use infeed::{InspectOptions, InspectReport, InspectedClass, InspectedFeature};

use super::Outcome;
use super::common::{Common, records_in_shards};
use crate::text::count;

const EXAMPLES: &str = "\
Examples:
  infeed inspect 'data/train-*.tfrec'         features, images, labels and a pipeline to paste
  infeed inspect data/ --all --label target   exact counts of a feature's values
  infeed inspect ~/tensorflow_datasets/mnist  a TFDS folder; add :train for one split
  infeed inspect data/ --json | jq -r .spec   the pipeline as TOML";

/// With more classes than this, only the commonest and the rarest are shown.
const MOST_CLASSES: usize = 12;

/// Describe what shards hold, and print a pipeline that reads them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Shards in any format, their folders or globs, or a folder of images
    #[arg(required = true)]
    shards: Vec<PathBuf>,
    /// Examine every record [default: up to 20,000, evenly spread]
    #[arg(long)]
    all: bool,
    /// The feature whose values are counted [default: one such as label, class or target]
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { shards, all, label, common }: Arguments) -> infeed::Result<Outcome> {
    let options = label.into_iter().fold(InspectOptions::new().all(all), InspectOptions::label);
    let report = common.with_bar(|threads, bar| {
        infeed::inspect(&shards, &options.threads(threads).progress(bar.follower()))
    })?;
    Ok(Outcome { report: common.print(&report, as_text), problems: Vec::new() })
}

fn as_text(report: &InspectReport) -> Vec<String> {
    let compressions: BTreeSet<_> = report.shards.iter().map(|shard| &*shard.compression).collect();
    let mut lines = vec![format!(
        "{}, {}, compression: {}",
        records_in_shards(report.records, report.shards.len()),
        DecimalBytes(report.shards.iter().map(|shard| shard.bytes).sum()),
        Vec::from_iter(compressions).join(" and ")
    )];
    if report.examined < report.records {
        lines
            .push(format!("Examined {} of them; --all examines all.", HumanCount(report.examined)));
    }
    if report.records > 0 {
        lines.push(format!("Payloads: {}", shares(&report.payloads)));
    }
    let splits = report.splits.iter().map(|split| {
        let missing = if split.missing_shards > 0 {
            format!(", {} missing", split.missing_shards)
        } else {
            String::new()
        };
        vec![split.name.clone(), records_in_shards(split.records, split.shards) + &missing]
    });
    let features = report.features.iter().map(|it| {
        vec![it.name.clone(), shares(&it.types), shape(it), details(it, report.examined)]
    });
    let label = format!(
        "Label {:?}: {}",
        report.label.as_deref().unwrap_or_default(),
        count(report.classes.len() as u64, "value")
    );
    let single = |lines: &[String]| lines.iter().map(|line| vec![line.clone()]).collect();
    for (title, rows) in [
        ("TFDS splits", splits.collect::<Vec<_>>()),
        ("Features", features.collect()),
        (&label, balance(&report.classes)),
        ("Differences between shards", single(&report.differences)),
        ("Notes", single(&report.notes)),
    ] {
        if !rows.is_empty() {
            lines.push(format!("\n{title}"));
            lines.extend(align(&rows));
        }
    }
    lines.extend(report.pipeline.iter().map(|code| format!("\nPipeline\n\n{}", code.trim_end())));
    lines
}

/// The only kind, or each with its count.
fn shares(counts: &BTreeMap<String, u64>) -> String {
    let share = |(kind, &number): (&String, &u64)| match counts.len() {
        1 => kind.clone(),
        _ => format!("{kind} ({})", HumanCount(number)),
    };
    counts.iter().map(share).collect::<Vec<_>>().join(", ")
}

fn span<T: PartialEq + Display>([least, most]: [T; 2]) -> String {
    if least == most { least.to_string() } else { format!("{least} to {most}") }
}

fn shape(feature: &InspectedFeature) -> String {
    match feature.steps {
        Some(steps) => format!("[{}] in {} steps", span(feature.length), span(steps)),
        None => format!("[{}]", span(feature.length)),
    }
}

fn details(feature: &InspectedFeature, examined: u64) -> String {
    let mut parts = Vec::new();
    if let Some(images) = &feature.images {
        let (height, width) = (span(images.height), span(images.width));
        let channels = if images.channels == [1, 1] {
            "grey".into()
        } else {
            span(images.channels) + " channels"
        };
        parts.push(format!("{}, {height} high, {width} wide, {channels}", shares(&images.formats)));
    }
    if feature.content.len() > usize::from(feature.images.is_some()) {
        parts.push(shares(&feature.content));
    }
    match (&feature.example, feature.bytes) {
        (Some(example), _) => parts.push(format!("such as {example:?}")),
        (None, Some(bytes)) if bytes[1] > 0 => {
            parts.push(span(bytes.map(|n| HumanCount(n as u64).to_string())) + " bytes")
        }
        _ => {}
    }
    let short = |number: f64| {
        if number.fract() == 0.0 { number.to_string() } else { format!("{number:.4}") }
    };
    parts.extend(feature.range.map(|range| span(range.map(short))));
    if let (Some(dtype), Some(shape)) = (&feature.dtype, &feature.shape) {
        parts.push(format!("as {dtype} {shape:?}"));
    }
    if feature.records() < examined {
        parts.push(format!("only in {}", count(feature.records(), "record")));
    }
    parts.join(", ")
}

fn balance(classes: &[InspectedClass]) -> Vec<Vec<String>> {
    let total: u64 = classes.iter().map(|class| class.count).sum();
    let row = |class: &InspectedClass| {
        let name = class.name.as_ref().map_or(String::new(), |name| format!(" {name}"));
        let share = format!("{:.1}%", 100.0 * class.count as f64 / total as f64);
        vec![format!("{}{name}", class.value), HumanCount(class.count).to_string(), share]
    };
    if classes.len() <= MOST_CLASSES {
        return classes.iter().map(row).collect();
    }
    let mut sorted: Vec<_> = classes.iter().collect();
    sorted.sort_by_key(|class| std::cmp::Reverse(class.count));
    let mut rows: Vec<_> = sorted.into_iter().map(row).collect();
    rows.splice(5..classes.len() - 5, [vec!["...".into()]]);
    rows
}

fn align(rows: &[Vec<String>]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
    let widths: Vec<_> = (0..).map_while(width).map(|width| width.min(60)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("  {cell:width$}"));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
