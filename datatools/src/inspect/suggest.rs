//! A pipeline that reads what was found, as a spec and as Python.

use serde_json::{Map, Value, json};

use super::feature::RAW;
use super::{InspectReport, InspectedFeature};
use crate::records::OBJECT_LABEL;

const SIDE: usize = 224;
const BATCH_SIZE: u64 = 64;
const MOST_FIELDS: usize = 12;
const MOST_IMAGES: usize = 4;

pub fn add_pipeline(report: &mut InspectReport, format: &str, sources: &[String]) {
    let mut fields = Map::new();
    let is_readable = |feature: &&InspectedFeature| {
        feature.images.as_ref().is_some_and(|images| images.is_readable())
    };
    let images: Vec<_> = report.features.iter().filter(is_readable).collect();
    let boxes = boxes(report).filter(|_| !images.is_empty());
    if is_stack(&images) {
        let mut field = image(images[0], boxes.is_some());
        field["feature"] = images.iter().map(|feature| feature.name.clone()).collect();
        field["channels"] = images.len().into();
        fields.insert("image".into(), field);
    } else {
        for (index, feature) in images.iter().take(MOST_IMAGES).enumerate() {
            let name = if index == 0 { "image" } else { &feature.name };
            fields.entry(name).or_insert(image(feature, boxes.is_some()));
        }
    }
    let has_boxes = boxes.is_some();
    fields.extend(boxes.map(|boxes| ("boxes".to_owned(), boxes)));
    // Beside images, only what a model is likely to learn from.
    let is_label = |feature: &InspectedFeature| report.label.as_ref() == Some(&feature.name);
    let is_target = |feature: &InspectedFeature| is_label(feature) || feature.name == "tokens";
    let others = report.features.iter().filter(|feature| !is_readable(feature));
    for feature in others.filter(|feature| images.is_empty() || is_target(feature)) {
        let Some(mut field) = values(feature, report).filter(|_| fields.len() < MOST_FIELDS) else {
            continue;
        };
        if has_boxes && feature.name == OBJECT_LABEL {
            field = json!({"type": "Int", "feature": OBJECT_LABEL, "follows": "boxes"});
        }
        fields.entry(if is_label(feature) { "label" } else { &feature.name }).or_insert(field);
    }
    if fields.is_empty() {
        return;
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
    } else if found.channels == [1, 1] {
        field["channels"] = 1.into();
    }
    field
}

fn boxes(report: &InspectReport) -> Option<Value> {
    let names =
        ["xmin", "ymin", "xmax", "ymax"].map(|corner| format!("image/object/bbox/{corner}"));
    let find = |name: &String| report.features.iter().find(|feature| feature.name == *name);
    let [Some(first), Some(_), Some(_), Some(_)] = names.each_ref().map(find) else { return None };
    if first.records() < report.examined {
        return None;
    }
    let count = first.length[1].max(1);
    let mut field = json!({"type": "Boxes", "feature": names, "follows": "image", "count": count});
    if first.range.is_some_and(|[_, most]| most > 1.5) {
        field["normalized"] = false.into();
    }
    if report.examined < report.records {
        field["truncate"] = true.into();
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

fn as_python(
    (format, sources): (&str, &[String]),
    fields: &Map<String, Value>,
    settings: &Value,
) -> String {
    let sources: Vec<_> = sources.iter().map(|source| literal(&json!(source))).collect();
    let uses_ops = fields.values().any(|field| field.get("ops").is_some());
    let mut lines = vec![
        format!("import infeed\n{}", if uses_ops { "from infeed import ops\n" } else { "" }),
        format!(
            "pipeline = infeed.Pipeline(\n    infeed.{format}({}),\n    fields={{",
            sources.join(", ")
        ),
    ];
    lines.extend(
        fields.iter().map(|(name, it)| format!("        {}: {},", json!(name), call("infeed", it))),
    );
    lines.push("    },".into());
    let settings = settings.as_object().into_iter().flatten();
    lines.extend(settings.map(|(name, value)| format!("    {name}={},", literal(value))));
    lines.join("\n") + "\n)\n"
}

/// A field or an op as the call that makes it.
fn call(module: &str, node: &Value) -> String {
    let arguments = node
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["type", "op"].contains(&key.as_str()));
    let arguments = arguments.map(|(key, value)| match &**key {
        "feature" | "ops" | "size" => literal(value),
        _ => format!("{key}={}", literal(value)),
    });
    let name = node["type"].as_str().or(node["op"].as_str()).unwrap_or_default();
    format!("{module}.{name}({})", arguments.collect::<Vec<_>>().join(", "))
}

/// JSON's strings and numbers are Python's too.
fn literal(value: &Value) -> String {
    match value {
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", "))
        }
        Value::Object(_) => call("ops", value),
        other => other.to_string(),
    }
}
