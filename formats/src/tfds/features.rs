//! What `features.json` declares.

use std::path::Path;

use infeed_storage::Storage;
use serde_json::Value;

use crate::names::LABEL_NAMES;
use crate::{Encoding, FeatureType, Schema};

/// The schema of the dataset that a shard belongs to, if it is named as TFDS names them.
pub fn schema_beside(shard: &Path) -> Option<Schema> {
    let name = shard.file_name()?.to_str()?;
    [".tfrecord-", ".array_record-"].iter().find(|mark| name.contains(*mark))?;
    let storage = Storage::default();
    let read = |name: &str| storage.read(&shard.with_file_name(name)).ok();
    let mut schema = Schema::default();
    declare(&serde_json::from_slice(&read("features.json")?).ok()?, "", &mut schema);
    for (feature, classes) in &mut schema.classes {
        let names = read(&format!("{}.labels.txt", feature.replace('/', "-"))).unwrap_or_default();
        *classes = String::from_utf8_lossy(&names).lines().map(Into::into).collect();
    }
    let usual = LABEL_NAMES.into_iter().find(|&name| schema.classes.contains_key(name));
    schema.label = usual.map(Into::into).or_else(|| schema.classes.keys().next().cloned());
    Some(schema)
}

fn declare(node: &Value, name: &str, schema: &mut Schema) {
    for (key, inner) in node["featuresDict"]["features"].as_object().into_iter().flatten() {
        declare(inner, format!("{name}/{key}").trim_start_matches('/'), schema);
    }
    for wrapper in
        ["sequence", "optional"].map(|key| &node[key]).into_iter().filter(|it| it.is_object())
    {
        declare(&wrapper["feature"], name, schema);
    }
    let class = node["pythonClassName"].as_str().unwrap_or_default().rsplit('.').next();
    match class {
        Some("ClassLabel") => drop(schema.classes.insert(name.into(), Vec::new())),
        Some("LabeledImage") => drop(schema.types.insert(name.into(), FeatureType::Mask)),
        Some("BBoxFeature") => drop(schema.types.insert(name.into(), box_type(node))),
        _ => {}
    }
    let (tensor, image) = (&node["tensor"], &node["image"]);
    let dtype = tensor["dtype"].as_str().unwrap_or_default().to_owned();
    // With two axes that vary, the values and their shape are features of their own.
    let axes = tensor["shape"]["dimensions"].as_array().into_iter().flatten();
    let is_split = axes.filter(|axis| **axis == -1 || **axis == "-1").count() > 1;
    let encoding = match tensor["encoding"].as_str() {
        Some("bytes") => Encoding::Bytes(dtype),
        Some("zlib") => Encoding::Zlib(dtype),
        _ if dtype == "uint64" => Encoding::Uint64,
        _ if image["dtype"] == "float32" => Encoding::FloatImage,
        _ => return,
    };
    schema.encodings.insert(if is_split { format!("{name}/value") } else { name.into() }, encoding);
}

fn box_type(node: &Value) -> FeatureType {
    match node["boundingBox"]["bboxFormat"].as_str() {
        None | Some("" | "REL_YXYX" | "YXYX") => FeatureType::Yxyx,
        Some("REL_XYXY" | "XYXY") => FeatureType::Xyxy,
        Some("XYWH") => FeatureType::Xywh,
        Some(_) => FeatureType::Boxes,
    }
}
