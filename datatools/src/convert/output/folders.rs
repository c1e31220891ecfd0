//! Samples as image files, with a table for whatever their paths do not say.

use std::collections::HashMap;
use std::io::Write;

use infeed_catalog::Catalog;
use infeed_catalog::Cell;
use infeed_catalog::{Sample, Values};
use infeed_engine::Result;
use infeed_formats::names::{ID, IMAGE, PATH};
use infeed_formats::names::{is_clutter, parts, split_image_extension};
use serde_json::{Map, Value};

use super::shard::Receipt;
use crate::convert::images::extension_for;
use crate::convert::plan::Plan;
use crate::sink::Sink;

pub const TABLE: &str = "labels.jsonl";
/// File systems allow 255 bytes, and endings are added to this.
const LONGEST_PART: usize = 230;

/// A path for each row that stays inside the output and that no other row has. An extension is
/// added later to those that lack one.
pub fn file_names(catalog: &Catalog) -> Vec<String> {
    let column = |name: &Option<String>| catalog.columns.get(name.as_ref()?);
    let (names, labels) = (column(&catalog.name), column(&catalog.label));
    let keeps_place = catalog.name.as_deref() == Some(PATH);
    let images: Vec<_> = catalog.images.iter().map(String::as_str).collect();
    let endings: Vec<_> = images.iter().map(|name| ending(name, &images)).collect();
    let mut taken = Taken::new();
    let name_of = |&row: &usize| {
        let name = names.and_then(|names| names.text(row)).unwrap_or_default();
        let (stem, extension) = split_image_extension(&name);
        let extension = if catalog.manifest.reencoded { "" } else { extension };
        let mut path: Vec<_> = parts(stem).map(safe).collect();
        if path.is_empty() {
            path.push(format!("{row:09}"));
        }
        let labels: Vec<_> = labels.iter().flat_map(|labels| labels.row(row)).collect();
        let is_per_image = catalog.label.as_ref().is_some_and(|name| !name.contains("object"));
        if let ([label], true) = (&labels[..], is_per_image && !keeps_place) {
            let class =
                class_name(catalog, *label).map(|class| safe(&class.replace(['/', '\\'], "_")));
            if let Some(class) = class.filter(|class| path.len() == 1 || path[0] != *class) {
                path.insert(0, class);
            }
        }
        let wanted = path.join("/");
        let stem = (1..)
            .map(|copy| if copy == 1 { wanted.clone() } else { format!("{wanted}~{row}-{copy}") })
            .find(|stem| {
                endings.iter().all(|ending| is_free(&taken, &format!("{stem}{ending}"), extension))
            })
            .expect("some name is free");
        for ending in &endings {
            taken.entry(format!("{stem}{ending}")).or_default().push(extension.into());
        }
        format!("{stem}{extension}")
    };
    catalog.rows.iter().map(name_of).collect()
}

/// The extensions in use with each stem. An empty one may turn out to be any.
type Taken = HashMap<String, Vec<String>>;

fn is_free(taken: &Taken, stem: &str, extension: &str) -> bool {
    let clashes = |other: &String| extension.is_empty() || other.is_empty() || other == extension;
    !taken.get(stem).is_some_and(|others| others.iter().any(clashes))
}

/// What tells a feature's file from the sample's others: `_w1` for `image_w1`, `_mask` for `mask`.
fn ending(feature: &str, images: &[&str]) -> String {
    let ending = match feature.strip_prefix(IMAGE) {
        _ if images == [feature] => String::new(),
        Some(rest) if images.contains(&feature) && !rest.contains('/') => rest.to_owned(),
        _ => format!("_{feature}"),
    };
    ending.replace(|c: char| c.is_control() || "/\\".contains(c), "_")
}

fn class_name(catalog: &Catalog, label: Cell) -> Option<String> {
    let named = match label {
        Cell::Float(_) => return None,
        Cell::Int(number) => {
            usize::try_from(number).ok().and_then(|n| catalog.manifest.classes.get(n))
        }
        Cell::Text(_) => None,
    };
    Some(named.cloned().unwrap_or_else(|| label.text().into()))
}

/// One part of a path that a file system takes, and that is neither hidden nor `..`.
fn safe(part: &str) -> String {
    let mut part = part.replace(char::is_control, "_");
    while part.len() > LONGEST_PART {
        part.pop();
    }
    if part.is_empty() || is_clutter(&part) { format!("_{part}") } else { part }
}

/// Writes a sample's files, and returns its line of the table.
pub fn save(plan: &Plan, position: usize, sample: Sample, sink: &Sink) -> Result<Vec<u8>> {
    let (stem, extension) = split_image_extension(&plan.file_names[position]);
    let images: Vec<_> = plan.catalog.images.iter().map(|name| plan.renamed(name)).collect();
    let mut row = Map::from_iter([("file".to_owned(), Value::Null)]);
    for (name, values) in &sample.features {
        let is_image = images.contains(&&**name);
        match (values, if is_image { None } else { values.to_json() }) {
            (_, Some(json)) if name != PATH => {
                row.insert(if name == "file" { "input_file".into() } else { name.clone() }, json);
            }
            (Values::Bytes(files), None) => {
                let ending = ending(name, &images);
                for (number, bytes) in files.iter().enumerate() {
                    let number = if files.len() > 1 { format!("_{number}") } else { String::new() };
                    let extension = match extension {
                        own if is_image && !own.is_empty() => own.to_owned(),
                        _ => format!(".{}", extension_for(bytes)),
                    };
                    sink.put(&format!("{stem}{ending}{number}{extension}"), bytes)?;
                    if is_image && row["file"].is_null() {
                        row["file"] = format!("{stem}{extension}").into();
                    }
                }
            }
            _ => {}
        }
    }
    Ok(format!("{}\n", Value::from(row)).into())
}

/// Joins the shards' rows into one table, unless the files' paths say it all.
pub fn finish(plan: &Plan, receipts: &[Receipt], sink: &Sink) -> Result<()> {
    let Catalog { images, label, name, .. } = &plan.catalog;
    let is_in_path = |feature: &str| {
        let is_class = name.as_deref() != Some(PATH) && label.as_deref() == Some(feature);
        let is_folder = |receipt: &Receipt| {
            receipt.features.get(feature).is_none_or(|it| it.kind == "int" && it.length == [1, 1])
        };
        feature == ID
            || images.iter().any(|it| it == feature)
            || is_class && receipts.iter().all(is_folder)
    };
    if !receipts.iter().flat_map(|receipt| receipt.features.keys()).all(|name| is_in_path(name)) {
        let mut table = sink.create(TABLE)?;
        for Receipt { shard, .. } in receipts {
            let rows = sink.read(&shard.name).ok_or(std::io::ErrorKind::NotFound.into());
            rows.and_then(|rows| table.write_all(&rows))
                .map_err(|error| sink.failed(TABLE, &error))?;
        }
        sink.publish(table)?;
    }
    super::resume::forget(sink)
}
