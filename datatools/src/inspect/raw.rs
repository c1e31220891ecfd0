//! Recognising pixels that are stored with no header.

use super::{Features, InspectedFeature, InspectedImages};

pub const RAW: &str = "raw";
const DTYPES: [(&str, usize); 3] = [("uint8", 1), ("uint16", 2), ("float32", 4)];

/// Gives each such feature its shape and type, and returns notes on what was assumed.
pub fn find_raw_images(features: &mut Features) -> Vec<String> {
    let mut notes = Vec::new();
    for name in features.keys().cloned().collect::<Vec<_>>() {
        let feature = &features[&name];
        let is_known = ["image", "tensor"]
            .iter()
            .any(|&it| feature.content.get(it) > Some(&(feature.records() / 2)));
        let (Some([len, longest]), [1, 1], false) = (feature.bytes, feature.length, is_known)
        else {
            continue;
        };
        let is_binary = feature.content.contains_key("binary");
        let stated = stated_shapes(features, &name).into_iter().find_map(|shape| {
            let values =
                shape.iter().try_fold(1_usize, |product, &axis| product.checked_mul(axis))?;
            let plain =
                DTYPES.iter().find(|(_, size)| is_binary && values.checked_mul(*size) == Some(len));
            let is_base64 =
                !is_binary && values > 64 && values.div_ceil(3).checked_mul(4) == Some(len);
            plain
                .map(|&(dtype, _)| (shape, dtype, RAW))
                .or(is_base64.then_some((shape, "uint8", "base64")))
        });
        let is_named = ["image", "img", "pixel"].iter().any(|word| name.contains(word));
        let guessed = || Some((square_of(len).filter(|_| is_named && is_binary)?, "uint8", RAW));
        let Some((shape, dtype, format)) = stated.or_else(guessed).filter(|_| len == longest)
        else {
            continue;
        };
        if stated.is_none() {
            notes.push(format!(
                "the shape of {name:?} is not stored, and was guessed from its size"
            ));
        }
        if format != RAW {
            notes.push(format!(
                "{name:?} holds raw pixels as base64 text, which comes as bytes: decode each with \
                 base64.urlsafe_b64decode"
            ));
        }
        let feature = features.get_mut(&name).expect("the name is one of the keys");
        mark(feature, shape, dtype, format);
    }
    notes
}

/// Whether a stored shape starts with its channels.
pub fn is_channels_first(shape: &[i64]) -> bool {
    shape[0] < shape[1].min(shape[2]) && shape[0] <= 16
}

fn mark(feature: &mut InspectedFeature, shape: [usize; 3], dtype: &str, format: &str) {
    let stored = shape.map(|axis| axis as i64);
    let [height, width, channels] =
        if is_channels_first(&stored) { [shape[1], shape[2], shape[0]] } else { shape };
    feature.images = Some(InspectedImages {
        formats: [(format.into(), feature.records())].into(),
        height: [height; 2],
        width: [width; 2],
        channels: [channels; 2],
    });
    feature.content = [(format.into(), feature.records())].into();
    (feature.shape, feature.dtype, feature.example) =
        (Some(stored.into()), Some(dtype.into()), None);
}

/// The shapes that other features suggest for `name`.
fn stated_shapes(features: &Features, name: &str) -> Vec<[usize; 3]> {
    let mut shapes = Vec::new();
    for prefix in [&format!("{name}_"), &format!("{name}/"), "image/", "image_", ""] {
        let get = |key: &str| -> Option<Vec<usize>> {
            let constant = features.get(&format!("{prefix}{key}"))?.constant.as_ref()?;
            constant.iter().map(|&number| usize::try_from(number).ok().filter(|&n| n > 0)).collect()
        };
        match get("shape").or_else(|| Some([get("height")?, get("width")?].concat())).as_deref() {
            Some(&[a, b, c]) => shapes.push([a, b, c]),
            Some(&[height, width]) => {
                let channels = get("channels").or_else(|| get("depth")).unwrap_or(vec![3, 1, 4]);
                shapes.extend(channels.into_iter().map(|channels| [height, width, channels]));
            }
            _ => {}
        }
    }
    shapes
}

fn square_of(len: usize) -> Option<[usize; 3]> {
    [3, 1, 6, 2, 5, 7].into_iter().find_map(|channels| {
        let side = (len / channels).isqrt();
        (side >= 16 && side * side * channels == len).then_some([side, side, channels])
    })
}
