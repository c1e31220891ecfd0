//! The orientation tag is found in each place where Pillow looks for it.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageFormat, RgbImage};
use infeed_codec::Options;

use crate::support::{Random, whole, whole_with};

const UPRIGHT: Options = Options {
    channels: 3,
    max_pixels: 1 << 16,
    apply_exif_orientation: true,
    keep_depth: false,
    labels: false,
};

fn saved(format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(vec![]);
    let picture = RgbImage::from_fn(5, 3, |x, y| [x as u8 * 50, y as u8 * 90, 7].into());
    picture.write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn short(tag: u8) -> Vec<u8> {
    [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[tag][..], &[0; 7]].concat()
}

fn long(tag: u8) -> Vec<u8> {
    [b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x04\0\0\0\x01\0\0\0", &[tag][..], &[0; 4]].concat()
}

fn prefixed(exif: &[u8]) -> Vec<u8> {
    [b"Exif\0\0", exif].concat()
}

fn jpeg(segments: &[&[u8]]) -> Vec<u8> {
    let mut file = saved(ImageFormat::Jpeg);
    for body in segments.iter().rev() {
        file.splice(2..2, [&[0xFF, 0xE1], &(body.len() as u16 + 2).to_be_bytes(), *body].concat());
    }
    file
}

/// With a chunk after the pixels.
fn png(parts: &[&[u8]]) -> Vec<u8> {
    let (mut file, chunk) = (saved(ImageFormat::Png), parts.concat());
    let [len, crc] = [chunk.len() as u32 - 4, crc32fast::hash(&chunk)].map(u32::to_be_bytes);
    let end = file.len() - 12;
    file.splice(end..end, [&len, &chunk[..], &crc].concat());
    file
}

fn webp(name: &[u8; 4], data: &[u8]) -> Vec<u8> {
    let flags = if name == b"EXIF" { 8 } else { 4 };
    let header = [b"WEBPVP8X\x0A\0\0\0", &[flags, 0, 0, 0, 4, 0, 0, 2, 0, 0][..]].concat();
    let (len, padding) = ((data.len() as u32).to_le_bytes(), vec![0; data.len() % 2]);
    let body = [&header, &saved(ImageFormat::WebP)[12..], name, &len, data, &padding].concat();
    [b"RIFF", &(body.len() as u32).to_le_bytes(), &body[..]].concat()
}

fn deflated(text: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(vec![], Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn files(tag: u8) -> [Vec<u8>; 13] {
    let attribute = format!(r#"<rdf:Description tiff:Orientation="{tag}"/>"#).into_bytes();
    let element = format!("<tiff:Orientation>{tag}</tiff:Orientation>").into_bytes();
    let xmp = |text: &[u8]| [b"http://ns.adobe.com/xap/1.0/\0", text].concat();
    let hex: Vec<_> = prefixed(&short(tag)).iter().map(|byte| format!("{byte:02x}")).collect();
    let profile = format!("\nexif\n      32\n{}\n{}\n", hex[..9].concat(), hex[9..].concat());
    [
        jpeg(&[&prefixed(&short(tag))]),
        jpeg(&[&prefixed(&long(tag))]),
        jpeg(&[&prefixed(&long(tag)[..9]), &prefixed(&long(tag)[9..])]),
        jpeg(&[&prefixed(b"II*\0\x08\0\0\0\0\0"), &xmp(&attribute)]),
        jpeg(&[&xmp(b"<tiff:Orientation>3<"), &prefixed(&short(tag))]),
        png(&[b"eXIf", &short(tag)]),
        png(&[b"tEXtexif\0", &prefixed(&long(tag))]),
        png(&[b"zTXtRaw profile type exif\0\0", &deflated(profile.as_bytes())]),
        png(&[b"iTXtXML:com.adobe.xmp\0\0\0\0\0", &element]),
        png(&[b"iTXtXML:com.adobe.xmp\0\x01\0en\0\0", &deflated(&attribute)]),
        webp(b"EXIF", &short(tag)),
        webp(b"EXIF", &prefixed(&long(tag))),
        webp(b"XMP ", &element),
    ]
}

#[test]
fn every_orientation_is_found_in_every_place() {
    for tag in 0..=9 {
        for (index, file) in files(tag).iter().enumerate() {
            let stored = RgbImage::from_raw(5, 3, whole(file).unwrap().bytes).unwrap();
            let mut expected = DynamicImage::from(stored);
            expected.apply_orientation(
                Orientation::from_exif(tag).unwrap_or(Orientation::NoTransforms),
            );
            let turned = whole_with(file, UPRIGHT).unwrap();
            assert_eq!(turned.size.width, expected.width() as usize, "file {index}, tag {tag}");
            assert_eq!(turned.bytes, expected.as_bytes(), "file {index}, tag {tag}");
        }
    }
}

#[test]
fn broken_metadata_is_no_error() {
    let mut random = Random(6);
    for _ in 0..500 {
        let mut exif = long(6);
        let at = random.below(exif.len());
        exif[at] = random.pick(&[0, 1, 5, 16, b'+', 255]);
        exif.truncate(exif.len() - random.below(8));
        whole_with(&jpeg(&[&prefixed(&exif)]), UPRIGHT).unwrap();
    }
}
