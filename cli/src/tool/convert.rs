//! `infeed convert`.

use std::path::PathBuf;

use indicatif::DecimalBytes;
use infeed::{
    BoxFormat, ConvertOptions, ConvertReport, DatasetFormat, DecimalMark, FeatureType,
    FolderLayout, Frame, ImageFormat,
};
use serde::de::DeserializeOwned;

use super::Outcome;
use super::common::{Common, first_lines, records_in_shards};
use crate::text::count;

const EXAMPLES: &str = "\
Examples:
  infeed convert photos/ shards/                      a folder for each class
  infeed convert test/ test-shards/ --classes shards/ with the same numbers for the classes
  infeed convert images/ shards/ --labels train.csv --resize 384 --square --quality 94
  infeed convert images/ shards/ --labels train.csv --folds 5 --group patient_id
  infeed convert train/ shards/ --labels train.csv --caption InChI --token-pattern '[A-Z][a-z]?|\\d+'
  infeed convert data.zip/train shards/               one folder of an archive
  infeed convert train2017/ shards/ --labels instances_train2017.json
  infeed convert images/train shards/ --labels labels/train
  infeed convert images/ shards/ --masks masks/
  infeed convert 'data/train-*.parquet' shards/
  infeed convert 'old/*.tfrecord.gz' shards/          inflate and reshard
  infeed convert shards/ photos/ --output-format folders

If a run is cut short, the same command continues it.";

/// Turn images, tables, archives or shards into shuffled, indexed shards
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Folders, zip or tar archives, WebDataset, Parquet, TFRecord or ArrayRecord files, or globs
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The folder to write to
    #[arg(value_name = "OUT_DIR")]
    output: PathBuf,
    /// arrayrecord, folders, parquet, tfrecord or webdataset [default: recognised]
    #[arg(long, value_name = "FORMAT", value_parser = choice::<DatasetFormat>)]
    input_format: Option<DatasetFormat>,
    /// tfrecord, arrayrecord, webdataset or folders [default: tfrecord]
    #[arg(long, value_name = "FORMAT", value_parser = choice::<DatasetFormat>)]
    output_format: Option<DatasetFormat>,
    /// Leave out and list what cannot be converted, in place of failing
    #[arg(long)]
    skip_bad: bool,
    /// Replace the output of another conversion
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    common: Common,

    /// A CSV, TSV, JSON Lines, Parquet or COCO file, or a folder of YOLO labels
    #[arg(long, value_name = "PATH", help_heading = "Labels")]
    labels: Option<PathBuf>,
    /// The column that names the files [default: the one that matches most]
    #[arg(long, value_name = "NAME", help_heading = "Labels")]
    id_column: Option<String>,
    /// The column that becomes the feature "label" [default: one such as label, class or target]
    #[arg(long, value_name = "NAME", help_heading = "Labels")]
    label_column: Option<String>,
    /// What stands between several labels in one cell
    #[arg(long, value_name = "TEXT", help_heading = "Labels")]
    label_separator: Option<String>,
    /// Let an image have several rows, whose values become lists
    #[arg(long, help_heading = "Labels")]
    several_rows: bool,
    /// The table's encoding, such as gbk [default: recognised]
    #[arg(long, value_name = "NAME", help_heading = "Labels")]
    encoding: Option<String>,
    /// Read the files whose paths fit a template such as '{experiment}/Plate{plate}/{well}'
    #[arg(long, value_name = "TEMPLATE", help_heading = "Labels")]
    pattern: Option<String>,
    /// A folder, an ending of file names, a column of run lengths, segmentation or instances
    #[arg(long, value_name = "WHERE", allow_hyphen_values = true, help_heading = "Labels")]
    masks: Option<String>,
    /// What features hold, as in depth=image or x,y,w,h=xywh; may be repeated
    #[arg(long = "type", value_name = "NAME,...=TYPE", value_parser = typed_features, help_heading = "Labels")]
    types: Vec<(String, FeatureType)>,
    /// stored or upright: which way up annotations were drawn on photos with an EXIF orientation
    #[arg(long, help_heading = "Labels", value_parser = choice::<Frame>)]
    frame: Option<Frame>,
    /// Columns to keep as text even if they look like numbers
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Labels")]
    text_columns: Vec<String>,
    /// point or comma: the decimal mark, where numbers such as 1,234 leave it open
    #[arg(long, value_name = "MARK", help_heading = "Labels", value_parser = choice::<DecimalMark>)]
    decimal: Option<DecimalMark>,
    /// Number the classes as this converted folder, or this list of names, does
    #[arg(long, value_name = "PATH", help_heading = "Labels")]
    classes: Option<PathBuf>,
    /// Add the feature "fold", with each class spread evenly over this many
    #[arg(long, value_name = "N", help_heading = "Labels")]
    folds: Option<usize>,
    /// Keep equal values of this column in one fold; "name" is the file's name
    #[arg(long, value_name = "NAME", help_heading = "Labels")]
    group: Option<String>,
    /// The column of text that becomes the feature "tokens"
    #[arg(long, value_name = "NAME", help_heading = "Labels")]
    caption: Option<String>,
    /// A regular expression for one token [default: each character]
    #[arg(long, value_name = "REGEX", help_heading = "Labels")]
    token_pattern: Option<String>,
    /// Number the tokens as this converted folder, list or JSON object does [default: built]
    #[arg(long, value_name = "PATH", help_heading = "Labels")]
    vocabulary: Option<PathBuf>,

    /// Shrink images whose shorter side is longer than this
    #[arg(long, value_name = "N", help_heading = "Images")]
    resize: Option<usize>,
    /// Crop the centre to a square: exactly N by N with --resize
    #[arg(long, help_heading = "Images")]
    square: bool,
    /// jpeg, png or raw: encode every image anew [default: copy the bytes]
    #[arg(long, help_heading = "Images", value_parser = choice::<ImageFormat>)]
    format: Option<ImageFormat>,
    /// Encode JPEGs of this quality, from 1 to 100 [default: 95]
    #[arg(long, value_name = "Q", help_heading = "Images")]
    quality: Option<u8>,
    /// Convert to grey (1), grey and alpha (2), RGB (3) or RGBA (4)
    #[arg(long, value_name = "N", help_heading = "Images")]
    channels: Option<usize>,
    /// Make one sample of the files that differ in these endings or folders, such as _w1,_w2
    #[arg(
        long,
        value_name = "ENDING,...",
        value_delimiter = ',',
        allow_hyphen_values = true,
        help_heading = "Images"
    )]
    stack: Vec<String>,
    /// xyxy, yxyx, xywh or cxcywh: how to read boxes in a feature such as objects/bbox
    #[arg(long, value_name = "FORMAT", help_heading = "Images", value_parser = choice::<BoxFormat>)]
    box_format: Option<BoxFormat>,

    /// Write a feature under another name; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = two_names, help_heading = "Shards")]
    rename: Vec<(String, String)>,
    /// About how large a shard is [default: 100MB]
    #[arg(long, value_name = "SIZE", value_parser = infeed::parse_bytes, help_heading = "Shards")]
    shard_size: Option<u64>,
    /// Keep the input's order
    #[arg(long, help_heading = "Shards")]
    no_shuffle: bool,
    /// The seed of the shuffle and the folds
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Shards")]
    seed: u64,
    /// Copy JPEGs without reading through them: faster, and only their two ends are checked
    #[arg(long, help_heading = "Shards")]
    no_seek_points: bool,
}

/// A variant by the name that it has in specs and in Python.
fn choice<T: DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.to_lowercase().into())
}

fn two_names(text: &str) -> Result<(String, String), &'static str> {
    let names = text.split_once('=').filter(|(old, new)| !old.is_empty() && !new.is_empty());
    names
        .map(|(old, new)| (old.into(), new.into()))
        .ok_or("write it as OLD=NEW, such as label=class")
}

fn typed_features(text: &str) -> Result<(String, FeatureType), String> {
    let (features, kind) =
        text.rsplit_once('=').ok_or("write it as NAME=TYPE, such as png=mask")?;
    Ok((features.into(), choice(kind).map_err(|error| error.to_string())?))
}

pub fn run(arguments: Arguments) -> infeed::Result<Outcome> {
    macro_rules! pass_on {
        ($to:ident: $($name:ident)*) => {
            $($to = arguments.$name.into_iter().fold($to, |it, value| it.$name(value));)*
        };
    }
    let mut layout = FolderLayout::new()
        .skip_bad(arguments.skip_bad)
        .several_rows(arguments.several_rows)
        .text_columns(arguments.text_columns)
        .stack(arguments.stack);
    pass_on!(layout: labels id_column label_column label_separator decimal encoding classes);
    pass_on!(layout: pattern masks frame);
    for (features, kind) in arguments.types {
        layout = layout.feature_type(features, kind);
    }
    let mut options = ConvertOptions::new()
        .layout(layout)
        .overwrite(arguments.overwrite)
        .square(arguments.square)
        .shuffle(!arguments.no_shuffle)
        .seed(arguments.seed)
        .seek_points(!arguments.no_seek_points);
    pass_on!(options: input_format output_format folds group caption token_pattern vocabulary);
    pass_on!(options: resize format quality channels box_format shard_size);
    for (old, new) in arguments.rename {
        options = options.rename(old, new);
    }
    let Arguments { inputs, output, common, .. } = arguments;
    let report = common.with_bar(|threads, bar| {
        infeed::convert(&inputs, &output, &options.threads(threads).progress(bar.follower()))
    })?;
    let text = |report: &ConvertReport| as_text(report, &output.display().to_string());
    Ok(Outcome { report: common.print(&report, text), problems: Vec::new() })
}

fn as_text(report: &ConvertReport, output: &str) -> Vec<String> {
    let in_shards = records_in_shards(report.records, report.shards.len());
    let mut lines = vec![match (report.shards.len(), report.resumed_shards) {
        (0, _) => format!("Wrote {} to {output}.", count(report.records, "sample")),
        (all, done) if all == done => {
            format!("{output} already holds this conversion: {in_shards}.")
        }
        (_, 0) => format!("Wrote {in_shards} ({}) to {output}.", DecimalBytes(report.bytes)),
        (_, done) => format!("Finished {in_shards} in {output}; an earlier run wrote {done}."),
    }];
    lines.push(format!("Features: {}", report.features.join(", ")));
    for (title, items) in [("Classes", &report.classes), ("Tokens", &report.vocabulary)] {
        if !items.is_empty() {
            let (shown, rest) = items.split_at(items.len().min(10));
            let more = if rest.is_empty() { "" } else { ", ..." };
            lines.push(format!("{title} ({}): {}{more}", items.len(), shown.join(", ")));
        }
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    if !report.skipped.is_empty() {
        lines.push(format!("Skipped {}:", report.skipped.len()));
        lines.extend(first_lines(report.skipped.iter()));
    }
    lines
}
