//! Finds the orientation tag wherever a file keeps it.
//!
//! The places and their order are Pillow's: EXIF first, and XMP if EXIF has no such tag. Metadata
//! that cannot be read counts as missing.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::ZlibDecoder;
use memchr::memmem;
use tiff::tags::Tag;

use crate::tiff::Directory;
use crate::{Format, Orientation, jpeg, png, riff};

const EXIF_PREFIX: &[u8] = b"Exif\0\0";
const XMP_PREFIX: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";
const TIFF_XMP: Tag = Tag::Unknown(700);
/// No more than this of a PNG's compressed text is inflated.
const MAX_TEXT_LEN: u64 = 1 << 20;

pub(crate) fn orientation(file: &[u8], format: Format) -> Orientation {
    let tag = match format {
        Format::Jpeg => in_jpeg(file),
        Format::Png => in_png(file),
        Format::WebP => in_webp(file),
        Format::Tiff => {
            in_exif(file).or_else(|| in_xmp(Directory::read(file)?.find(TIFF_XMP)?.bytes))
        }
        _ => None,
    };
    tag.map(Orientation::from_tag).unwrap_or_default()
}

fn in_exif(mut exif: &[u8]) -> Option<u64> {
    // Writers copy the prefix from JPEGs to formats that have none, and some add a second.
    while let Some(rest) = exif.strip_prefix(EXIF_PREFIX) {
        exif = rest;
    }
    Directory::read(exif)?.number(Tag::Orientation)
}

/// XMP has it as an attribute or as an element.
fn in_xmp(xmp: &[u8]) -> Option<u64> {
    const NAME: &[u8] = b"tiff:Orientation";
    memmem::find_iter(xmp, NAME).find_map(|at| match xmp[at + NAME.len()..] {
        [b'=', b'"', digit, ..] | [b'>', digit, ..] => {
            char::from(digit).to_digit(10).map(u64::from)
        }
        _ => None,
    })
}

fn in_jpeg(file: &[u8]) -> Option<u64> {
    let after =
        |prefix| jpeg::metadata_segments(file).filter_map(move |it| it.strip_prefix(prefix));
    // EXIF that is too long for one segment goes on in the next.
    let exif = after(EXIF_PREFIX).map(Cow::Borrowed).reduce(|mut exif, more| {
        exif.to_mut().extend_from_slice(&more);
        exif
    });
    exif.and_then(|exif| in_exif(&exif)).or_else(|| in_xmp(after(XMP_PREFIX).last()?))
}

fn in_webp(file: &[u8]) -> Option<u64> {
    let chunk = |kind| Some(riff::chunks(file).find(|it| it.kind == kind)?.data);
    chunk(b"EXIF").and_then(in_exif).or_else(|| in_xmp(chunk(b"XMP ")?))
}

fn in_png(file: &[u8]) -> Option<u64> {
    let chunk = png::chunks(file).filter(|(kind, _)| *kind == b"eXIf").last();
    let exif = chunk
        .map(|(_, exif)| Cow::Borrowed(exif))
        .or_else(|| png_text(file, b"exif\0"))
        .or_else(|| Some(from_raw_profile(&png_text(file, b"Raw profile type exif\0")?)?.into()));
    exif.and_then(|exif| in_exif(&exif))
        .or_else(|| in_xmp(&png_text(file, b"XML:com.adobe.xmp\0")?))
}

/// The last text that has this keyword.
fn png_text<'a>(file: &'a [u8], keyword: &[u8]) -> Option<Cow<'a, [u8]>> {
    let texts = png::chunks(file).filter_map(|(kind, data)| {
        match (kind, data.strip_prefix(keyword)?) {
            (b"tEXt", text) => Some((false, text)),
            (b"zTXt", [_, text @ ..]) => Some((true, text)),
            // A language and a translated keyword come before the text.
            (b"iTXt", [flag, _, rest @ ..]) => {
                Some((*flag != 0, rest.splitn(3, |&byte| byte == 0).nth(2)?))
            }
            _ => None,
        }
    });
    let (is_compressed, text) = texts.last()?;
    if !is_compressed {
        return Some(text.into());
    }
    let mut inflated = Vec::new();
    ZlibDecoder::new(text).take(MAX_TEXT_LEN).read_to_end(&mut inflated).ok()?;
    Some(inflated.into())
}

/// ImageMagick writes three lines of heading, and then the bytes in hexadecimal.
fn from_raw_profile(text: &[u8]) -> Option<Vec<u8>> {
    let hex = text.splitn(4, |&byte| byte == b'\n').nth(3)?;
    let mut digits = hex.iter().filter_map(|&digit| char::from(digit).to_digit(16));
    Some(std::iter::from_fn(|| Some((digits.next()? << 4 | digits.next()?) as u8)).collect())
}
