//! What a file's columns are called as features, and what they hold.

use std::mem;

use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::Type;
use serde_json::Value;

use crate::names::{ID, IMAGE, LABEL, LABEL_NAMES, PATH, column_name};
use crate::{FeatureType, Schema};

/// What Hugging Face stores as it does images, in a group of `bytes` and `path`.
const OTHER_MEDIA: [&str; 4] = ["Audio", "Video", "Pdf", "Nifti"];

/// What a column of single values is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Values,
    /// Bytes that are not declared to be text, and may turn out to be images.
    Binary,
    Images,
    /// The file names of the images beside it.
    Paths,
}

/// A column of single values, which may be nested in lists and groups.
pub struct Leaf {
    pub feature: String,
    pub role: Use,
}

/// A file's columns, in its own order.
pub struct Columns {
    pub leaves: Vec<Leaf>,
    /// The feature for a row's file name. A table with no images has none.
    pub name: Option<&'static str>,
    pub schema: Schema,
    /// Hugging Face's description of each top column.
    described: Value,
}

impl Columns {
    pub fn of(file: &FileMetaData) -> Self {
        let notes = file.key_value_metadata().into_iter().flatten();
        let note = notes.filter(|it| it.key == "huggingface").find_map(|it| it.value.as_ref());
        let mut note: Value = note.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let described = note.pointer_mut("/info/features").map(Value::take).unwrap_or_default();
        let mut leaves = Vec::new();
        for field in file.schema().get_fields() {
            let kind = element(&described[field.name()])["_type"].as_str();
            let files = if kind.is_some_and(|it| OTHER_MEDIA.contains(&it)) {
                Use::Values
            } else {
                Use::Images
            };
            add_leaves(field, column_name(field.name()), files, &mut leaves);
        }
        Self { leaves, name: None, schema: Schema::default(), described }
    }

    /// Gives images, their names and the label the features that `convert` gives them. Call it once
    /// it is known which columns hold images.
    pub fn settle(&mut self) -> Result<(), String> {
        let mut features: Vec<_> = self.values().map(|leaf| &leaf.feature).collect();
        features.sort();
        if let Some(pair) = features.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("two columns would both be the feature {:?}; rename one", pair[0]));
        }
        // In a set for segmentation, a column of that name holds the masks.
        let is_values =
            |name: &&str| self.values().all(|it| it.feature != *name || it.role != Use::Images);
        self.schema.label =
            LABEL_NAMES.into_iter().find(|name| self.has(name)).filter(is_values).map(Into::into);
        for (name, column) in self.described.as_object().into_iter().flatten() {
            add_classes(column, column_name(name), &mut self.schema);
        }
        let Some(first) = self.leaves.iter().position(|leaf| leaf.role == Use::Images) else {
            return Ok(());
        };
        self.schema.image_column = Some(match self.has(IMAGE) {
            true => IMAGE.into(),
            false => mem::replace(&mut self.leaves[first].feature, IMAGE.into()),
        });
        let name = if self.has(ID) { PATH } else { ID };
        for leaf in self.leaves.iter_mut().filter(|leaf| leaf.feature == name) {
            leaf.feature = format!("input_{name}");
        }
        let images = self.leaves.iter().filter(|leaf| leaf.role == Use::Images);
        self.schema.types = images.map(|it| (it.feature.clone(), FeatureType::Image)).collect();
        self.name = Some(name);
        Ok(())
    }

    /// The column that is also given as `label`.
    pub fn copied_label(&self) -> Option<&str> {
        self.schema.label.as_deref().filter(|&it| self.name.is_some() && it != LABEL)
    }

    fn values(&self) -> impl Iterator<Item = &Leaf> {
        self.leaves.iter().filter(|leaf| leaf.role != Use::Paths)
    }

    fn has(&self, feature: &str) -> bool {
        self.values().any(|leaf| leaf.feature == feature)
    }
}

/// What a described column holds, inside any lists.
fn element(described: &Value) -> &Value {
    described.get("feature").or(described.get(0)).map_or(described, element)
}

/// Adds the names of the classes of each `ClassLabel` in a described column.
fn add_classes(described: &Value, feature: String, schema: &mut Schema) {
    let described = element(described);
    if let (Some("ClassLabel"), Some(names)) =
        (described["_type"].as_str(), described["names"].as_array())
    {
        schema
            .classes
            .insert(feature, names.iter().filter_map(Value::as_str).map(Into::into).collect());
    } else {
        for (key, inner) in described.as_object().into_iter().flatten() {
            add_classes(inner, format!("{feature}/{}", column_name(key)), schema);
        }
    }
}

/// Lists are laid end to end, and the names of groups are joined with `/`.
fn add_leaves(field: &Type, feature: String, files: Use, leaves: &mut Vec<Leaf>) {
    let kind = field.get_basic_info().converted_type();
    if field.is_primitive() {
        let is_binary =
            field.get_physical_type() == PhysicalType::BYTE_ARRAY && kind == ConvertedType::NONE;
        return leaves
            .push(Leaf { feature, role: if is_binary { Use::Binary } else { Use::Values } });
    }
    let is_file = |[a, b]: [&Type; 2]| {
        a.is_primitive() && b.is_primitive() && (a.name(), b.name()) == ("bytes", "path")
    };
    match (field.get_fields(), kind) {
        ([repeated], ConvertedType::LIST | ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE) => {
            // Old writers left out the level that only wraps the element.
            let is_old = repeated.name() == "array" || repeated.name().ends_with("_tuple");
            let inner = if repeated.is_group() && !is_old { repeated.get_fields() } else { &[] };
            let element = if let [element] = inner { element } else { repeated };
            add_leaves(element, feature, files, leaves);
        }
        ([a, b], _) if is_file([a, b]) || is_file([b, a]) => {
            leaves.extend([a, b].map(|part| match (part.name(), files) {
                ("bytes", role) => Leaf { feature: feature.clone(), role },
                (_, Use::Images) => Leaf { feature: String::new(), role: Use::Paths },
                _ => Leaf { feature: format!("{feature}/path"), role: Use::Values },
            }));
        }
        (fields, _) => fields.iter().for_each(|inner| {
            add_leaves(inner, format!("{feature}/{}", column_name(inner.name())), files, leaves);
        }),
    }
}
