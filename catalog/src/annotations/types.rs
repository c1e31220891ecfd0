//! Which features are boxes and points. This is the only place that tells from their names.

use infeed_formats::FeatureType::{self, Boxes, Cxcywh, Xywh, Xyxy};
use infeed_formats::{Example, FeatureTypes};

use crate::find_name;

/// Boxes with no number above this are in fractions of the image, which may overshoot a little.
pub const LARGEST_FRACTION: f64 = 1.5;
/// The features that may state an image's height and width.
pub const SIZE_NAMES: [[&str; 2]; 3] =
    [["image/height", "image/width"], ["image_height", "image_width"], ["height", "width"]];

/// What the four features of a box end in, likeliest first.
const BOX_NAMES: [([&str; 4], FeatureType); 15] = [
    (["xmin", "ymin", "xmax", "ymax"], Xyxy),
    (["x_min", "y_min", "x_max", "y_max"], Xyxy),
    (["x0", "y0", "x1", "y1"], Xyxy),
    (["x1", "y1", "x2", "y2"], Xyxy),
    (["left", "top", "right", "bottom"], Xyxy),
    (["x_center", "y_center", "w", "h"], Cxcywh),
    (["x_center", "y_center", "width", "height"], Cxcywh),
    (["center_x", "center_y", "width", "height"], Cxcywh),
    (["cx", "cy", "w", "h"], Cxcywh),
    (["xc", "yc", "w", "h"], Cxcywh),
    (["xmin", "ymin", "w", "h"], Xywh),
    (["xmin", "ymin", "width", "height"], Xywh),
    (["left", "top", "width", "height"], Xywh),
    (["x", "y", "w", "h"], Xywh),
    (["x", "y", "width", "height"], Xywh),
];
const LIST_NAMES: [&str; 4] = ["bbox", "bboxes", "box", "boxes"];
/// Words in the names of features that may hold positions.
const PLACE_WORDS: [&str; 16] = [
    "x",
    "y",
    "xy",
    "xs",
    "ys",
    "bbox",
    "box",
    "keypoint",
    "landmark",
    "point",
    "polygon",
    "segmentation",
    "rle",
    "encodedpixel",
    "joint",
    "coord",
];

/// The user's types under the names that the features really have, and the names that are not there.
pub fn declared_types(given: &FeatureTypes, features: &[String]) -> (FeatureTypes, Vec<String>) {
    let (mut types, mut unknown) = (FeatureTypes::new(), Vec::new());
    for (names, &kind) in given {
        let found = names.split(',').map(|name| find_name(features, name.trim(), "").ok());
        match found.collect::<Option<Vec<_>>>() {
            Some(found) => drop(types.insert(found.join(","), kind)),
            None => unknown.push(names.clone()),
        }
    }
    (types, unknown)
}

/// Whether a feature has a type, by itself or with others as in `x,y`.
pub fn has_type(types: &FeatureTypes, feature: &str) -> bool {
    types.keys().flat_map(|names| names.split(',')).any(|name| name == feature)
}

/// Adds the boxes that go by usual names, among the features that have no type yet.
pub fn with_usual_types(mut types: FeatureTypes, features: &[String]) -> FeatureTypes {
    let is_free =
        |types: &FeatureTypes, name: &String| features.contains(name) && !has_type(types, name);
    for (ends, kind) in BOX_NAMES {
        for prefix in features.iter().filter_map(|name| name.strip_suffix(ends[0])) {
            let names = ends.map(|end| format!("{prefix}{end}"));
            // A third point makes them the corners of a polygon.
            let is_polygon =
                ends[2].ends_with(['1', '2']) && features.contains(&format!("{prefix}x3"));
            if names.iter().all(|name| is_free(&types, name)) && !is_polygon {
                types.insert(names.join(","), kind);
            }
        }
    }
    for name in features
        .iter()
        .filter(|name| LIST_NAMES.contains(&name.rsplit('/').next().unwrap_or_default()))
    {
        if is_free(&types, name) {
            types.insert(name.clone(), Boxes);
        }
    }
    types
}

/// Whether a name such as `left_eye_x` or `landmarks` suggests positions in the image.
pub fn may_hold_coordinates(name: &str) -> bool {
    let name = name.to_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| {
        PLACE_WORDS.contains(&word)
            || word.strip_suffix('s').is_some_and(|it| PLACE_WORDS.contains(&it))
    })
}

/// A list as a table's cell holds one: `[834, 222, 56, 36]`.
pub fn numbers_in(text: &str) -> Option<Vec<f64>> {
    let parts = text.split(|c: char| c.is_whitespace() || "[](),;".contains(c));
    parts.filter(|part| !part.is_empty()).map(|part| part.parse().ok()).collect()
}

/// A feature's numbers, also where they are text.
pub fn numbers_of(example: &Example, name: &str) -> Option<Vec<f64>> {
    let feature = example.get(name)?;
    let texts = feature.bytes().map(|text| numbers_in(str::from_utf8(text).ok()?));
    let numbers = feature.ints().map(|it| it as f64).chain(feature.floats().map(f64::from));
    Some(numbers.chain(texts.collect::<Option<Vec<_>>>()?.concat()).collect())
}

/// Why a `Boxes` field would refuse one of a record's boxes.
pub fn faulty_box(example: &Example, types: &FeatureTypes) -> Option<&'static str> {
    types.iter().filter(|it| it.1.is_boxes()).find_map(|(names, &kind)| {
        let lists: Vec<_> =
            names.split(',').map(|name| numbers_of(example, name)).collect::<Option<_>>()?;
        if lists.iter().any(|list| list.len() != lists[0].len())
            || !(lists.len() * lists[0].len()).is_multiple_of(4)
        {
            return Some("its boxes do not have four numbers each");
        }
        let numbers: Vec<_> =
            (0..lists[0].len()).flat_map(|at| lists.iter().map(move |list| list[at])).collect();
        let is_faulty = |&[a, b, c, d]: &[f64; 4]| match kind {
            _ if !(a + b + c + d).is_finite() => true,
            Xywh | Cxcywh => c < 0.0 || d < 0.0,
            Boxes => false,
            _ => c < a || d < b,
        };
        numbers
            .as_chunks()
            .0
            .iter()
            .any(is_faulty)
            .then_some("a box has a negative size, or lacks a number")
    })
}
