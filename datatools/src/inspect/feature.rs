//! What one feature holds, in one record or summed over many.

use std::collections::BTreeMap;

use infeed_codec::{Decoder, Encoded, Format, Options};
use infeed_formats::{Example, Feature, FeatureKind, parse_tensor};
use infeed_tensor::{DType, Size};
use serde::Serialize;

use crate::raw::RawForm;
use crate::records::raw_form;

pub const RAW: &str = "raw";
const BASE64: &str = "raw as base64";
/// The most characters of a text that are shown.
const EXAMPLE_LEN: usize = 40;

/// One feature in an [`InspectReport`](crate::InspectReport). A pair is the least and the most.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct InspectedFeature {
    /// The feature's name.
    pub name: String,
    /// The records in which it is of each type: `int`, `float`, `bytes`, or `none` for no list.
    pub types: BTreeMap<String, u64>,
    /// The values in a record.
    pub length: [usize; 2],
    /// The steps in a record, if it is a `SequenceExample`'s list.
    pub steps: Option<[usize; 2]>,
    /// Its numbers.
    pub range: Option<[f64; 2]>,
    /// The size of its byte strings.
    pub bytes: Option<[usize; 2]>,
    /// How many of them are an `image`, `text`, a `tensor`, `empty`, or other `binary` data.
    pub content: BTreeMap<String, u64>,
    /// Its images.
    pub images: Option<InspectedImages>,
    /// The element type of its serialised tensors or raw pixels, or the one that TFDS declares.
    pub dtype: Option<String>,
    /// Their shape, with -1 for an axis that varies.
    pub shape: Option<Vec<i64>>,
    /// The start of its first text.
    pub example: Option<String>,
    #[serde(skip)]
    pub(super) is_shape_guessed: bool,
    #[serde(skip)]
    pub(super) is_channels_first: bool,
    /// Whether its images hold floats or wide integers, as depth maps do.
    #[serde(skip)]
    pub(super) holds_quantities: bool,
    /// The values in each step, if all have as many.
    #[serde(skip)]
    pub(super) step_length: Option<usize>,
}

/// The images of an [`InspectedFeature`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct InspectedImages {
    /// How many are of each format, such as `JPEG`, `PNG` or `raw`.
    pub formats: BTreeMap<String, u64>,
    /// The least and the greatest height.
    pub height: [usize; 2],
    /// The least and the greatest width.
    pub width: [usize; 2],
    /// The fewest and the most channels.
    pub channels: [usize; 2],
}

fn open<'a>(decoder: &'a mut Decoder, bytes: &'a [u8], channels: usize) -> Option<Encoded<'a>> {
    decoder
        .open(
            bytes,
            Options { channels, keep_depth: true, max_pixels: u64::MAX, ..Options::default() },
        )
        .ok()
}

fn widen<T: PartialOrd + Copy>(a: [T; 2], b: [T; 2]) -> [T; 2] {
    [if b[0] < a[0] { b[0] } else { a[0] }, if b[1] > a[1] { b[1] } else { a[1] }]
}

fn combine<T>(a: &mut Option<T>, b: Option<T>, both: impl FnOnce(T, T) -> T) {
    *a = match (a.take(), b) {
        (Some(a), Some(b)) => Some(both(a, b)),
        (a, b) => a.or(b),
    };
}

fn sum(mut a: BTreeMap<String, u64>, b: BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    b.into_iter().for_each(|(key, count)| *a.entry(key).or_default() += count);
    a
}

impl InspectedImages {
    /// Whether one `Image` or `RawImage` field can read them all.
    pub(super) fn is_readable(&self) -> bool {
        let is_fixed = [self.height, self.width, self.channels].iter().all(|[a, b]| a == b);
        !self.formats.contains_key(BASE64)
            && (!self.formats.contains_key(RAW) || is_fixed && self.formats.len() == 1)
    }

    fn merge(self, other: Self) -> Self {
        Self {
            formats: sum(self.formats, other.formats),
            height: widen(self.height, other.height),
            width: widen(self.width, other.width),
            channels: widen(self.channels, other.channels),
        }
    }
}

impl InspectedFeature {
    pub(super) fn of(
        name: &str,
        feature: Feature,
        example: &Example,
        decoder: &mut Decoder,
    ) -> Self {
        let kind = feature.kind().map_or("none", FeatureKind::name);
        let (len, steps) = (feature.len(), feature.steps());
        let numbers = feature.ints().map(|n| n as f64).chain(feature.floats().map(f64::from));
        let mut seen = Self {
            name: name.into(),
            types: [(kind.into(), 1)].into(),
            length: [len; 2],
            steps: steps.map(|steps| [steps; 2]),
            range: numbers.filter(|number| number.is_finite()).map(|n| [n; 2]).reduce(widen),
            step_length: steps.filter(|&n| n > 0 && len.is_multiple_of(n)).map(|steps| len / steps),
            ..Self::default()
        };
        for bytes in feature.bytes() {
            let content = seen.look_inside(bytes, example, decoder);
            *seen.content.entry(content.into()).or_default() += 1;
            combine(&mut seen.bytes, Some([bytes.len(); 2]), widen);
        }
        seen
    }

    fn look_inside(
        &mut self,
        bytes: &[u8],
        example: &Example,
        decoder: &mut Decoder,
    ) -> &'static str {
        let is_printable = |text: &&str| text.chars().all(|c| !c.is_control() || c.is_whitespace());
        if bytes.is_empty() {
            "empty"
        } else if let Some((format, size, channels)) =
            open(decoder, bytes, 3).map(|it| (it.format(), it.size(), it.stored_channels()))
        {
            let is_wide = |image: Encoded| !matches!(image.dtype(), DType::UInt8 | DType::UInt16);
            self.holds_quantities |=
                format == Format::Tiff && open(decoder, bytes, channels).is_some_and(is_wide);
            self.add_image(format.name(), size, channels)
        } else if let Some(form) = raw_form(&self.name, bytes, example) {
            self.add_raw_image(form)
        } else if let Some(text) = str::from_utf8(bytes).ok().filter(is_printable) {
            self.example.get_or_insert_with(|| text.chars().take(EXAMPLE_LEN).collect());
            "text"
        } else if let (8, Ok(tensor)) = (bytes[0], parse_tensor(bytes, bytes.len() as u64 * 8)) {
            self.dtype = Some(tensor.dtype.to_string());
            self.shape = Some(tensor.shape.iter().map(|&axis| axis as i64).collect());
            "tensor"
        } else if let Some(form) = RawForm::guessed(&self.name, bytes).filter(|it| !it.is_base64) {
            self.is_shape_guessed = true;
            self.add_raw_image(form)
        } else {
            "binary"
        }
    }

    fn add_image(&mut self, format: &str, size: Size, channels: usize) -> &'static str {
        let images = InspectedImages {
            formats: [(format.into(), 1)].into(),
            height: [size.height; 2],
            width: [size.width; 2],
            channels: [channels; 2],
        };
        combine(&mut self.images, Some(images), InspectedImages::merge);
        "image"
    }

    fn add_raw_image(&mut self, form: RawForm) -> &'static str {
        self.dtype = Some(form.dtype.to_string());
        self.shape = Some(form.shape().map(|axis| axis as i64).into());
        self.is_channels_first = form.is_channels_first;
        self.add_image(if form.is_base64 { BASE64 } else { RAW }, form.size, form.channels)
    }

    pub(super) fn add_to(self, features: &mut BTreeMap<String, Self>) {
        let Some(all) = features.get_mut(&self.name) else {
            features.insert(self.name.clone(), self);
            return;
        };
        all.types = sum(std::mem::take(&mut all.types), self.types);
        all.content = sum(std::mem::take(&mut all.content), self.content);
        all.length = widen(all.length, self.length);
        combine(&mut all.steps, self.steps, widen);
        combine(&mut all.range, self.range, widen);
        combine(&mut all.bytes, self.bytes, widen);
        combine(&mut all.images, self.images, InspectedImages::merge);
        combine(&mut all.dtype, self.dtype, |first, _| first);
        combine(&mut all.example, self.example, |first, _| first);
        combine(&mut all.shape, self.shape, |a, b| {
            a.iter().zip(b).map(|(&a, b)| if a == b { a } else { -1 }).collect()
        });
        all.holds_quantities |= self.holds_quantities;
        all.is_shape_guessed |= self.is_shape_guessed;
        all.step_length.take_if(|&mut len| Some(len) != self.step_length);
    }

    /// The number of examined records that have it.
    pub fn records(&self) -> u64 {
        self.types.values().sum()
    }
}
