//! Any bytes as a JPEG, a PNG or a WebP. Every way of decoding them must have the same outcome.
#![no_main]

use infeed_codec::{Decoder, Format, Request};
use infeed_fuzz::jpeg::{decode, options, request};
use infeed_tensor::{DType, Pixels, Rect, Size};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Some(&choices) = file.last_chunk() else { return };
    let file = &match Format::of(file) {
        Some(Format::Jpeg | Format::WebP) => file.to_vec(),
        Some(Format::Png) => with_right_crcs(file),
        _ => return,
    };
    let mut decoder = Decoder::new();
    let Ok(image) = decoder.open(file, options()) else { return };
    let (size, is_seekable) = (image.size(), image.uses_seek_points());
    let has_coefficients = image.memory_needed_for_coefficients() > 0;
    let part = request(size, image.max_reduction(), choices);
    let size = Size::new(size.height.div_ceil(part.reduction), size.width.div_ceil(part.reduction));

    let whole = decode(Decoder::new(), file, &Request { region: Rect::whole(size), ..part });
    let portable = decode(Decoder::portable(), file, &part);
    let Ok((pixels, seek_points)) = whole else { return assert!(portable.is_err()) };
    let expected = Pixels::packed(&pixels, DType::UInt8, size, 3).crop(part.region).to_vec();
    assert!(portable.unwrap() == (expected.clone(), seek_points.clone()));

    if is_seekable {
        let part = Request { seek_points: seek_points.as_deref(), ..part };
        assert!(decode(Decoder::new(), file, &part).unwrap() == (expected, None));
        match choices[0] % 8 {
            0 if has_coefficients => {
                assert!(image.decode_ycbcr(&Request { reduction: 1, ..part }).is_ok())
            }
            1 if has_coefficients => assert!(image.coefficients(part.seek_points).is_ok()),
            _ => {}
        }
    }
});

/// Otherwise almost no change to a PNG would get past them.
fn with_right_crcs(png: &[u8]) -> Vec<u8> {
    let (mut copy, mut at) = (png.to_vec(), 8);
    while let Some(&len) = png.get(at..).and_then(<[u8]>::first_chunk) {
        let end = at + 8 + u32::from_be_bytes(len) as usize;
        if let Some(crc) = copy.get_mut(end..end + 4) {
            crc.copy_from_slice(&crc32fast::hash(&png[at + 4..end]).to_be_bytes());
        }
        at = end + 4;
    }
    copy
}
