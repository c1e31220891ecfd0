//! COCO annotations as a table with a row for each image.
//!
//! Each entry is read by itself, so that an odd one costs no other.

use std::collections::{BTreeMap, HashMap};

use infeed_runtime::count;
use infeed_storage::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::objects::{self, Object};
use crate::FolderLayout;
use crate::catalog::Catalog;
use crate::column::{Cell, Column};
use crate::error::bad_data;
use crate::table::Table;

pub const FILE_NAME: &str = "file_name";

#[derive(Deserialize)]
struct Coco<'a> {
    #[serde(borrow)]
    images: Vec<&'a RawValue>,
    #[serde(default, borrow)]
    annotations: Vec<&'a RawValue>,
    #[serde(default)]
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    width: Option<Number>,
    height: Option<Number>,
}

#[derive(Deserialize)]
struct Annotation<'a> {
    image_id: Value,
    category_id: Option<Id>,
    bbox: Option<Vec<Number>>,
    #[serde(default)]
    iscrowd: Value,
    caption: Option<String>,
    #[serde(borrow)]
    segmentation: Option<&'a RawValue>,
    keypoints: Option<Vec<Number>>,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: String,
}

/// A number, which tools that convert from XML leave in quotes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
struct Number(f64);

impl TryFrom<Value> for Number {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        number.filter(|it| it.abs() < 1e15).map(Self).ok_or_else(|| format!("{value} is no number"))
    }
}

/// A category's id, which NumPy may have written as `2.0`.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "Value")]
struct Id(i64);

impl TryFrom<Value> for Id {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        key(&value).parse().map(Self).map_err(|_| format!("{value} is no whole number"))
    }
}

/// Whether the text is one object with `images`, rather than a row with a column of that name.
pub fn fits(text: &str) -> bool {
    let keys = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(text).unwrap_or_default();
    keys.contains_key("images")
        && ["annotations", "categories", "info"].iter().any(|it| keys.contains_key(*it))
}

/// Ids are numbers, or now and then text.
fn key(id: &Value) -> String {
    match id {
        Value::String(text) => text.clone(),
        _ => id.to_string().trim_end_matches(".0").to_owned(),
    }
}

fn parse<'a, T: Deserialize<'a>>(entry: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(entry.get())
        .map_err(|it| it.to_string().split(" at line").take(1).collect())
}

impl Image {
    fn size(&self) -> Option<[f64; 2]> {
        Some([self.width?.0, self.height?.0]).filter(|size| size.iter().all(|&side| side >= 1.0))
    }
}

pub fn read(name: &str, text: &str, layout: &FolderLayout, catalog: &mut Catalog) -> Result<Table> {
    let mut coco: Coco = serde_json::from_str(text)
        .map_err(|error| bad_data(name, format_args!("not COCO annotations: {error}")))?;
    coco.categories.sort_by_key(|category| category.id);
    if let Some(pair) =
        coco.categories.windows(2).find(|it| it[0].id == it[1].id && it[0].name != it[1].name)
    {
        let cause = format_args!(
            "{:?} and {:?} have the same category id; give each its own",
            pair[0].name, pair[1].name
        );
        return Err(bad_data(name, cause));
    }
    let mut table = Table { name: name.into(), noun: "image", ..Table::default() };
    let images = read_images(&coco.images, &mut table, catalog);
    let rows: HashMap<_, _> =
        images.iter().enumerate().map(|(row, it)| (key(&it.id), row)).collect();

    let mut objects: Vec<Vec<_>> = images.iter().map(|_| Vec::new()).collect();
    let (mut captions, mut unread) = (Vec::new(), 0);
    for (number, entry) in coco.annotations.iter().enumerate() {
        let added = parse(entry).and_then(|mut annotation: Annotation| {
            let row = *rows
                .get(&key(&annotation.image_id))
                .ok_or_else(|| format!("there is no image with the id {}", annotation.image_id))?;
            unread += usize::from(annotation.caption.is_none() && annotation.bbox.is_none());
            captions.extend(annotation.caption.take().map(|caption| (row, caption)));
            objects[row].extend(object(annotation, &images[row], &coco.categories)?);
            Ok(())
        });
        added.unwrap_or_else(|cause| {
            catalog.report(format_args!("{name}, annotation {number}"), cause)
        });
    }
    if unread > 0 {
        catalog.notes.push(format!(
            "{name}: passed over {} with neither a box nor a caption",
            count(unread, "annotation")
        ));
    }
    captions.sort_by_key(|(row, _)| *row);
    for (row, caption) in captions {
        table
            .columns
            .entry("caption".into())
            .or_insert_with(Column::list)
            .push_text(row, caption.trim());
    }
    objects::add(name, &objects, &mut table.columns, layout, catalog)?;
    catalog.manifest.classes =
        coco.categories.into_iter().map(|it| it.name.trim().into()).collect();
    Ok(table)
}

/// Gives each sound entry a row.
fn read_images(entries: &[&RawValue], table: &mut Table, catalog: &mut Catalog) -> Vec<Image> {
    let parsed: Vec<Result<Image, _>> = entries.iter().map(|entry| parse(entry)).collect();
    let mut uses = HashMap::<_, usize>::new();
    parsed.iter().flatten().for_each(|image| *uses.entry(key(&image.id)).or_default() += 1);
    let mut images = Vec::new();
    for (number, image) in (1..).zip(parsed) {
        let image = image.and_then(|image| match uses[&key(&image.id)] {
            1 => Ok(image),
            _ => Err(format!(
                "another image has the id {} too, so their annotations cannot be told apart",
                image.id
            )),
        });
        let Ok(image) = image
            .map_err(|cause| catalog.report(format_args!("{}, image {number}", table.name), cause))
        else {
            continue;
        };
        let mut add = |feature: &str, cell| {
            table.columns.entry(feature.into()).or_default().push(images.len(), cell)
        };
        let id = key(&image.id);
        add(FILE_NAME, Cell::Text(image.file_name.as_bytes()));
        add("image/source_id", Cell::Text(id.as_bytes()));
        if let Some([width, height]) = image.size() {
            add("image/width", Cell::Int(width as i64));
            add("image/height", Cell::Int(height as i64));
        }
        table.lines.push(number);
        images.push(image);
    }
    images
}

fn object(
    annotation: Annotation,
    image: &Image,
    categories: &[Category],
) -> Result<Option<Object>, String> {
    let Some(bbox) = annotation.bbox else { return Ok(None) };
    let [x, y, width, height] = bbox[..] else {
        return Err(format!("its bbox has {}, not 4", count(bbox.len(), "number")));
    };
    if width.0 < 0.0 || height.0 < 0.0 {
        return Err("its bbox has a negative width or height".into());
    }
    let size = image.size().ok_or("its image's entry has no width and height")?;
    let label = categories.binary_search_by_key(&annotation.category_id, |it| Some(it.id));
    let label = label.map_err(|_| "its category is not listed")?;
    let corners = [x.0, y.0, x.0 + width.0, y.0 + height.0];
    let keypoints = annotation.keypoints.unwrap_or_default();
    if !keypoints.len().is_multiple_of(3) {
        return Err("its keypoints are not triples of x, y and visibility".into());
    }
    let units = [size[0], size[1], 1.0].into_iter().cycle();
    let is_crowd = ["1", "true"].contains(&key(&annotation.iscrowd).as_str());
    Ok(Some(Object {
        label,
        corners: std::array::from_fn(|at| corners[at] / size[at % 2]),
        keypoints: keypoints.into_iter().zip(units).map(|(number, unit)| number.0 / unit).collect(),
        segmentation: annotation
            .segmentation
            .map(RawValue::get)
            .filter(|it| it.contains(|c: char| c.is_ascii_digit()))
            .map(Into::into),
        coco: Some((categories[label].id.0, is_crowd)),
    }))
}
