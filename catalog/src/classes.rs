//! The number of each class, and the lists that give them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;

use infeed_formats::expand_home;
use infeed_formats::manifest::{MANIFEST, Manifest};
use infeed_formats::names::{LABEL, fold_case};
use infeed_storage::{Error, Result};
use serde_json::Value;

use crate::annotations::Drawing;
use crate::catalog::Catalog;
use crate::column::Cell;
use crate::error::{bad_data, misuse};
use crate::table::decode_text;
use crate::{ClassNames, FolderLayout};

/// Replaces the names of classes with their numbers.
pub fn number_classes(catalog: &mut Catalog, layout: &FolderLayout) -> Result<()> {
    let given = match &layout.classes {
        Some(ClassNames::File(path)) => {
            let path = &expand_home(path).into_owned();
            catalog.depends_on(&if path.is_dir() { path.join(MANIFEST) } else { path.clone() });
            Some(read_list(path, |it| it.classes)?)
        }
        Some(ClassNames::List(names)) => {
            Some(distinct(names.clone()).map_err(|it| misuse(format_args!("classes: {it}")))?)
        }
        None => None,
    };
    number_with(catalog, given)?;
    // In a mask, 0 is the background. Labels that count from 1 leave room for it already.
    if let (Some(Drawing::Runs { first_class, .. }), Some(labels)) =
        (&mut catalog.drawing, catalog.columns.get(LABEL))
    {
        let has_zero = labels.cells().any(|(_, cell)| cell == Cell::Int(0));
        *first_class = i64::from(has_zero || !catalog.manifest.classes.is_empty());
        if has_zero && catalog.manifest.classes.is_empty() {
            catalog.notes.push("a label is 0, so runs are drawn as their label plus 1".into());
        }
    }
    Ok(())
}

fn number_with(catalog: &mut Catalog, given: Option<Vec<String>>) -> Result<()> {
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
        None if column.is_text() && catalog.numbers_text_labels() => {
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
    catalog.notes.extend(look_alikes(&classes).into_iter().chain(combinations(&classes)));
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
        let other = seen.insert(fold_case(class.trim_end_matches('.')), class)?;
        Some(format!("{other:?} and {class:?} look alike, but are counted as two classes"))
    })
}

/// Classes such as `dry`, `wet` and `dry wet`, which are made of fewer words than there are of them.
fn combinations(classes: &[String]) -> Option<String> {
    [' ', ',', ';', '|'].into_iter().find_map(|separator| {
        let words: HashSet<_> = classes.iter().flat_map(|it| it.split(separator)).map(str::trim).collect();
        let example = classes.iter().find(|it| it.contains(separator)).filter(|_| words.len() < classes.len())?;
        Some(format!("{example:?} is counted as one class; if it is several labels, give --label-separator {separator:?}"))
    })
}

/// A list from a converted folder or its manifest, from JSON (a list, or an object of positions),
/// or from a file with an item on each line.
pub fn read_list(path: &Path, pick: fn(Manifest) -> Vec<String>) -> Result<Vec<String>> {
    let path = if path.is_dir() { path.join(MANIFEST) } else { path.to_owned() };
    let bytes = fs::read(&path).map_err(|error| Error::unreadable(&path, error))?;
    let (text, _) = decode_text(&bytes, None).map_err(|cause| bad_data(path.display(), cause))?;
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
    distinct(list).map_err(|cause| fail(&cause))
}

fn distinct(list: Vec<String>) -> Result<Vec<String>, String> {
    let mut seen = HashSet::new();
    match list.iter().find(|&item| !seen.insert(item)) {
        Some(item) => Err(format!("{item:?} is listed twice; keep one")),
        None => Ok(list),
    }
}
