//! What could change about a pipeline without changing what it means, so that advice is safe.
//!
//! It reads the spec's stored form, and takes any field, op or setting that it does not know as a
//! reason to give no advice.

use infeed::Pipeline;
use infeed::internal::memory_share;
use serde_json::Value;

use super::report::FieldReport;

/// Fields that hold no pixels, and no coordinates that we know of.
const PLAIN_FIELDS: [&str; 6] = ["Int", "Float", "Tensor", "Bytes", "Text", "TokenMask"];
/// Ops that do the same at any size.
const TURNS: [&str; 4] =
    ["RandomHorizontalFlip", "RandomVerticalFlip", "RandomDihedral", "TurnIfTall"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leeway {
    /// The shorter side to which the stored images could shrink, if all are resized anyway.
    pub shorter_side: Option<usize>,
    /// The fields that could travel as `uint8`, for the step to normalise.
    pub uint8: Vec<String>,
    /// What the sample cache could keep, if it would spare any decoding.
    pub cache: Option<Cacheable>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cacheable {
    /// For each record.
    pub bytes: usize,
    /// Whether samples are kept finished, which spares their ops too.
    pub is_finished: bool,
    /// The memory that the process could give it.
    pub room: usize,
}

impl Leeway {
    /// `stored_pixels` is the mean for a record, over all its encoded images.
    pub fn of(pipeline: &Pipeline, stored_in_8_bits: bool, stored_pixels: usize) -> Self {
        let spec = serde_json::to_value(pipeline).unwrap_or_default();
        let fields = || spec["fields"].as_object().into_iter().flatten();
        let is_plain = |field: &Value| PLAIN_FIELDS.iter().any(|&kind| field["type"] == kind);
        let images = || fields().map(|(_, field)| field).filter(|field| !is_plain(field));
        // A field of bytes may be the image's own file, for a function to decode.
        let is_read_whole = |image: &Value| {
            fields().any(|(_, it)| is_plain(it) && it["feature"] == image["feature"])
        };
        let is_fitted =
            |image: &Value| !(spec["aspect_buckets"].is_null() && image["patches"].is_null());
        let may_shrink = |image: &Value| !is_read_whole(image) && !is_fitted(image);
        let sides = images().map(|image| needed_side(image).filter(|_| may_shrink(image)));
        let uint8 = fields().filter(|(_, field)| fits_uint8(field, stored_in_8_bits));
        let is_finished = !pipeline.has_random_ops();
        let bytes = if !spec["pack"].is_null() {
            None
        } else if is_finished {
            let batch =
                pipeline.possible_shapes()[0].iter().map(|it| FieldReport::from(it).bytes());
            Some(batch.sum::<usize>() / pipeline.batch_size())
        } else {
            let decoded = images().filter(|it| it["type"] == "Image" && it["reduced_idct"] != true);
            decoded.map(|image| stored_pixels * decoded_pixel_len(image)).max()
        };
        let room = memory_share() / 2;
        Self {
            cache: bytes.filter(|&it| it > 0).map(|bytes| Cacheable { bytes, is_finished, room }),
            shorter_side: sides.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max()),
            uint8: uint8.map(|(name, _)| name.clone()).collect(),
        }
    }
}

fn ops(field: &Value) -> &[Value] {
    field["ops"].as_array().map_or(&[], Vec::as_slice)
}

fn decoded_pixel_len(image: &Value) -> usize {
    let stacked = image["feature"].as_array().map_or(1, Vec::len);
    let channels = image["channels"].as_u64().or(image["shape"][2].as_u64());
    let each = channels.map_or(if stacked > 1 { 1 } else { 3 }, |all| all as usize / stacked);
    each * if is_rgb_image(image) { 1 } else { size_of::<f32>() }
}

fn is_rgb_image(field: &Value) -> bool {
    field["type"] == "Image" && field["colorspace"].is_null()
}

/// The stored side that an image needs, if it is resized before its size can matter.
fn needed_side(field: &Value) -> Option<usize> {
    if !is_rgb_image(field) || !field["shape"].is_null() {
        return None;
    }
    let first = ops(field).iter().find(|op| !TURNS.iter().any(|&turn| op["op"] == turn))?;
    let listed = first["size"].as_array().into_iter().flatten();
    let side = listed.chain([&first["size"]]).filter_map(Value::as_u64).max()? as usize;
    match first["op"].as_str()? {
        // Blending would invent labels where the pixels are such.
        _ if first["interpolation"] == "nearest" => None,
        "Resize" | "Letterbox" => Some(side),
        // The usual margin for crops: 256 pixels stored for 224 used.
        "RandomResizedCrop" | "InceptionCrop" => Some((side * 8).div_ceil(7).next_multiple_of(16)),
        _ => None,
    }
}

/// Whether the values are those of 8-bit pixels, but for a last `Normalize`.
fn fits_uint8(field: &Value, stored_in_8_bits: bool) -> bool {
    let is_raw_uint8 = field["type"] == "RawImage"
        && (field["stored_dtype"].is_null() || field["stored_dtype"] == "uint8");
    let ops = match ops(field) {
        [before @ .., last] if last["op"] == "Normalize" => before,
        all => all,
    };
    let leaves_the_range = |op: &Value| {
        ["Normalize", "Standardize", "RandomGainBias"].iter().any(|&name| op["op"] == name)
            || op["clip"] == false
    };
    (is_raw_uint8 || is_rgb_image(field) && stored_in_8_bits) && !ops.iter().any(leaves_the_range)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leeway(image: &str, others: &str, stored_in_8_bits: bool) -> Leeway {
        let spec = format!(
            "batch_size = 2\ndataset.tfrecord = 'unread'\n{others}\n[fields.x]\nfeature = 'x'\n{image}"
        );
        Leeway::of(&Pipeline::from_toml(&spec).unwrap(), stored_in_8_bits, 1000)
    }

    #[test]
    fn the_cache_keeps_finished_samples_unless_an_op_is_random() {
        let kept = |image: &str| {
            let cache = leeway(&format!("type = 'Image'\n{image}"), "", true).cache;
            cache.map(|it| (it.bytes, it.is_finished))
        };
        let random = "ops = [{ op = 'RandomResizedCrop', size = 8 }]";
        assert_eq!(kept("ops = [{ op = 'CenterCrop', size = 8 }]"), Some((8 * 8 * 3, true)));
        assert_eq!(kept(random), Some((3000, false)));
        assert_eq!(kept(&format!("channels = 1\n{random}")), Some((1000, false)));
        assert_eq!(kept(&format!("reduced_idct = true\n{random}")), None);
    }

    fn image(ops: &str) -> String {
        format!("type = 'Image'\ndtype = 'float32'\nops = [{ops}]")
    }

    const CROP: &str = "{op = 'RandomResizedCrop', size = 224}";
    const NORMALIZE: &str = "{op = 'Normalize', mean = 0.5, std = 0.25}";

    #[test]
    fn stored_images_may_shrink_only_to_what_the_first_resize_needs() {
        let side = |image: &str, others| leeway(image, others, true).shorter_side;
        for (ops, expected) in [
            (CROP, Some(256)),
            ("{op = 'Resize', size = 512}, {op = 'RandomCrop', size = 64}", Some(512)),
            ("{op = 'TurnIfTall'}, {op = 'Resize', size = [100, 300]}", Some(300)),
            ("{op = 'RandomCrop', size = 224}", None),
            ("{op = 'CenterCrop', size = 400}, {op = 'Resize', size = [64, 64]}", None),
            ("{op = 'Resize', size = [64, 64], interpolation = 'nearest'}", None),
        ] {
            assert_eq!(side(&image(ops), ""), expected, "{ops}");
        }
        for setting in ["shape = [512, 512, 3]", "colorspace = 'ycbcr'"] {
            assert_eq!(side(&format!("{setting}\n{}", image(CROP)), ""), None, "{setting}");
        }
        for (other, expected) in [
            ("fields.y = {type = 'Int', feature = 'y'}", Some(256)),
            (
                "fields.y = {type = 'Image', feature = 'x', ops = [{op = 'Letterbox', size = 384}]}",
                Some(384),
            ),
            (
                "fields.y = {type = 'Image', feature = 'x', ops = [{op = 'RandomCrop', size = 96}]}",
                None,
            ),
            ("fields.y = {type = 'Mask', feature = 'y', follows = 'x'}", None),
            ("fields.y = {type = 'Bytes', feature = 'x'}", None),
        ] {
            assert_eq!(side(&image(CROP), other), expected, "{other}");
        }
    }

    #[test]
    fn uint8_is_only_for_values_that_it_can_hold() {
        let fits = |image: &str, is_8_bit| leeway(image, "", is_8_bit).uint8 == ["x"];
        let raw = "type = 'RawImage'\nshape = [8, 8, 6]\ndtype = 'float32'";
        assert!(fits(&image(CROP), true) && fits(&image(&format!("{CROP}, {NORMALIZE}")), true));
        assert!(fits(raw, true) && !fits(&format!("{raw}\nstored_dtype = 'uint16'"), true));
        assert!(!fits(&image(CROP), false));
        assert!(!fits(&format!("colorspace = 'ycbcr'\n{}", image(CROP)), true));
        for last in [
            "{op = 'Standardize'}".into(),
            "{op = 'GaussianNoise', clip = false}".into(),
            format!("{NORMALIZE}, {{op = 'RandomErasing'}}"),
        ] {
            assert!(!fits(&image(&format!("{CROP}, {last}")), true), "{last}");
        }
    }
}
