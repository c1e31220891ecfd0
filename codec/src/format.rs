//! File formats, told apart by their first bytes.

use std::fmt;

use image::ImageFormat;

/// A format that can be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Format {
    /// JPEG, including MPO files and motion-JPEG frames.
    Jpeg,
    /// PNG and APNG.
    Png,
    /// WebP, lossy or lossless.
    WebP,
    /// GIF.
    Gif,
    /// Windows bitmap.
    Bmp,
    /// TIFF.
    Tiff,
    /// Windows icon.
    Ico,
    /// PBM, PGM, PPM and PAM.
    Pnm,
    /// The Quite OK Image format.
    Qoi,
}

impl Format {
    /// The format that `data` starts like.
    pub fn of(data: &[u8]) -> Option<Self> {
        Some(match data {
            [0xFF, 0xD8, 0xFF, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Gif,
            [b'B', b'M', _, _, _, _, _, _, _, _, _, _, _, _, _, 0, 0, 0, ..] => Self::Bmp,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            [0, 0, 1, 0, 1..=255, 0, ..] => Self::Ico,
            [b'P', b'1'..=b'7', b' ' | b'\t' | b'\r' | b'\n' | b'#', ..] => Self::Pnm,
            [b'q', b'o', b'i', b'f', ..] => Self::Qoi,
            _ => return None,
        })
    }

    /// The name that people use.
    pub const fn name(self) -> &'static str {
        self.description().0
    }

    pub(crate) const fn in_library(self) -> ImageFormat {
        self.description().1
    }

    const fn description(self) -> (&'static str, ImageFormat) {
        match self {
            Self::Jpeg => ("JPEG", ImageFormat::Jpeg),
            Self::Png => ("PNG", ImageFormat::Png),
            Self::WebP => ("WebP", ImageFormat::WebP),
            Self::Gif => ("GIF", ImageFormat::Gif),
            Self::Bmp => ("BMP", ImageFormat::Bmp),
            Self::Tiff => ("TIFF", ImageFormat::Tiff),
            Self::Ico => ("ICO", ImageFormat::Ico),
            Self::Pnm => ("PNM", ImageFormat::Pnm),
            Self::Qoi => ("QOI", ImageFormat::Qoi),
        }
    }
}

/// The name of an image format that is not decoded, and of a program that converts it.
pub(crate) fn foreign_format(data: &[u8]) -> Option<(&'static str, &'static str)> {
    match data {
        [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] | [0xFF, 0x4F, 0xFF, 0x51, ..] => {
            Some(("JPEG 2000", "Pillow"))
        }
        [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] | [0xFF, 0x0A, ..] => Some(("JPEG XL", "djxl")),
        [0, 0, 0, len, b'f', b't', b'y', b'p', ..] => {
            let brands = data.get(8..data.len().min((*len).into()))?.as_chunks::<4>().0;
            let has = |names: &[&[u8; 4]]| brands.iter().any(|brand| names.contains(&brand));
            // An AVIF is a HEIF file too, and lists those brands as well.
            if has(&[b"avif", b"avis"]) {
                Some(("AVIF", "Pillow"))
            } else {
                has(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"])
                    .then_some(("HEIC", "Pillow and pillow-heif"))
            }
        }
        _ => None,
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
