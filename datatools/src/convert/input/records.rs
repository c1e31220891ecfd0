//! TFRecords or ArrayRecords as the input. Only the features that planning needs are held in memory.

use std::path::PathBuf;

use infeed_engine::{Error, Result};
use infeed_formats::ShardSet;

use crate::convert::ConvertOptions;
use crate::convert::catalog::{Catalog, ID, PATH, find_name};
use crate::convert::column::{Cell, Column};
use crate::convert::options::DatasetFormat;
use crate::convert::sample::{Sample, Values};
use crate::manifest::Manifest;
use crate::ordered::for_each_in_order;
use crate::records::{
    Holds, LABEL_NAMES, example_in, split_damage, survey, tolerant, with_payload,
};

const FILE_NAMES: [&str; 6] = [PATH, ID, "image/filename", "file_name", "filename", "image_name"];

pub fn read(
    shards: &[PathBuf],
    known: Option<&Manifest>,
    options: &ConvertOptions,
    catalog: &mut Catalog,
) -> Result<()> {
    let threads = options.control.threads()?;
    let set = ShardSet::open(shards, &tolerant(threads)).map_err(Error::storage)?;
    let features = survey(&set)?;
    let named = |wanted: &Option<String>, option| {
        wanted.as_ref().map(|wanted| find_name(features.keys(), wanted, option)).transpose()
    };
    let first_of =
        |names: &[&str]| names.iter().find(|&&it| features.contains_key(it)).map(|&it| it.into());
    catalog.label = (named(&options.label_column, "--label-column")?)
        .or_else(|| known?.label.clone())
        .or_else(|| first_of(&LABEL_NAMES));
    catalog.name = named(&options.id_column, "--id-column")?.or_else(|| first_of(&FILE_NAMES));
    let holding = |wanted| features.iter().filter(move |it| *it.1 == wanted).map(|it| it.0.clone());
    if options.changes_images() || !options.output_format.holds_examples() {
        catalog.raw_images = holding(Holds::RawImages).collect();
    }
    catalog.images = holding(Holds::EncodedImages).chain(catalog.raw_images.clone()).collect();
    catalog.rows = (0..set.len() as usize).collect();

    let is_sorted_out = options.output_format == DatasetFormat::Folders || options.folds.is_some();
    let needed = [
        catalog.label.clone().filter(|_| is_sorted_out || options.classes.is_some()),
        catalog.name.clone().filter(|_| is_sorted_out),
        named(&options.caption, "--caption")?,
        named(&options.group, "--group").unwrap_or_default(),
    ];
    let mut columns = Vec::new();
    for name in needed.into_iter().flatten() {
        if !columns.iter().any(|(known, _)| *known == name) {
            columns.push((name, Column::default()));
        }
    }
    if !columns.is_empty() {
        load(&set, &mut columns, options)?;
    }
    catalog.columns.extend(columns);
    catalog.records = Some(set);
    Ok(())
}

/// Damaged records get no values here, and are reported when they are written.
fn load(set: &ShardSet, columns: &mut [(String, Column)], options: &ConvertOptions) -> Result<()> {
    let read = |(): &mut (), row: usize| {
        options.control.check_stop()?;
        let sample = with_payload(set, row as u64, |it| example_in(it).map(|it| Sample::of(&it)));
        Ok((row, split_damage(sample)?.ok().flatten().unwrap_or_default()))
    };
    for_each_in_order(set.len() as usize, options.control.threads()?, read, |(row, sample)| {
        for (name, column) in columns.iter_mut() {
            match sample.features.get(name) {
                Some(Values::Bytes(all)) => {
                    all.iter().for_each(|it| column.push(row, Cell::Text(it)))
                }
                Some(Values::Floats(all)) => {
                    all.iter().for_each(|&it| column.push(row, Cell::Float(it.into())))
                }
                Some(Values::Ints(all)) => {
                    all.iter().for_each(|&it| column.push(row, Cell::Int(it)))
                }
                None => {}
            }
        }
        Ok(())
    })
}
