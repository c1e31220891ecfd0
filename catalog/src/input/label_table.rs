//! Reading a table of labels, and finding what its columns hold.

use std::path::Path;

use infeed_formats::names::LABEL_NAMES;
use infeed_formats::{FeatureType, FeatureTypes};
use infeed_storage::Result;

use super::matcher::{Match, Matcher};
use super::{Reading, coco, listing};
use crate::annotations::{Drawing, declared_types, with_usual_types};
use crate::catalog::{Catalog, find_name};
use crate::error::{bad_data, misuse};
use crate::table::{self, Table, infer_types};

/// What columns of run lengths are usually called.
const RLE_NAMES: [&str; 5] = ["encodedpixels", "encoded_pixels", "rle", "rle_mask", "encoding"];

/// Tables of points have these columns too.
const BOX_OR_POINT: &str = "x,y,width,height";

/// Also says whether it holds COCO annotations.
pub fn read(
    path: &Path,
    matcher: &Matcher,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<(Table, bool)> {
    let name = path.display().to_string();
    if path.extension().is_some_and(|it| it == "yaml" || it == "yml") {
        return Err(misuse(format_args!(
            "{name}: name the folder of YOLO labels, such as labels/train; this file is then found"
        )));
    }
    let bytes = listing::read_file(path, reading, catalog)?;
    let (table, is_coco) = if table::is_parquet(&bytes) {
        (table::read_parquet(path)?, false)
    } else {
        let text =
            table::text_of(&name, bytes, reading.layout.encoding.as_deref(), &mut catalog.notes)?;
        match coco::fits(&text) {
            true => (coco::read(&name, &text, reading.layout, catalog)?, true),
            false => (
                table::parse(&name, &text, &|cell| !matches!(matcher.find(cell), Match::None))?,
                false,
            ),
        }
    };
    if table.lines.is_empty() && catalog.problems.is_empty() {
        return Err(bad_data(name, "the table has no rows"));
    }
    Ok((table, is_coco))
}

/// Reads the numbers in the table, and finds its boxes, points and run lengths.
pub fn give_types(
    table: &mut Table,
    id_column: Option<String>,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<FeatureTypes> {
    let layout = reading.layout;
    let names: Vec<_> = table.columns.keys().cloned().collect();
    let mut types = declared_types(&layout.types, &names).0;
    if let Some(name) = layout.masks.as_ref().and_then(|masks| find_name(&names, masks, "").ok()) {
        types.entry(name).or_insert(FeatureType::Rle);
    }
    let runs = types.iter().find(|it| matches!(it.1, FeatureType::Rle | FeatureType::RleByRow));
    if let Some((feature, &kind)) = runs {
        catalog.drawing = Some(Drawing::Runs {
            feature: feature.clone(),
            is_by_row: kind == FeatureType::RleByRow,
            first_class: 1,
        });
    } else if let Some(name) = names
        .iter()
        .find(|name| RLE_NAMES.contains(&name.as_str()) && table.columns[*name].is_text())
    {
        catalog.notes.push(format!(
            "column {name:?} is kept as text; if it holds run lengths, --masks {name} draws them"
        ));
    }

    let kept = layout.text_columns.iter().map(|name| (name, "--text-columns"));
    let kept = kept.chain(reading.caption.map(|name| (name, "--caption")));
    let kept = kept.map(|(it, option)| find_name(names.iter().chain(&id_column), it, option));
    let mut kept: Vec<_> = kept.collect::<Result<_>>()?;
    kept.extend(runs.map(|(name, _)| name.clone()));
    if layout.label_separator.is_some() {
        let wanted = layout.label_column.as_ref().and_then(|it| find_name(&names, it, "").ok());
        kept.extend(
            names
                .iter()
                .filter(|&it| {
                    names.len() == 1
                        || wanted
                            .as_ref()
                            .map_or(LABEL_NAMES.contains(&&**it), |wanted| wanted == it)
                })
                .cloned(),
        );
    }
    catalog.notes.extend(infer_types(table, &kept, layout.decimal)?);
    let stated = types.clone();
    let types = with_usual_types(types, &names);
    if types.contains_key(BOX_OR_POINT) && !stated.contains_key(BOX_OR_POINT) {
        catalog.notes.push(format!(
            "{BOX_OR_POINT} is taken for a box; if the last two are the image's size, say --type x,y=points"
        ));
    }
    Ok(types)
}
