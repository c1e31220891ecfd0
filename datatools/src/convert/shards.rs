//! Shards of records as the input. Only the features that planning needs are held in memory.

use std::collections::BTreeMap;
use std::path::Path;

use infeed_catalog::table::add_record;
use infeed_catalog::{Catalog, Reading, Shards, find_name, labels};
use infeed_engine::{Error, Result};
use infeed_formats::names::{ID, LABEL, LABEL_NAMES, PATH};
use infeed_formats::{Encoding, Example, FeatureType, Format, OpenOptions, Schema, ShardSet};
use infeed_storage::Cache;

use super::{ConvertOptions, DatasetFormat};
use crate::ordered::for_each_in_order;
use crate::records::{split_damage, tolerant, with_payload};
use crate::survey::{Holds, some_records, survey};
use crate::types::stated_types;
use crate::{bad_data, misuse};

const FILE_NAMES: [&str; 6] = [PATH, ID, "image/filename", "file_name", "filename", "image_name"];

/// What was found beside the catalog's own matters.
#[derive(Default)]
pub struct Found {
    pub features: Vec<String>,
    /// The images that are stored as raw pixels, and become PNGs as they are loaded.
    pub raw_images: Vec<String>,
    /// The feature that every sample must have, which a table may leave null.
    pub required: Option<String>,
    /// For each feature of strings, a record that has one.
    pub first_rows: BTreeMap<String, usize>,
}

pub fn read(
    shards: &Shards,
    scratch: &Path,
    reading: &Reading,
    options: &ConvertOptions,
    catalog: &mut Catalog,
) -> Result<Found> {
    let set = open(shards, scratch, reading.threads)?;
    let mut first = 0;
    for (part, paths) in shards {
        let own = &set.shards()[first..first + paths.len()];
        let (start, kept) =
            (own.first().map_or(0, |it| it.first_record()), part.records(own).map_err(misuse)?);
        catalog.rows.extend(kept.map(|record| (start + record) as usize));
        first += paths.len();
    }
    // A mask or a box that only a few records have must change with its image too.
    let ids = if options.changes_images() {
        catalog.rows.iter().map(|&row| row as u64).collect()
    } else {
        some_records(&set)
    };
    let (features, schema) = (survey(&set, &ids, &options.control)?, schema_of(&set, options)?);
    let named = |wanted: &Option<String>, option| {
        let found = wanted.as_ref().map(|wanted| find_name(features.keys(), wanted, option));
        found.transpose().map_err(Error::storage)
    };
    let first_of = |names: &[&str]| {
        names
            .iter()
            .find(|&&it| features.get(it).is_some_and(|it| it.holds() == Holds::Other))
            .map(|&it| it.into())
    };
    let label = (named(&options.layout.label_column, "--label-column")?)
        .or_else(|| catalog.manifest.label.clone().or(schema.label.clone()))
        .or_else(|| first_of(&LABEL_NAMES));
    catalog.name =
        named(&options.layout.id_column, "--id-column")?.or_else(|| first_of(&FILE_NAMES));
    catalog.manifest.types.extend(stated_types(&schema));
    let holding =
        |wanted| features.iter().filter(move |it| it.1.holds() == wanted).map(|it| it.0.clone());
    let first_rows =
        features.iter().filter_map(|(name, it)| Some((name.clone(), it.first? as usize))).collect();
    let mut found =
        Found { features: features.keys().cloned().collect(), first_rows, ..Found::default() };
    if options.changes_images() || !options.output_format.holds_examples() {
        found.raw_images = holding(Holds::RawImages).collect();
    }
    catalog.images = holding(Holds::EncodedImages).chain(found.raw_images.clone()).collect();
    catalog.records = Some(set);

    // Rows of tables get a label as files do, while records keep what they have.
    let is_table = catalog.numbers_text_labels();
    let is_sorted_out = options.output_format == DatasetFormat::Folders || options.folds.is_some();
    let needed = [
        label.clone().filter(|_| is_sorted_out || is_table || options.layout.classes.is_some()),
        schema.label.clone().filter(|own| is_table && own == LABEL),
        catalog.name.clone().filter(|_| is_sorted_out),
        named(&options.caption, "--caption")?,
        named(&options.group, "--group").unwrap_or_default(),
    ];
    load(&needed.into_iter().flatten().collect::<Vec<_>>(), options, catalog)?;
    if is_table && !(catalog.images.is_empty() && schema.types.is_empty()) {
        let source = labels::choose_label(catalog, reading, false).map_err(Error::storage)?;
        let classes = source.and_then(|source| schema.classes.get(&source));
        catalog.manifest.classes =
            classes.cloned().unwrap_or(std::mem::take(&mut catalog.manifest.classes));
        found.required = schema.types.keys().min_by_key(|name| *name != "image").cloned();
    } else {
        if catalog.manifest.classes.is_empty() && is_table {
            catalog.manifest.classes =
                label.as_ref().and_then(|it| schema.classes.get(it)).cloned().unwrap_or_default();
        }
        catalog.label = label;
    }
    Ok(found)
}

/// What the shards declare, unless converting them would give wrong labels or pixels.
fn schema_of(set: &ShardSet, options: &ConvertOptions) -> Result<Schema> {
    let Some(mut schema) = Schema::declared(set.shards()) else { return Ok(Schema::default()) };
    let classes =
        Schema::common_classes([&schema].into_iter().chain(Schema::held_by(set.shards())));
    let classes = classes.map_err(|cause| bad_data(set.shards()[0].path().display(), cause))?;
    schema
        .classes
        .extend(schema.label.clone().filter(|_| !classes.is_empty()).map(|label| (label, classes)));
    let would_change = |name: &str| {
        options.changes_images() && options.layout.types.get(name) != Some(&FeatureType::Other)
    };
    match schema.encodings.iter().find(|it| *it.1 == Encoding::FloatImage && would_change(it.0)) {
        None => Ok(schema),
        Some((name, _)) => Err(misuse(format_args!(
            "feature {name:?} holds float32 pixels as the bytes of a PNG, which cannot be changed; \
             keep it as it is with --type {name}=other"
        ))),
    }
}

/// A Parquet file's rows are set aside in the output folder, which has room for them.
fn open(shards: &Shards, scratch: &Path, threads: usize) -> Result<ShardSet> {
    let paths: Vec<_> = shards.iter().flat_map(|(_, paths)| paths.clone()).collect();
    let mut opening = OpenOptions { is_quiet: true, ..tolerant(threads) };
    if paths.first().is_some_and(|first| infeed_formats::format_of(first) == Ok(Format::Parquet)) {
        opening.cache = Cache::at(scratch).with_limit(u64::MAX);
    }
    ShardSet::open(&paths, &opening).map_err(Error::storage)
}

/// Damaged records get no values here, and are reported when they are written.
fn load(features: &[String], options: &ConvertOptions, catalog: &mut Catalog) -> Result<()> {
    let Catalog { records: Some(set), columns, .. } = catalog else { return Ok(()) };
    let names: Vec<_> = features.iter().map(String::as_str).collect();
    let read = |(): &mut (), row: usize| {
        options.control.check_stop()?;
        let subset =
            with_payload(set, row as u64, |it| Example::recognise(it).map(|it| it.subset(&names)));
        Ok((row, split_damage(subset)?.ok().flatten().unwrap_or_default()))
    };
    columns.extend(features.iter().map(|name| (name.clone(), Default::default())));
    let rows = if features.is_empty() { 0 } else { set.len() as usize };
    for_each_in_order(rows, options.control.threads()?, read, |(row, subset)| {
        Example::parse(&subset).into_iter().for_each(|example| add_record(columns, row, &example));
        Ok(())
    })
}
