//! Recognising pixels that are stored with no header, from the features beside them.

use std::borrow::Cow;

use infeed_tensor::{DType, Size};

/// How a byte string holds an image.
#[derive(Clone, Copy, Debug)]
pub struct RawForm {
    pub size: Size,
    pub channels: usize,
    pub dtype: DType,
    pub is_channels_first: bool,
    /// As tensorflow-recorder writes them.
    pub is_base64: bool,
}

impl RawForm {
    /// The form that fits `bytes` and a shape in the record, whose lists of integers `ints` gives.
    pub fn stated(
        name: &str,
        bytes: &[u8],
        ints: impl Fn(&str) -> Option<Vec<i64>>,
    ) -> Option<Self> {
        // Anything shorter may fit by chance.
        if bytes.len() < 48 {
            return None;
        }
        [&format!("{name}_"), &format!("{name}/"), "image/", "image_", ""].iter().find_map(
            |prefix| {
                let get = |key: &str| -> Option<Vec<usize>> {
                    let numbers = ints(&format!("{prefix}{key}"))?.into_iter();
                    numbers.map(|number| usize::try_from(number).ok().filter(|&n| n > 0)).collect()
                };
                match get("shape").or_else(|| Some([get("height")?, get("width")?].concat()))?[..] {
                    [c, h, w] if c < h.min(w) && c <= 16 => Self::fitting(bytes, [h, w, c], true),
                    [h, w, c] => Self::fitting(bytes, [h, w, c], false),
                    [h, w] => {
                        let channels =
                            get("channels").or_else(|| get("depth")).unwrap_or(vec![3, 1, 4]);
                        channels.into_iter().find_map(|c| Self::fitting(bytes, [h, w, c], false))
                    }
                    _ => None,
                }
            },
        )
    }

    /// A square of bytes, if the feature's name suggests an image and its size allows one.
    pub fn guessed(name: &str, bytes: &[u8]) -> Option<Self> {
        ["image", "img", "pixel"].iter().find(|&word| name.contains(word))?;
        [3, 1, 6, 2, 5, 7].into_iter().find_map(|channels| {
            let side = Some((bytes.len() / channels).isqrt()).filter(|&side| side >= 16)?;
            Self::fitting(bytes, [side, side, channels], false)
        })
    }

    fn fitting(
        bytes: &[u8],
        [height, width, channels]: [usize; 3],
        is_channels_first: bool,
    ) -> Option<Self> {
        let size = Size::new(height, width);
        let values = size.area().checked_mul(channels).filter(|&values| values <= bytes.len())?;
        let form = |dtype, is_base64| Self { size, channels, dtype, is_channels_first, is_base64 };
        let mut dtypes = [DType::UInt8, DType::UInt16, DType::Float32].into_iter();
        let is_base64 = || {
            values.div_ceil(3) * 4 == bytes.len() && bytes.iter().all(|&it| sextet(it).is_some())
        };
        let plain = dtypes.find(|dtype| values * dtype.size() == bytes.len());
        plain
            .map(|dtype| form(dtype, false))
            .or_else(|| is_base64().then(|| form(DType::UInt8, true)))
    }

    /// The shape as it is stored.
    pub fn shape(&self) -> [usize; 3] {
        let Size { height, width } = self.size;
        if self.is_channels_first {
            [self.channels, height, width]
        } else {
            [height, width, self.channels]
        }
    }

    /// The pixels as rows of interleaved channels.
    pub fn unpack<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let (area, value_len) = (self.size.area(), self.dtype.size());
        let mut pixels = Cow::Borrowed(bytes);
        if self.is_base64 {
            let decode = |four: &[u8]| {
                let word = four.iter().fold(0, |word, &it| word << 6 | sextet(it).unwrap_or(0));
                word.to_be_bytes().into_iter().skip(1)
            };
            pixels = bytes.chunks(4).flat_map(decode).take(area * self.channels).collect();
        }
        if self.is_channels_first {
            let order =
                (0..area).flat_map(|at| (0..self.channels).map(move |plane| plane * area + at));
            pixels = order.flat_map(|at| &pixels[at * value_len..][..value_len]).copied().collect();
        }
        pixels
    }
}

/// What a character is worth in either alphabet of base64.
fn sextet(character: u8) -> Option<u32> {
    Some(u32::from(match character {
        b'A'..=b'Z' => character - b'A',
        b'a'..=b'z' => character - b'a' + 26,
        b'0'..=b'9' => character - b'0' + 52,
        b'+' | b'-' => 62,
        b'/' | b'_' => 63,
        b'=' => 0,
        _ => return None,
    }))
}
