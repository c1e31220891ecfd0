//! Any bytes as a JPEG. Every way of decoding them must have the same outcome.
#![no_main]

use infeed_codec::{Decoder, Format, Request};
use infeed_fuzz::jpeg::{decode, options, request};
use infeed_tensor::{DType, Pixels, Rect, Size};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (Some(Format::Jpeg), Some(&choices)) = (Format::of(file), file.last_chunk()) else {
        return;
    };
    let mut decoder = Decoder::new();
    let Ok(image) = decoder.open(file, options()) else { return };
    let (size, is_ours) = (image.size(), image.uses_seek_points());
    let part = request(size, image.max_reduction(), choices);
    let size = Size::new(size.height.div_ceil(part.reduction), size.width.div_ceil(part.reduction));

    let whole = decode(Decoder::new(), file, &Request { region: Rect::whole(size), ..part });
    let portable = decode(Decoder::portable(), file, &part);
    let Ok((pixels, seek_points)) = whole else { return assert!(portable.is_err()) };
    let expected = Pixels::packed(&pixels, DType::UInt8, size, 3).crop(part.region).to_vec();
    assert!(portable.unwrap() == (expected.clone(), seek_points.clone()));

    if is_ours {
        let part = Request { seek_points: seek_points.as_deref(), ..part };
        assert!(decode(Decoder::new(), file, &part).unwrap() == (expected, None));
        match choices[0] % 8 {
            0 => assert!(image.decode_ycbcr(&Request { reduction: 1, ..part }).is_ok()),
            1 => assert!(image.coefficients(part.seek_points).is_ok()),
            _ => {}
        }
    }
});
