//! Formats other than JPEG, channels and depths, and encoding.

use std::io::Cursor;

use image::{DynamicImage, ImageFormat, RgbImage, RgbaImage};
use infeed_codec::{Decoder, Format, Options, encode_jpeg, encode_png};
use infeed_tensor::{DType, Pixels, Size};

use crate::support::{Random, check_cut_ends, check_regions, twins, whole, whole_with};

#[test]
fn formats_are_recognised_by_content_and_fail_when_cut() {
    let picture = RgbaImage::from_fn(30, 20, |x, y| [x as u8 * 8, y as u8 / 4 * 50, 7, 255].into());
    let picture = DynamicImage::from(picture);
    for format in [
        Format::Png,
        Format::WebP,
        Format::Gif,
        Format::Bmp,
        Format::Tiff,
        Format::Ico,
        Format::Pnm,
        Format::Qoi,
    ] {
        let extension = if format == Format::Pnm { "pam" } else { format.name() };
        let mut file = Cursor::new(vec![]);
        picture.write_to(&mut file, ImageFormat::from_extension(extension).unwrap()).unwrap();
        let file = file.into_inner();
        assert_eq!(Decoder::new().open(&file, Options::default()).unwrap().format(), format);
        assert!(whole(&file).unwrap().bytes == *picture.to_rgb8(), "{format}");
        check_regions(&mut twins(), &file, 1, &mut Random(5));
        let error = whole(&file[..file.len() / 2]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("the {format} image is damaged")), "{error}");
    }
}

#[test]
fn no_format_gives_other_pixels_without_its_last_bytes() {
    let mut random = Random(28);
    for _ in 0..100 {
        let levels = random.pick(&[2, 5, 256]);
        let picture =
            RgbImage::from_fn(9, 7, |_, _| [0; 3].map(|_| random.below(levels) as u8).into());
        for extension in ["jpg", "png", "webp", "gif", "bmp", "tiff", "ppm", "qoi"] {
            let mut file = Cursor::new(vec![]);
            picture.write_to(&mut file, ImageFormat::from_extension(extension).unwrap()).unwrap();
            println!("{extension}");
            check_cut_ends(file.get_ref());
        }
    }
}

#[test]
fn other_bytes_are_shown_in_the_error() {
    assert!(whole(b"<html>\n").unwrap_err().to_string().contains(r#"starting "<html>\n""#));
    assert!(whole(b"").unwrap_err().to_string().contains("no bytes"));
}

#[test]
fn formats_without_a_decoder_are_refused_by_name() {
    let starts: [(&[u8], _); 6] = [
        (b"\0\0\0\x20ftypavif\0\0\0\0avifmif1miafMA1B", "AVIF"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif", "AVIF"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x0CjP  \r\n\x87\n", "JPEG 2000"),
        (b"\xFF\x4F\xFF\x51\0\x2F", "JPEG 2000"),
        (b"\0\0\0\x0CJXL \r\n\x87\n", "JPEG XL"),
    ];
    for (start, name) in starts {
        let error = whole(start).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{name} images are not supported; save")), "{error}");
    }
    let video = whole(b"\0\0\0\x14ftypisom\0\0\0\0mp41").unwrap_err().to_string();
    assert!(video.contains("are not a JPEG"), "{video}");
}

#[test]
fn channels_convert_as_in_pillow() {
    let convert = |pixel: &[u8], channels| {
        let file = encode_png(Pixels::packed(pixel, DType::UInt8, Size::new(1, 1), pixel.len()));
        whole_with(&file.unwrap(), Options { channels, ..Options::default() }).map(|out| out.bytes)
    };
    assert_eq!(convert(&[200, 100, 50, 9], 1).unwrap(), [124]);
    assert_eq!(convert(&[200, 100, 50, 9], 2).unwrap(), [124, 9]);
    assert_eq!(convert(&[200, 100, 50, 9], 3).unwrap(), [200, 100, 50]);
    assert_eq!(convert(&[200, 100, 50], 4).unwrap(), [200, 100, 50, 255]);
    assert_eq!(convert(&[77, 9], 4).unwrap(), [77, 77, 77, 9]);
    assert_eq!(convert(&[77], 3).unwrap(), [77, 77, 77]);
    assert!(convert(&[77], 5).unwrap_err().to_string().contains("1 to 4 channels"));
}

#[test]
fn sixteen_bits_are_scaled_or_kept() {
    let values: [u16; 4] = [0, 300, 32_896, 65_535];
    let bytes = bytemuck::cast_slice(&values);
    let file = encode_png(Pixels::packed(bytes, DType::UInt16, Size::new(2, 2), 1)).unwrap();
    let grey = Options { channels: 1, ..Options::default() };
    assert_eq!(whole_with(&file, grey).unwrap().bytes, [0, 1, 128, 255]);
    let kept = whole_with(&file, Options { keep_depth: true, ..grey }).unwrap();
    assert_eq!((kept.dtype, &kept.bytes[..]), (DType::UInt16, bytes));
}

#[test]
fn jpegs_are_encoded_from_strided_pixels() {
    let bytes: Vec<u8> = (0..20 * 100).map(|at| (at % 100 / 3 + at / 100) as u8).collect();
    let pixels = Pixels::strided(&bytes, DType::UInt8, Size::new(20, 30), 3, 100);
    let decoded = whole(&encode_jpeg(pixels, 95).unwrap()).unwrap().bytes;
    assert!(decoded.iter().zip(pixels.to_vec()).all(|(a, b)| a.abs_diff(b) <= 2));

    assert!(encode_jpeg(pixels, 0).unwrap_err().to_string().contains("1 to 100"));
    let rgba = Pixels::packed(&bytes, DType::UInt8, Size::new(2, 2), 4);
    assert!(encode_jpeg(rgba, 90).unwrap_err().to_string().contains("1 or 3 channels"));
}
