//! A region is the same pixels however it is decoded.

use infeed_codec::{Decoder, Options, Request};
use infeed_tensor::{Rect, Size};

use crate::support::{Random, check_regions, decode, twins, whole, whole_with};
use crate::writer::{Content, Recipe};

#[test]
fn regions_equal_the_whole_for_every_layout_and_reduction() {
    let (mut random, mut decoders) = (Random(0), twins());
    for _ in 0..400 {
        let file = Recipe::random(&mut random).write().file;
        for reduction in [1, random.pick(&[2, 4, 8])] {
            check_regions(&mut decoders, &file, reduction, &mut random);
        }
    }
}

#[test]
fn pictures_are_close_to_another_decoders() {
    for (height, width) in [(1, 1), (1, 2), (2, 1), (2, 2)] {
        let file = Recipe { luma: Size::new(height, width), ..Recipe::PHOTO }.write().file;
        let theirs = image::load_from_memory(&file).unwrap().into_rgb8().into_raw();
        let ours = whole(&file).unwrap().bytes;
        let error: usize = ours.iter().zip(&theirs).map(|(a, &b)| usize::from(a.abs_diff(b))).sum();
        assert!(error < ours.len(), "{height}x{width}: {error} in {}", ours.len());
    }
}

#[test]
fn the_widest_and_tallest_images_decode() {
    for size in [Size::new(3, 65_535), Size::new(65_535, 3)] {
        let file = Recipe { size, content: Content::Flat, ..Recipe::PHOTO }.write().file;
        check_regions(&mut twins(), &file, 1, &mut Random(1));
    }
}

#[test]
fn every_orientation_turns_whole_images_and_regions_alike() {
    let plain = Recipe { size: Size::new(21, 34), ..Recipe::PHOTO }.write().file;
    let stored = image::RgbImage::from_raw(34, 21, whole(&plain).unwrap().bytes).unwrap();
    let options = Options { apply_exif_orientation: true, ..Options::default() };
    for tag in 1..=8 {
        let exif = b"\xFF\xE1\0\x22Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
        let file = [&plain[..2], exif, &[tag, 0, 0, 0, 0, 0, 0], &plain[2..]].concat();
        let mut expected = image::DynamicImage::from(stored.clone());
        expected.apply_orientation(image::metadata::Orientation::from_exif(tag).unwrap());
        let upright = whole_with(&file, options).unwrap();
        assert!(upright.bytes == expected.as_bytes(), "orientation {tag}");
        assert!(whole(&file).unwrap().bytes == *stored, "it is ignored by default");

        let (mut decoder, region) = (Decoder::new(), Random(tag.into()).region(upright.size));
        let image = decoder.open(&file, options).unwrap();
        assert_eq!(image.max_reduction(), [8, 2, 1, 1, 8, 1, 1, 2][usize::from(tag) - 1]);
        let part = image.decode(&Request::new(region)).unwrap();
        assert_eq!(part.pixels.to_vec(), upright.crop(region));
    }
}

#[test]
fn impossible_requests_are_refused() {
    let (file, mut decoder) = (Recipe::PHOTO.write().file, Decoder::new());
    let mut refusal = |top, height, reduction| {
        let region = Rect { top, left: 0, height, width: 5 };
        decode(&mut decoder, &file, &Request { region, reduction, seek_points: None })
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(99, 2, 1).contains("not a part of the 100x150 image"));
    assert!(refusal(0, 51, 2).contains("not a part of the 50x75 image"));
    assert!(refusal(usize::MAX, 2, 1).contains("not a part"));
    assert!(refusal(0, 0, 1).contains("not empty"));
    assert!(refusal(0, 1, 3).contains("cannot be reduced by 3"));
}
