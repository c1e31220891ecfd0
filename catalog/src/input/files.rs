//! Image files as samples, and their folders as classes.

use std::collections::{BTreeMap, BTreeSet};

use infeed_formats::names::{ID, IMAGE, LABEL, column_name, is_split, split_image_extension};
use infeed_runtime::{count, quoted, some_of};
use infeed_storage::Result;

use crate::FolderLayout;
use crate::blob::Blob;
use crate::catalog::Catalog;
use crate::error::misuse;

/// The files of one sample.
pub enum Item {
    One(Blob),
    /// Its name is theirs without the endings or folders that tell them apart.
    Stack(String, Vec<Blob>),
}

impl Item {
    pub fn name(&self) -> &str {
        match self {
            Self::One(blob) => &blob.name,
            Self::Stack(name, _) => name,
        }
    }

    pub fn first_file(&self) -> &Blob {
        match self {
            Self::One(blob) => blob,
            Self::Stack(_, blobs) => &blobs[0],
        }
    }

    pub fn describe(&self, catalog: &Catalog) -> String {
        catalog.blobs.describe(self.first_file())
    }

    pub fn add_to(self, catalog: &mut Catalog, row: usize, endings: &[String]) {
        catalog.rows.push(row);
        match self {
            Self::One(blob) => catalog.set_file(IMAGE, row, blob, true),
            Self::Stack(_, blobs) => {
                for (blob, ending) in blobs.into_iter().zip(endings) {
                    let folder =
                        ending.strip_suffix('/').map(|folder| format!("_{}", column_name(folder)));
                    catalog.set_file(
                        &format!("{IMAGE}{}", folder.as_ref().unwrap_or(ending)),
                        row,
                        blob,
                        true,
                    );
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
            let cause = format!("{} has the same name; rename one, or read each input on its own with the same --classes", catalog.blobs.describe(first));
            catalog.report(catalog.blobs.describe(later), cause);
        }
        is_repeat
    });
    if endings.is_empty() {
        return blobs.into_iter().map(Item::One).collect();
    }
    let mut stacks = BTreeMap::<String, Vec<Option<Blob>>>::new();
    let (is_by_folder, mut others) = (endings[0].ends_with('/'), Vec::new());
    for blob in blobs {
        let (stem, extension) = split_image_extension(&blob.name);
        let without = |ending: &String| match is_by_folder {
            true => format!("/{stem}")
                .find(&format!("/{ending}"))
                .map(|at| [&stem[..at], &stem[at + ending.len()..]].concat()),
            false => stem.strip_suffix(ending).map(Into::into),
        };
        let fits = endings.iter().enumerate().filter_map(|(at, end)| Some((without(end)?, at)));
        match fits.min_by_key(|(start, _)| start.len()) {
            Some((start, at)) => {
                let stack = stacks.entry(format!("{start}{extension}"));
                stack.or_insert_with(|| vec![None; endings.len()])[at] = Some(blob);
            }
            None if is_by_folder => others.push(blob.name),
            None => {
                let cause = format_args!("its name ends in none of {}", quoted(endings));
                catalog.report(catalog.blobs.describe(&blob), cause);
            }
        }
    }
    if !others.is_empty() {
        catalog.notes.push(format!(
            "passed over {} in other folders: {}",
            count(others.len(), "image"),
            some_of(others, 2)
        ));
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
    layout: &FolderLayout,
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
    if classes.len() > 1 && classes.iter().all(|class| is_split(class)) {
        return Err(misuse(format_args!(
            "the folders {} are splits, not classes; take each on its own, by adding /{}{} to \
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
    // Beside masks, a lone folder such as `images` is no class.
    let has_classes = classes.len() > usize::from(layout.masks.is_some());
    if has_classes && layout.classes.is_none() && layout.masks.is_none() {
        let folders =
            catalog.folders.iter().filter_map(|it| it.strip_prefix(&items[0].name()[..wrapper]));
        let empty: BTreeSet<_> = folders
            .filter(|it| !it.is_empty() && !it.contains('/') && !classes.contains(it))
            .collect();
        let note = (!empty.is_empty()).then(|| format!(
            "no image is in {}, so that is no class and the classes after it move up; --classes fixes their numbers",
            quoted(empty)
        ));
        catalog.notes.extend(note);
    }
    let is_mask = |item: &&Item| {
        let stem = split_image_extension(&item.name()[wrapper..]).0.to_lowercase();
        stem.starts_with("masks/") || stem.ends_with("_mask")
    };
    let masks = items.iter().filter(is_mask).count();
    if layout.masks.is_none() && masks > 0 && 2 * masks == items.len() {
        catalog.notes.push(
            "half of the files look like masks, but are taken for images; --masks pairs them"
                .into(),
        );
    }
    for (row, item) in items.into_iter().enumerate() {
        let name = &item.name()[wrapper..];
        match name.split_once('/') {
            Some((class, _)) if has_classes => catalog.column_mut(LABEL).push_text(row, class),
            None if has_classes => {
                catalog
                    .report(item.describe(catalog), "it is in no class's folder; move it into one, or take no labels from folders with --pattern '**'");
                continue;
            }
            _ => {}
        }
        catalog.column_mut(ID).push_text(row, name);
        item.add_to(catalog, row, &layout.stack);
    }
    (catalog.label, catalog.name) = (has_classes.then(|| LABEL.into()), Some(ID.into()));
    Ok(())
}
