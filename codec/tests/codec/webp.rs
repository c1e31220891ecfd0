//! Lossy WebP, against libwebp's encoder and decoder.
#![allow(unsafe_code)]

use infeed_codec::{Decoder, Options, Request};
use infeed_tensor::{Rect, Size};
use libwebp_sys as libwebp;

use crate::memory::check_estimate;
use crate::support::{Picture, Random, check_cut_ends, decode, twins, whole, whole_with};

const RGBA: Options = Options {
    channels: 4,
    max_pixels: 1 << 20,
    apply_exif_orientation: false,
    keep_depth: false,
    labels: false,
};

/// Slopes with patches of grain, saved with any of the encoder's settings.
fn lossy(size: Size, has_alpha: bool, random: &mut Random) -> Vec<u8> {
    let (slopes, grain) = ([random.below(9), random.below(9)], random.pick(&[1, 3, 90, 256]));
    let value = |at: usize| match (at / 4 / size.width, at / 4 % size.width, at % 4) {
        (_, _, 3) if !has_alpha => 255,
        (y, x, _) if (y / 40 + x / 56) % 3 == 2 => 200,
        (y, x, channel) => {
            (y * slopes[0] + x * slopes[1] + 70 * channel + random.below(grain)) as u8
        }
    };
    let rgba: Vec<u8> = (0..4 * size.area()).map(value).collect();
    let mut below = |limit: usize| random.below(limit) as i32;
    let config = libwebp::WebPConfig {
        quality: below(101) as f32,
        method: below(5),
        segments: 1 + below(4),
        partitions: below(4),
        filter_strength: below(101),
        filter_sharpness: below(8),
        filter_type: below(2),
        alpha_compression: below(2),
        alpha_filtering: below(3),
        ..libwebp::WebPConfig::new().unwrap()
    };
    let mut picture = libwebp::WebPPicture::new().unwrap();
    (picture.width, picture.height) = (size.width as i32, size.height as i32);
    // SAFETY: `rgba` has these sides, the writer outlives the encoding, and its bytes are copied
    // before they are freed.
    unsafe {
        let mut writer = std::mem::zeroed();
        libwebp::WebPMemoryWriterInit(&mut writer);
        picture.writer = Some(libwebp::WebPMemoryWrite);
        picture.custom_ptr = (&raw mut writer).cast();
        libwebp::WebPPictureImportRGBA(&mut picture, rgba.as_ptr(), 4 * size.width as i32);
        assert_eq!(libwebp::WebPEncode(&config, &mut picture), 1);
        let file = std::slice::from_raw_parts(writer.mem, writer.size).to_vec();
        libwebp::WebPPictureFree(&mut picture);
        libwebp::WebPMemoryWriterClear(&mut writer);
        file
    }
}

fn decoded_by_libwebp(file: &[u8], size: Size) -> Option<Vec<u8>> {
    let (mut rgba, stride) = (vec![0; 4 * size.area()], 4 * size.width as i32);
    // SAFETY: both pointers come with the lengths of their slices.
    let written = unsafe {
        libwebp::WebPDecodeRGBAInto(
            file.as_ptr(),
            file.len(),
            rgba.as_mut_ptr(),
            rgba.len(),
            stride,
        )
    };
    (!written.is_null()).then_some(rgba)
}

fn start_of(file: &[u8], chunk: &[u8; 4]) -> usize {
    file.windows(4).position(|kind| kind == chunk).unwrap() + 8
}

#[test]
fn regions_are_parts_of_libwebps_picture() {
    let (mut random, mut decoders, mut seekable) = (Random(19), twins(), 0);
    for round in 0..150 {
        let limit = random.pick(&[4, 40, 160]);
        let size = Size::new(1 + random.below(limit), 1 + random.below(limit));
        let file = lossy(size, round % 2 == 0, &mut random);
        let all = whole_with(&file, RGBA).unwrap();
        assert!(all.bytes == decoded_by_libwebp(&file, size).unwrap(), "round {round}");
        seekable += usize::from(all.seek_points.is_some());
        for decoder in &mut decoders {
            for seek_points in [None, all.seek_points.as_deref()].repeat(2) {
                let request = Request { seek_points, ..Request::new(random.region(size)) };
                let part =
                    Picture::of(decoder.open(&file, RGBA).unwrap().decode(&request).unwrap());
                assert!(part.bytes == all.crop(request.region), "{:?} of {size}", request.region);
                assert_eq!(
                    part.seek_points,
                    all.seek_points.clone().filter(|_| seek_points.is_none())
                );
            }
        }
        check_estimate(&file, RGBA);
    }
    assert!(seekable > 0);
}

#[test]
fn every_prediction_of_alpha_gives_libwebps() {
    let (mut random, size) = (Random(23), Size::new(19, 27));
    for prediction in (0..4).cycle().take(24) {
        let mut file = lossy(size, true, &mut random);
        let methods = start_of(&file, b"ALPH");
        file[methods] = file[methods] & !12 | prediction << 2;
        assert!(whole_with(&file, RGBA).unwrap().bytes == decoded_by_libwebp(&file, size).unwrap());
    }
}

/// Any bools are a header, so this reaches the settings that libwebp's encoder never chooses.
#[test]
fn changed_headers_give_libwebps_picture_or_one_error_for_every_region() {
    let (mut random, size, mut compared) = (Random(24), Size::new(40, 40), 0);
    let corner = Request::new(Rect::whole(Size::new(1, 1)));
    for _ in 0..40 {
        let sound = lossy(size, false, &mut random);
        for _ in 0..25 {
            let mut file = sound.clone();
            file[start_of(&sound, b"VP8 ") + 10 + random.below(14)] = random.below(255) as u8;
            // Only the first macroblocks get tokens, so that no large value overflows.
            let tag = u32::from_le_bytes(*file[start_of(&sound, b"VP8 ")..].first_chunk().unwrap());
            file.truncate(file.len().min(30 + (tag as usize >> 5) % (1 << 19) + 12));
            file.resize(file.len() + 2000, 0);
            set_lengths(&mut file);
            let ours = whole_with(&file, RGBA);
            assert_eq!(ours.is_ok(), decode(&mut Decoder::new(), &file, &corner).is_ok());
            if let Some(theirs) = decoded_by_libwebp(&file, size) {
                assert!(ours.unwrap().bytes == theirs);
                compared += 1;
            }
        }
    }
    assert!(compared > 300, "{compared}");
}

/// Makes the container and its only chunk end with the file.
fn set_lengths(file: &mut [u8]) {
    for at in [4, 16] {
        let len = (file.len() - at - 4) as u32;
        file[at..at + 4].copy_from_slice(&len.to_le_bytes());
    }
}

#[test]
fn data_that_ends_early_is_an_error_even_below_the_region() {
    let file = lossy(Size::new(200, 100), false, &mut Random(20));
    let corner = Request::new(Rect::whole(Size::new(1, 1)));
    for len in (30..file.len() * 9 / 10).step_by(file.len() / 40) {
        let mut cut = file[..len].to_vec();
        assert!(whole(&cut).is_err());
        // Now only decoding shows it.
        set_lengths(&mut cut);
        let error = decode(&mut Decoder::new(), &cut, &corner).unwrap_err().to_string();
        assert!(error.starts_with("the WebP image is damaged: it is truncated"), "{error}");
    }
}

#[test]
fn a_missing_byte_of_padding_is_no_damage_but_a_missing_chunk_is() {
    let mut file = lossy(Size::new(40, 40), false, &mut Random(26));
    let (expected, len) = (whole(&file).unwrap().bytes, file.len());
    file.extend([0, 0]);
    set_lengths(&mut file);
    assert!(whole(&file[..len + 1]).unwrap().bytes == expected);

    let file = lossy(Size::new(40, 40), true, &mut Random(27));
    let [flags, alpha] = [b"VP8X", b"ALPH"].map(|chunk| start_of(&file, chunk));
    for (at, byte) in [(flags, file[flags] | 8), (alpha - 8, b'B')] {
        let mut file = file.clone();
        file[at] = byte;
        assert!(whole(&file).is_err());
    }
}

#[test]
fn corrupt_alpha_is_the_files_fault_and_not_the_machines() {
    let mut file = lossy(Size::new(40, 40), true, &mut Random(21));
    let methods = start_of(&file, b"ALPH");
    // No such method of compression exists.
    file[methods] |= 3;
    let error = whole(&file).unwrap_err();
    assert!(!error.is_limit() && error.to_string().contains("damaged"), "{error}");
}

#[test]
fn a_file_that_lacks_its_last_bytes_never_gives_other_pixels() {
    for seed in 0..200 {
        check_cut_ends(&lossy(Size::new(24, 24), false, &mut Random(100 + seed)));
    }
}
