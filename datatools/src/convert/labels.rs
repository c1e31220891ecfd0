//! Which column is the label, and the number of each class.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;

use infeed_engine::Result;
use serde_json::Value;

use super::ConvertOptions;
use super::catalog::{Catalog, LABEL, find_name};
use super::column::{Cell, Column};
use super::names::fold;
use super::table::decode_text;
use crate::manifest::{MANIFEST, Manifest};
use crate::records::LABEL_NAMES;
use crate::{bad_data, misuse, unreadable};

/// A column with more different texts than this, and none twice, holds no classes.
const MOST_UNREPEATED: usize = 1000;

/// Makes a column `label`, and returns its name. With `or_only`, a lone column will do.
pub fn choose_label(
    catalog: &mut Catalog,
    options: &ConvertOptions,
    or_only: bool,
) -> Result<Option<String>> {
    let columns = &catalog.columns;
    let has_other_use = |name: &String| {
        let uses = [&options.caption, &options.group].into_iter().flatten();
        uses.into_iter().any(|other| find_name([name], other, "").is_ok())
    };
    let only = columns.first().filter(|(name, column)| {
        or_only && columns.len() == 1 && !has_other_use(name) && could_be_classes(column)
    });
    let usual = LABEL_NAMES.iter().find(|&&name| columns.contains_key(name));
    let source = match &options.label_column {
        Some(wanted) => Some(find_name(columns.keys(), wanted, "--label-column")?),
        None => usual.map(|&name| name.to_owned()).or(only.map(|(name, _)| name.clone())),
    };
    // A test set's table may have the column with nothing in it.
    let Some(source) = source.filter(|source| !columns[source].is_empty()) else {
        if !columns.is_empty() && options.caption.is_none() {
            catalog.notes.push("no column became \"label\"; --label-column names one".into());
        }
        return Ok(None);
    };
    let column = &columns[&source];
    let is_kept_as_text =
        options.text_columns.iter().any(|it| find_name([&source], it, "").is_ok());
    let labels = column.try_map(|cell| cell.whole_number().filter(|_| !is_kept_as_text));
    let labels = labels.unwrap_or_else(|| column.clone());
    if source == LABEL {
        catalog.columns[LABEL] = labels;
    } else {
        catalog.add_own_column(LABEL, labels);
    }
    catalog.label = Some(LABEL.into());
    catalog.reject(|catalog, row| {
        catalog.columns[LABEL].values(row).is_none().then(|| format!("its row has no {source:?}"))
    });
    Ok(Some(source))
}

fn could_be_classes(column: &Column) -> bool {
    let mut seen = HashSet::new();
    let first = column.cells().take(MOST_UNREPEATED + 1);
    let has_repeat = first.into_iter().any(|(_, cell)| !seen.insert(cell.text()));
    !column.is_text() || has_repeat || seen.len() <= MOST_UNREPEATED
}

/// Replaces the names of classes with their numbers.
pub fn number_classes(catalog: &mut Catalog, options: &ConvertOptions) -> Result<()> {
    let given =
        options.classes.as_deref().map(|path| read_list(path, |it| it.classes)).transpose()?;
    let label = catalog.label.clone().filter(|label| catalog.columns.contains_key(label));
    let Some(label) = label else {
        // A test set with no labels can still say what predictions will mean.
        catalog.manifest.classes = given.unwrap_or(std::mem::take(&mut catalog.manifest.classes));
        return Ok(());
    };
    let own = std::mem::take(&mut catalog.manifest.classes);
    let column = &catalog.columns[&label];
    let name_of = |cell: Cell| match cell {
        Cell::Int(number) if !own.is_empty() => own.get(usize::try_from(number).ok()?).cloned(),
        cell => Some(cell.text().into_owned()),
    };
    let is_named = column.is_text() || !own.is_empty();
    let classes = match given {
        Some(given) if is_named || given.iter().all(|name| name.parse::<i64>().is_ok()) => given,
        None if column.is_text() && catalog.records.is_none() => {
            let names = catalog.rows.iter().flat_map(|&row| column.row(row)).map(Cell::text);
            sorted(names.collect::<BTreeSet<_>>().into_iter().map(Into::into).collect())
        }
        given => {
            catalog.manifest.classes = given.unwrap_or(own);
            return Ok(());
        }
    };
    let numbers: HashMap<_, _> = classes.iter().zip(0..).collect();
    // Labels outside the input's own classes, such as -1 in a test set, stay as they are.
    let number = |cell: Cell| match (name_of(cell), cell) {
        (Some(name), _) => numbers.get(&name).copied(),
        (None, Cell::Int(number)) => Some(number),
        (None, _) => None,
    };
    let numbered = column.try_map(|cell| Some(Cell::Int(number(cell).unwrap_or(-1))));
    catalog.reject(|catalog, row| {
        let unknown = catalog.columns[&label].row(row).find(|&cell| number(cell).is_none())?;
        Some(format!("its class, {:?}, is not among those given", name_of(unknown)?))
    });
    catalog.columns[&label] = numbered.expect("every cell has a number");
    catalog.notes.extend(look_alikes(&classes));
    catalog.manifest.classes = classes;
    Ok(())
}

/// Bytewise, as torchvision numbers folders, but by value if all are numbers: 2 comes before 10.
fn sorted(mut names: Vec<String>) -> Vec<String> {
    if names.iter().all(|name| name.parse::<i64>().is_ok()) {
        names.sort_by_key(|name| name.parse::<i64>().ok());
    }
    names
}

fn look_alikes(classes: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    classes.iter().find_map(|class| {
        let other = seen.insert(fold(class.trim_end_matches('.')), class)?;
        Some(format!("{other:?} and {class:?} look alike, but are counted as two classes"))
    })
}

/// A list from a converted folder or its manifest, from JSON (a list, or an object of positions),
/// or from a file with an item on each line.
pub fn read_list(path: &Path, pick: fn(Manifest) -> Vec<String>) -> Result<Vec<String>> {
    let path = if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() };
    let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
    let text = decode_text(bytes).map_err(|cause| bad_data(path.display(), cause))?;
    let list = match (Manifest::parse(text.as_bytes()), serde_json::from_str(&text)) {
        (Some(manifest), _) => Some(pick(manifest)),
        (_, Ok(list @ Value::Array(_))) => serde_json::from_value(list).ok(),
        (_, Ok(Value::Object(positions))) => {
            let mut items: Vec<_> =
                positions.into_iter().map(|(item, at)| (at.as_u64(), item)).collect();
            items.sort();
            items
                .into_iter()
                .zip(0..)
                .map(|((at, item), n)| (at == Some(n)).then_some(item))
                .collect()
        }
        _ => {
            // A line of one space is a token.
            let item = |line: &str| if line == " " { line } else { line.trim() }.to_owned();
            Some(text.lines().map(item).filter(|item| !item.is_empty()).collect())
        }
    };
    let fail = |cause: &str| misuse(format_args!("{}: {cause}", path.display()));
    let list: Vec<String> = list.filter(|list| !list.is_empty()).ok_or_else(|| {
        fail("it holds no list; give one name on each line, or JSON that numbers names from 0")
    })?;
    let mut seen = HashSet::new();
    match list.iter().find(|&item| !seen.insert(item)) {
        Some(item) => Err(fail(&format!("{item:?} is listed twice; keep one"))),
        None => Ok(list),
    }
}
