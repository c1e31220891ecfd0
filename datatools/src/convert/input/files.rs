//! Image files as samples, and their folders as classes.

use std::collections::{BTreeMap, BTreeSet};

use infeed_engine::Result;

use crate::convert::ConvertOptions;
use crate::convert::blob::Blob;
use crate::convert::catalog::{Catalog, ID, IMAGE, LABEL};
use crate::convert::names::split_image_extension;
use crate::misuse;
use crate::text::quoted;

pub const SPLITS: [&str; 8] =
    ["train", "training", "val", "valid", "validation", "dev", "test", "testing"];

/// The files of one sample.
pub enum Item {
    One(Blob),
    /// Its name is theirs without the endings that tell them apart.
    Stack(String, Vec<Blob>),
}

impl Item {
    pub fn name(&self) -> &str {
        match self {
            Self::One(blob) => &blob.name,
            Self::Stack(name, _) => name,
        }
    }

    pub fn describe(&self, catalog: &Catalog) -> String {
        match self {
            Self::One(blob) => catalog.storage.describe(blob),
            Self::Stack(_, blobs) => catalog.storage.describe(&blobs[0]),
        }
    }

    pub fn add_to(self, catalog: &mut Catalog, row: usize, endings: &[String]) {
        catalog.rows.push(row);
        match self {
            Self::One(blob) => catalog.set_file(IMAGE, row, blob, true),
            Self::Stack(_, blobs) => {
                for (blob, ending) in blobs.into_iter().zip(endings) {
                    catalog.set_file(&format!("{IMAGE}{ending}"), row, blob, true);
                }
            }
        }
    }
}

/// Makes samples of files, sorted by name.
pub fn group(mut blobs: Vec<Blob>, endings: &[String], catalog: &mut Catalog) -> Vec<Item> {
    blobs.sort_by(|a, b| a.name.cmp(&b.name));
    blobs.dedup_by(|later, first| {
        let is_repeat = later.name == first.name;
        if is_repeat {
            let cause =
                format!("{} has the same name; rename one", catalog.storage.describe(first));
            catalog.report(catalog.storage.describe(later), cause);
        }
        is_repeat
    });
    if endings.is_empty() {
        return blobs.into_iter().map(Item::One).collect();
    }
    let mut stacks = BTreeMap::<String, Vec<Option<Blob>>>::new();
    for blob in blobs {
        let (stem, extension) = split_image_extension(&blob.name);
        let fits =
            endings.iter().enumerate().filter_map(|(at, end)| Some((stem.strip_suffix(end)?, at)));
        match fits.min_by_key(|(start, _)| start.len()) {
            Some((start, at)) => {
                let stack = stacks.entry(format!("{start}{extension}"));
                stack.or_insert_with(|| vec![None; endings.len()])[at] = Some(blob);
            }
            None => {
                let cause = format_args!("its name ends in none of {}", quoted(endings));
                catalog.report(catalog.storage.describe(&blob), cause);
            }
        }
    }
    let complete = stacks.into_iter().filter_map(|(name, stack)| {
        let lacking: Vec<_> =
            endings.iter().zip(&stack).filter(|it| it.1.is_none()).map(|it| it.0).collect();
        let item = Item::Stack(name, stack.into_iter().flatten().collect());
        if !lacking.is_empty() {
            catalog.report(
                item.describe(catalog),
                format_args!("its stack lacks {}", quoted(&lacking)),
            );
        }
        lacking.is_empty().then_some(item)
    });
    complete.collect()
}

/// Takes each file's topmost folder as its class, past any that wraps them all.
pub fn read_class_folders(
    items: Vec<Item>,
    options: &ConvertOptions,
    catalog: &mut Catalog,
) -> Result<()> {
    let mut wrapper = 0;
    let classes = loop {
        let folders = || items.iter().map(|item| item.name()[wrapper..].split_once('/'));
        let classes: BTreeSet<_> = folders().flatten().map(|(class, _)| class).collect();
        let is_wrapper = classes.len() == 1
            && folders().all(|folder| folder.is_some())
            && folders().flatten().any(|(_, rest)| rest.contains('/'));
        match classes.first() {
            Some(only) if is_wrapper => wrapper += only.len() + 1,
            _ => break classes,
        }
    };
    if classes.len() > 1 && classes.iter().all(|class| SPLITS.contains(&&*class.to_lowercase())) {
        return Err(misuse(format_args!(
            "the folders {} are splits, not classes; convert each on its own, by adding /{}{} to \
             the input",
            quoted(&classes),
            &items[0].name()[..wrapper],
            classes
                .iter()
                .find(|class| class.starts_with("train"))
                .or(classes.first())
                .unwrap_or(&""),
        )));
    }
    let has_classes = !classes.is_empty();
    for (row, item) in items.into_iter().enumerate() {
        let name = &item.name()[wrapper..];
        match name.split_once('/') {
            Some((class, _)) => catalog.column_mut(LABEL).push_text(row, class),
            None if has_classes => {
                catalog
                    .report(item.describe(catalog), "it is in no class's folder; move it into one");
                continue;
            }
            None => {}
        }
        catalog.column_mut(ID).push_text(row, name);
        item.add_to(catalog, row, &options.stack);
    }
    (catalog.label, catalog.name) = (has_classes.then(|| LABEL.into()), Some(ID.into()));
    Ok(())
}
