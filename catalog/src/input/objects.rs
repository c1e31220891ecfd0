//! The objects in images as features, named as TensorFlow's detection data is.

use indexmap::IndexMap;
use infeed_formats::FeatureType;
use infeed_formats::names::{OBJECT_KEYPOINTS, OBJECT_LABEL};
use infeed_runtime::count;
use infeed_storage::Result;

use crate::FolderLayout;
use crate::annotations::{CROWD, Drawing, IGNORED, SEGMENTATION};
use crate::catalog::Catalog;
use crate::column::{Cell, Column};
use crate::error::misuse;

const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// One annotation.
#[derive(Default)]
pub struct Object {
    pub label: usize,
    /// Left, top, right and bottom, from 0 to 1.
    pub corners: [f64; 4],
    /// The x and y of each, from 0 to 1, and its visibility.
    pub keypoints: Vec<f64>,
    /// As JSON.
    pub segmentation: Option<String>,
    /// COCO's own number for the class, and whether this is a crowd.
    pub coco: Option<(i64, bool)>,
}

/// Adds the objects of each row, and says what is not read of them.
pub fn add(
    source: &str,
    rows: &[Vec<Object>],
    columns: &mut IndexMap<String, Column>,
    layout: &FolderLayout,
    catalog: &mut Catalog,
) -> Result<()> {
    let all = || rows.iter().flatten();
    let as_instances =
        ["segmentation", "instances"].iter().position(|&it| layout.masks.as_deref() == Some(it));
    match (all().any(|it| it.segmentation.is_some()), as_instances) {
        (true, Some(kind)) => catalog.drawing = Some(Drawing::Shapes { as_instances: kind == 1 }),
        (true, None) if layout.masks.is_none() => {
            catalog.notes.push(format!("{source}: segmentations are not read; --masks segmentation or --masks instances draws them"));
        }
        (false, Some(_)) => {
            let odd = catalog.problems.first().map(|it| format!(" ({it})")).unwrap_or_default();
            return Err(misuse(format_args!(
                "{source}: it has no segmentations for --masks to draw{odd}"
            )));
        }
        _ => {}
    }
    if let Some(Drawing::Shapes { as_instances }) = catalog.drawing {
        if let shapeless @ 1.. = all().filter(|it| it.segmentation.is_none()).count() {
            catalog.notes.push(format!(
                "{source}: there is no shape for {}, which no mask therefore shows",
                count(shapeless, "object")
            ));
        }
        if !as_instances && all().any(|it| it.label + 1 == usize::from(IGNORED)) {
            catalog.notes.push(format!("{source}: class {} is drawn as {IGNORED}, like a crowd, and `Mask` ignores that value; --masks instances keeps them apart", IGNORED - 1));
        }
    }
    let keypoints = all().map(|it| it.keypoints.len()).max().unwrap_or(0);
    for (row, object) in
        rows.iter().enumerate().flat_map(|(row, all)| all.iter().map(move |it| (row, it)))
    {
        let mut add = |feature: &str, cell| {
            columns.entry(feature.into()).or_insert_with(Column::list).push(row, cell)
        };
        for (corner, value) in CORNERS.into_iter().zip(object.corners) {
            add(&format!("image/object/bbox/{corner}"), Cell::Float(value));
        }
        add(OBJECT_LABEL, Cell::Int(object.label as i64));
        if let Some((category, is_crowd)) = object.coco {
            add("image/object/category_id", Cell::Int(category));
            add(CROWD, Cell::Int(is_crowd.into()));
        }
        // Every object has as many, so that they stay with their boxes.
        (0..keypoints).for_each(|at| {
            add(OBJECT_KEYPOINTS, Cell::Float(object.keypoints.get(at).copied().unwrap_or(0.0)))
        });
        if catalog.drawing.is_some() {
            add(
                SEGMENTATION,
                Cell::Text(object.segmentation.as_deref().unwrap_or("[]").as_bytes()),
            );
        }
    }
    if keypoints > 0 {
        catalog.manifest.types.insert(OBJECT_KEYPOINTS.into(), FeatureType::Keypoints);
    }
    catalog.label = columns.contains_key(OBJECT_LABEL).then(|| OBJECT_LABEL.into());
    catalog.has_exact_sizes = true;
    Ok(())
}
