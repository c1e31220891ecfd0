//! A pipeline that reads what was found.

use infeed_catalog::annotations::LARGEST_FRACTION;
use infeed_formats::names::OBJECT_KEYPOINTS;
use infeed_formats::{Encoding, FeatureType, Schema};
use serde_json::{Map, Value, json};

use super::feature::RAW;
use super::python::as_python;
use super::{InspectReport, InspectedFeature};
use crate::types::Typed;

const SIDE: usize = 224;
const BATCH_SIZE: u64 = 64;
const MOST_FIELDS: usize = 12;
const MOST_IMAGES: usize = 4;
/// More classes than this are no list to print.
const MOST_NAMED: usize = 200;

pub fn add_pipeline(
    report: &mut InspectReport,
    (schema, typed): (&Schema, &Typed),
    format: &str,
    sources: &[String],
) {
    let mut fields = Map::new();
    let is_readable = |feature: &&InspectedFeature| {
        feature.images.as_ref().is_some_and(|images| images.is_readable())
    };
    let is_plain =
        |it: &&InspectedFeature| schema.encodings.get(&it.name) != Some(&Encoding::FloatImage);
    let images: Vec<_> = report.features.iter().filter(is_readable).filter(is_plain).collect();
    let has_picture = images.iter().any(|it| !typed.is_mask(&it.name));
    let (masks, mut pictures): (Vec<_>, Vec<_>) =
        images.iter().copied().partition(|it| has_picture && typed.is_mask(&it.name));
    pictures.sort_by_key(|it| it.name != "image");
    let mut notes = Vec::new();
    let boxes = has_picture.then(|| boxes(report, typed, &mut notes)).flatten();
    if is_stack(&pictures) {
        let mut field = image(pictures[0], boxes.is_some());
        field["feature"] = pictures.iter().map(|feature| feature.name.clone()).collect();
        field["channels"] = pictures.len().into();
        fields.insert("image".into(), field);
    } else {
        for (index, feature) in pictures.iter().take(MOST_IMAGES).enumerate() {
            let name = if index == 0 { "image" } else { &feature.name };
            fields.entry(name).or_insert(image(feature, boxes.is_some()));
        }
    }
    for (index, feature) in
        masks.iter().filter(|it| it.length[1] == 1).take(MOST_IMAGES).enumerate()
    {
        fields
            .entry(if index == 0 { "mask" } else { &feature.name })
            .or_insert(mask(feature, typed));
    }
    let box_counts = boxes.as_ref().map(|(_, counts)| *counts);
    fields.extend(boxes.map(|(boxes, _)| ("boxes".to_owned(), boxes)));
    if let Some(counts @ [_, most]) = box_counts.filter(|it| it[1] > 0) {
        if let Some(feature) = masks.iter().find(|it| it.length == counts && it.length != [1, 1]) {
            fields.insert("masks".into(), mask(feature, typed));
            fields["masks"]["follows"] = "boxes".into();
        }
        fields.extend(keypoints(report, typed, most).map(|it| ("keypoints".to_owned(), it)));
    }
    // Beside images, only what a model is likely to learn from.
    let is_label = |feature: &InspectedFeature| report.label.as_ref() == Some(&feature.name);
    let is_target = |feature: &InspectedFeature| is_label(feature) || feature.name == "tokens";
    let others = report.features.iter().filter(|feature| !is_readable(feature));
    for feature in others.filter(|feature| images.is_empty() || is_target(feature)) {
        let Some(mut field) = values(feature, report).filter(|_| fields.len() < MOST_FIELDS) else {
            continue;
        };
        if is_label(feature) {
            field = label(feature, report, box_counts).unwrap_or(field);
        }
        fields.entry(if is_label(feature) { "label" } else { &feature.name }).or_insert(field);
    }

    let in_split = report.splits.iter().map(|split| split.records).filter(|&n| n > 0).min();
    let batch_size = BATCH_SIZE.min(report.records).min(in_split.unwrap_or(BATCH_SIZE));
    let mut spec = json!({"batch_size": batch_size, "shuffle": true});
    let has_gaps = images
        .iter()
        .take(MOST_IMAGES)
        .any(|it| it.content.len() > 1 || it.records() < report.examined);
    if has_gaps || ["damaged", "other"].iter().any(|&it| report.payloads.contains_key(it)) {
        spec["on_error"] = "mask".into();
    }
    report.notes.extend(notes);
    if fields.is_empty() {
        return;
    }
    report.pipeline = Some(as_python((format, sources), &fields, &spec));
    (spec["dataset"], spec["fields"]) = (json!({format: sources}), fields.into());
    report.spec = toml::to_string(&spec).ok();
}

/// Whether these are the grey files that `convert --stack` makes one sample of.
fn is_stack(images: &[&InspectedFeature]) -> bool {
    let form = |feature: &InspectedFeature| {
        let found = feature.images.as_ref().filter(|it| !it.formats.contains_key(RAW))?;
        let is_part = feature.name.starts_with("image")
            && feature.name != "image"
            && !feature.name.contains('/');
        (is_part && found.channels == [1, 1] && feature.length == [1, 1])
            .then_some((found.height, found.width))
    };
    images.len() > 1
        && form(images[0]).is_some()
        && images.iter().all(|it| form(it) == form(images[0]))
}

fn image(feature: &InspectedFeature, has_boxes: bool) -> Value {
    let found = feature.images.clone().unwrap_or_default();
    let side = SIDE.min(found.height[1].max(found.width[1]));
    let first = if has_boxes { "Letterbox" } else { "RandomResizedCrop" };
    let ops = json!([{"op": first, "size": side}, {"op": "RandomHorizontalFlip"}]);
    let name =
        if feature.length[1] > 1 { format!("{}[0]", feature.name) } else { feature.name.clone() };
    let mut field = json!({"type": "Image", "feature": name, "ops": ops});
    if found.formats.contains_key(RAW) {
        field["type"] = "RawImage".into();
        field["shape"] = json!([found.height[0], found.width[0], found.channels[0]]);
        if feature.is_channels_first {
            field["stored_layout"] = "NCHW".into();
        }
        if let Some(dtype) = feature.dtype.as_deref().filter(|&dtype| dtype != "uint8") {
            field["stored_dtype"] = dtype.into();
        }
    } else if found.channels == [1, 1] || found.channels[0] > 4 || feature.holds_quantities {
        field["channels"] = found.channels[0].into();
    }
    if feature.holds_quantities {
        field["dtype"] = "float32".into();
    }
    field
}

fn mask(feature: &InspectedFeature, typed: &Typed) -> Value {
    let mut field = json!({"type": "Mask", "feature": feature.name, "follows": "image"});
    let found = feature.images.clone().unwrap_or_default();
    if found.channels[0] > 1 {
        field["channels"] = found.channels[0].into();
    }
    if found.formats.contains_key(RAW) {
        field["raw"] = true.into();
    } else if typed.black_and_white.contains(&feature.name) {
        field["threshold"] = 128.into();
    } else if feature.holds_quantities {
        field["dtype"] = "int32".into();
    }
    field
}

/// The field, and the fewest and the most boxes in a record.
fn boxes(
    report: &InspectReport,
    typed: &Typed,
    notes: &mut Vec<String>,
) -> Option<(Value, [usize; 2])> {
    let (joined, &kind) = typed.types.iter().find(|it| it.1.is_boxes())?;
    let find = |name: &str| report.features.iter().find(|feature| feature.name == name);
    let features: Vec<_> = joined.split(',').map(find).collect::<Option<_>>()?;
    if kind == FeatureType::Boxes
        || features
            .iter()
            .any(|it| it.records() < report.examined || it.types.contains_key("bytes"))
    {
        notes.push(format!(
            "the pipeline does not read the boxes in {joined:?}, since their format is not known or some records hold no numbers there"
        ));
        return None;
    }
    let counts = features[0].length.map(|len| len * features.len() / 4);
    let names: Vec<_> = joined.split(',').collect();
    let mut field =
        json!({"type": "Boxes", "feature": names, "follows": "image", "count": counts[1].max(1)});
    if kind != FeatureType::Xyxy {
        field["format"] = json!(kind);
    }
    if features.iter().filter_map(|it| it.range).any(|[_, most]| most > LARGEST_FRACTION) {
        field["normalized"] = false.into();
    }
    if report.examined < report.records {
        field["truncate"] = true.into();
    }
    Some((field, counts))
}

/// The field for points that come in equal numbers with each of at most so many boxes.
fn keypoints(report: &InspectReport, typed: &Typed, boxes: usize) -> Option<Value> {
    let is_points =
        |it: &&InspectedFeature| typed.types.get(&it.name) == Some(&FeatureType::Keypoints);
    let feature =
        report.features.iter().find(is_points).filter(|it| it.length[1] % (3 * boxes) == 0)?;
    // Only COCO's and YOLO's are known to be fractions, since a visibility may be 2.
    (feature.name == OBJECT_KEYPOINTS).then(|| {
        let count = feature.length[1] / (3 * boxes);
        json!({"type": "Keypoints", "feature": feature.name, "follows": "boxes", "count": count})
    })
}

/// The field for labels that belong to boxes, come several to an image, or are names.
fn label(
    feature: &InspectedFeature,
    report: &InspectReport,
    box_counts: Option<[usize; 2]>,
) -> Option<Value> {
    let (mut field, has) =
        (json!({"type": "Int", "feature": feature.name}), |kind| feature.types.contains_key(kind));
    let is_whole = report.examined == report.records && feature.records() == report.examined;
    let has_images = report.features.iter().any(|it| it.images.is_some());
    let mut classes =
        feature.range.filter(|[least, _]| *least >= 0.0).map(|[_, most]| most as usize + 1);
    if has("bytes") && is_whole && has_images && report.classes.len() <= MOST_NAMED {
        field["classes"] = report.classes.iter().map(|class| class.value.clone()).collect();
        classes = Some(report.classes.len());
    } else if has("bytes") || has("float") {
        return None;
    }
    if box_counts == Some(feature.length) {
        field["follows"] = "boxes".into();
    } else if feature.length[0] < feature.length[1]
        && feature.length[1] > 1
        && has_images
        && is_whole
    {
        field["multi_hot"] = classes?.into();
    } else if !has("bytes") || feature.length != [1, 1] {
        return None;
    }
    Some(field)
}

/// A field of numbers or bytes, if one type can read the feature in every record.
fn values(feature: &InspectedFeature, report: &InspectReport) -> Option<Value> {
    let has = |kind| feature.types.contains_key(kind);
    let (kind, default) = match (has("bytes"), has("float"), has("int")) {
        (true, false, false) => ("Bytes", json!("")),
        (false, true, _) => ("Float", json!(0.0)),
        (false, false, true) => ("Int", json!(0)),
        _ => return None,
    };
    let mut field = json!({"type": kind, "feature": feature.name});
    let [shortest, longest] = feature.length;
    let shape = feature.shape.as_ref().filter(|shape| shape.iter().all(|&axis| axis > 0));
    if let (Some(shape), Some(dtype), true) =
        (shape, &feature.dtype, feature.content.keys().eq(["tensor"]))
    {
        return Some(
            json!({"type": "Tensor", "feature": feature.name, "shape": shape, "dtype": dtype}),
        );
    }
    if longest > 1 {
        field["shape"] = match feature.step_length {
            Some(each @ 2..) => json!([longest / each, each]),
            _ => json!([longest]),
        };
        if shortest < longest && report.examined < report.records {
            field["truncate"] = true.into();
        }
    }
    if shortest == 0 || feature.records() < report.examined {
        field["default"] = default;
    }
    Some(field)
}
