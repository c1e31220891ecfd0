//! COCO annotations as a table with a row for each image, named as TensorFlow's detection data is.

use std::collections::{BTreeMap, HashMap};

use infeed_engine::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::bad_data;
use crate::convert::catalog::Catalog;
use crate::convert::column::{Cell, Column};
use crate::convert::table::Table;
use crate::records::OBJECT_LABEL;

pub const FILE_NAME: &str = "file_name";
const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

#[derive(Deserialize)]
struct Coco {
    images: Vec<Image>,
    #[serde(default)]
    annotations: Vec<Annotation>,
    #[serde(default)]
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    width: Number,
    height: Number,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Value,
    category_id: Option<Id>,
    bbox: Option<[Number; 4]>,
    #[serde(default)]
    iscrowd: Value,
    caption: Option<String>,
    segmentation: Option<IgnoredAny>,
    keypoints: Option<IgnoredAny>,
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
        number.filter(|it| it.is_finite()).map(Self).ok_or_else(|| format!("{value} is no number"))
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

pub fn read(name: &str, text: &str, catalog: &mut Catalog) -> Result<Table> {
    let mut coco: Coco = serde_json::from_str(text)
        .map_err(|error| bad_data(name, format_args!("not COCO annotations: {error}")))?;
    coco.categories.sort_by_key(|category| category.id);
    if coco.annotations.iter().any(|it| it.segmentation.is_some() || it.keypoints.is_some()) {
        catalog.notes.push(format!("{name}: segmentations and keypoints are not converted"));
    }
    let mut by_image = HashMap::<_, Vec<_>>::new();
    for (number, annotation) in coco.annotations.iter().enumerate() {
        by_image.entry(key(&annotation.image_id)).or_default().push((number, annotation));
    }

    let mut table = Table { name: name.into(), is_numbered_by_image: true, ..Table::default() };
    let mut add = |feature: &str, row, cell: Cell, is_list| {
        let empty = || if is_list { Column::list() } else { Column::default() };
        table.columns.entry(feature.into()).or_insert_with(empty).push(row, cell);
    };
    for (row, image) in coco.images.iter().enumerate() {
        let (id, size) = (key(&image.id), [image.width.0, image.height.0]);
        if size.iter().any(|&side| side < 1.0) {
            return Err(bad_data(name, format_args!("image {id} has no size; correct its entry")));
        }
        add(FILE_NAME, row, Cell::Text(image.file_name.as_bytes()), false);
        add("image/source_id", row, Cell::Text(id.as_bytes()), false);
        add("image/width", row, Cell::Int(size[0] as i64), false);
        add("image/height", row, Cell::Int(size[1] as i64), false);
        for (number, annotation) in by_image.remove(&id).unwrap_or_default() {
            if let Some(caption) = &annotation.caption {
                add("caption", row, Cell::Text(caption.trim().as_bytes()), true);
            }
            let Some([x, y, width, height]) = annotation.bbox.map(|it| it.map(|side| side.0))
            else {
                continue;
            };
            let wanted = annotation.category_id;
            let Ok(label) = coco.categories.binary_search_by_key(&wanted, |it| Some(it.id)) else {
                catalog.report(
                    format_args!("{name}, annotation {number}"),
                    "its category is not listed",
                );
                continue;
            };
            for (at, value) in [x, y, x + width, y + height].into_iter().enumerate() {
                let feature = format!("image/object/bbox/{}", CORNERS[at]);
                add(&feature, row, Cell::Float(value / size[at % 2]), true);
            }
            let is_crowd = ["1", "true"].contains(&key(&annotation.iscrowd).as_str());
            add(OBJECT_LABEL, row, Cell::Int(label as i64), true);
            add("image/object/category_id", row, Cell::Int(coco.categories[label].id.0), true);
            add("image/object/is_crowd", row, Cell::Int(is_crowd.into()), true);
        }
    }
    table.lines = (1..=coco.images.len() as u32).collect();
    let orphans: BTreeMap<_, _> = by_image.into_values().flatten().collect();
    for (number, annotation) in orphans {
        let cause = format_args!("there is no image with the id {}", annotation.image_id);
        catalog.report(format_args!("{name}, annotation {number}"), cause);
    }
    catalog.label = table.columns.contains_key(OBJECT_LABEL).then(|| OBJECT_LABEL.into());
    catalog.manifest.classes =
        coco.categories.into_iter().map(|it| it.name.trim().into()).collect();
    Ok(table)
}
