//! Saving what is left of damaged shards.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use infeed_engine::Result;
use infeed_formats::{
    ArrayRecordWriter, Example, Format, RecordWriter, Schema, ShardInfo, ShardSet,
};
use infeed_runtime::warn;
use serde::{Deserialize, Serialize};

use crate::control::{Control, control_setters};
use crate::misuse;
use crate::records::as_strings;
use crate::sink::{Draft, Sink};
use crate::types::stated_types;
use crate::verify::{Checker, Damage};
use infeed_formats::manifest::{ListedShard, MANIFEST, Manifest, VERSION};

/// How [`repair`] works.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct RepairOptions {
    output: Option<PathBuf>,
    overwrite: bool,
    #[serde(skip)]
    control: Control,
}

impl RepairOptions {
    /// Writes to a folder named `repaired` beside the first shard.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder for the new shards.
    pub fn output(self, folder: impl Into<PathBuf>) -> Self {
        Self { output: Some(folder.into()), ..self }
    }

    /// Replaces files there that have the new shards' names.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    control_setters!();
}

/// What [`repair`] kept and left out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RepairReport {
    /// The folder that holds the new shards.
    pub output: String,
    /// Their names.
    pub shards: Vec<String>,
    /// The records in them.
    pub records: u64,
    /// What was left out.
    pub problems: Vec<Damage>,
}

/// Copies the records that pass [`verify`](crate::verify) into new, uncompressed shards of the same
/// names, and lists the rest. The old shards are left as they are.
pub fn repair(
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &RepairOptions,
) -> Result<RepairReport> {
    let mut checker = Checker::open(&as_strings(sources), &options.control)?;
    let paths: Vec<_> =
        checker.shards.iter().map(|set| set.shards()[0].path().to_owned()).collect();
    let Some(first) = paths.first() else {
        let Damage { message, .. } = &checker.report.problems[0];
        return Err(crate::bad_data("nothing can be repaired", message));
    };
    let formats: Vec<_> =
        checker.shards.iter().map(|set| set.shards()[0].source().format()).collect();
    let output = options.output.clone().unwrap_or_else(|| first.with_file_name("repaired"));
    let (sink, names) =
        (Sink::open(&output)?, new_names(checker.shards.iter().map(|set| &set.shards()[0])));
    let mut manifest = Manifest::describing(&paths).or_else(|| naming_classes(&checker.shards));
    // Shards may be repaired one at a time into the same folder.
    let earlier = Manifest::at(&output).filter(|earlier| {
        let is_alike = |it: &Manifest| it.shards.is_empty() && it.classes == earlier.classes;
        manifest.as_ref().is_some_and(is_alike)
            && earlier.shards.iter().all(|it| !names.contains(&it.name))
    });
    check_room(
        &sink,
        &paths,
        names
            .iter()
            .map(|name| &**name)
            .chain(manifest.iter().filter(|_| earlier.is_none()).map(|_| MANIFEST)),
        options,
    )?;

    let meter = options.control.meter(checker.report.records);
    let mut tally = Manifest::default();
    for (index, name) in names.iter().enumerate() {
        let label = manifest.as_ref().and_then(|manifest| manifest.label.as_deref());
        let is_arrayrecord = formats[index] == Format::Arrayrecord;
        let failed = |error| sink.failed(name, &error);
        let start = || Ok((sink.create(name)?, ArrayRecordWriter::default(), Manifest::default()));
        let keep = |(draft, chunks, seen): &mut (Draft, ArrayRecordWriter, Manifest),
                    payload: &[u8]| {
            seen.count(Example::parse(payload).ok().filter(|_| manifest.is_some()), label);
            match is_arrayrecord {
                true => chunks.write(draft, payload).map_err(failed),
                false => RecordWriter::new(draft).write(payload).map_err(failed),
            }
        };
        let (mut draft, mut chunks, mut seen) = checker.check(index, &meter, start, keep)?;
        if is_arrayrecord {
            chunks.finish(&mut draft).map_err(failed)?;
        }
        seen.shards.push(ListedShard {
            name: name.clone(),
            records: seen.records,
            bytes: draft.len(),
        });
        sink.publish(draft)?;
        tally.add(&seen);
    }
    if let Some(manifest) = &mut manifest {
        manifest.clear_counts();
        earlier.iter().chain([&tally]).for_each(|counted| manifest.add(counted));
        sink.put(MANIFEST, &manifest.to_bytes())?;
    }
    let (output, problems) = (output.display().to_string(), checker.report.problems);
    Ok(RepairReport { output, shards: names, records: tally.records, problems })
}

/// A manifest for shards whose own format names their classes, as TFRecords cannot.
fn naming_classes(shards: &[ShardSet]) -> Option<Manifest> {
    let schemas: Vec<_> = shards.iter().filter_map(|set| Schema::declared(set.shards())).collect();
    let classes = Schema::common_classes(schemas.iter()).inspect_err(|cause| {
        warn(&format!("the labels of these shards do not go together: {cause}"))
    });
    let classes = classes.ok().filter(|it| !it.is_empty())?;
    let (label, types) = (schemas[0].label.clone(), stated_types(&schemas[0]));
    Some(Manifest { infeed_manifest: VERSION, label, classes, types, ..Manifest::default() })
}

/// The shards' own names, numbered if some are alike. Samples of any format that cannot be
/// written become TFRecords.
fn new_names<'a>(shards: impl Iterator<Item = &'a ShardInfo>) -> Vec<String> {
    let plain = |shard: &ShardInfo| {
        let name = shard.path().file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        match shard.source().format() {
            Format::Webdataset => format!("{}.tfrec", name.strip_suffix(".tar").unwrap_or(name)),
            Format::Parquet | Format::Folder => {
                format!("{}.tfrec", name.strip_suffix(".parquet").unwrap_or(name))
            }
            _ => name.to_owned(),
        }
    };
    let names: Vec<_> = shards.map(plain).collect();
    if names.iter().collect::<HashSet<_>>().len() == names.len() {
        return names;
    }
    names.iter().enumerate().map(|(index, name)| format!("{index:05}-{name}")).collect()
}

fn check_room<'a>(
    sink: &Sink,
    inputs: &[PathBuf],
    mut names: impl Iterator<Item = &'a str>,
    options: &RepairOptions,
) -> Result<()> {
    let folder = sink.path("");
    let real = folder.canonicalize().ok();
    let is_there = |path: &PathBuf| {
        path.parent() == Some(&folder)
            || path.canonicalize().is_ok_and(|it| it.parent() == real.as_deref())
    };
    let present = sink.list("")?;
    let cause = if inputs.iter().any(is_there) {
        "the damaged shards are in this folder; write to another".into()
    } else if let Some(name) =
        names.find(|name| !options.overwrite && present.iter().any(|it| it == name))
    {
        format!("it already holds {name}; choose another folder, or replace that with --overwrite")
    } else {
        return Ok(());
    };
    Err(misuse(format_args!("{}: {cause}", folder.display())))
}
