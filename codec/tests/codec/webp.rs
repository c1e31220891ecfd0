//! Lossy WebP through libwebp, against the `image` crate's decoder.
#![cfg(feature = "libwebp")]
#![allow(unsafe_code)]

use infeed_codec::{Decoder, Options, Request};
use infeed_tensor::{Rect, Size};

use crate::memory::check_estimate;
use crate::support::{Picture, Random, decode, whole_with};

/// Slopes with grain, which the encoder's filters for alpha suit in different ways.
fn lossy(size: Size, has_alpha: bool, random: &mut Random) -> Vec<u8> {
    let (slopes, grain) = ([random.below(9), random.below(9)], random.pick(&[1, 3, 90]));
    let value = |at: usize| match (at / 4 / size.width, at / 4 % size.width, at % 4) {
        (_, _, 3) if !has_alpha => 255,
        (y, x, channel) => {
            (y * slopes[0] + x * slopes[1] + 70 * channel + random.below(grain)) as u8
        }
    };
    let rgba: Vec<u8> = (0..4 * size.area()).map(value).collect();
    let (width, height, quality) =
        (size.width as i32, size.height as i32, random.below(101) as f32);
    let mut file = std::ptr::null_mut();
    // SAFETY: `rgba` has these sides, and the encoder's output is copied before it is freed.
    unsafe {
        let len = libwebp_sys::WebPEncodeRGBA(
            rgba.as_ptr(),
            width,
            height,
            4 * width,
            quality,
            &mut file,
        );
        assert!(len > 0);
        let copy = std::slice::from_raw_parts(file, len).to_vec();
        libwebp_sys::WebPFree(file.cast());
        copy
    }
}

#[test]
fn regions_are_parts_of_the_other_decoders_picture() {
    let (mut random, mut decoder, mut seekable) = (Random(19), Decoder::new(), 0);
    let options = Options { channels: 4, ..Options::default() };
    for round in 0..60 {
        let limit = random.pick(&[4, 40, 160]);
        let size = Size::new(1 + random.below(limit), 1 + random.below(limit));
        let file = lossy(size, round % 2 == 0, &mut random);
        let all = whole_with(&file, options).unwrap();
        assert!(all.bytes == *image::load_from_memory(&file).unwrap().into_rgba8());
        seekable += usize::from(all.seek_points.is_some());
        for seek_points in [None, all.seek_points.as_deref()].repeat(4) {
            let request = Request { seek_points, ..Request::new(random.region(size)) };
            let part = Picture::of(decoder.open(&file, options).unwrap().decode(&request).unwrap());
            assert!(part.bytes == all.crop(request.region), "{:?} of {size}", request.region);
            assert_eq!(part.seek_points, all.seek_points.clone().filter(|_| seek_points.is_none()));
        }
        check_estimate(&file, options);
    }
    assert!(seekable > 0);
}

#[test]
fn data_that_ends_early_is_an_error_even_below_the_region() {
    let mut file = lossy(Size::new(200, 100), false, &mut Random(20));
    // The lengths of the container and of its chunk agree with the cut, so only decoding shows it.
    file.truncate(file.len() * 3 / 8 * 2);
    for at in [4, 16] {
        let len = (file.len() - at - 4) as u32;
        file[at..at + 4].copy_from_slice(&len.to_le_bytes());
    }
    let corner = Request::new(Rect::whole(Size::new(1, 1)));
    let error = decode(&mut Decoder::new(), &file, &corner).unwrap_err().to_string();
    assert!(error.starts_with("the WebP image is damaged: it is truncated"), "{error}");
}

#[test]
fn corrupt_alpha_is_the_files_fault_and_not_the_machines() {
    let mut file = lossy(Size::new(40, 40), true, &mut Random(21));
    let alpha = file.windows(4).position(|kind| kind == b"ALPH").unwrap();
    // No such method of compression exists.
    file[alpha + 8] |= 3;
    let error = whole_with(&file, Options::default()).unwrap_err();
    assert!(!error.is_limit() && error.to_string().contains("damaged"), "{error}");
}
