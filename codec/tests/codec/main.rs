//! Tests of decoding and encoding through the public API.

use infeed_codec::{Decoder, Options, Request, encode_jpeg, encode_png};
use infeed_tensor::{DType, Pixels, Rect, Size};

#[test]
fn encoded_images_decode_again() {
    let size = Size::new(20, 30);
    let bytes: Vec<u8> = (0..size.area() * 3).map(|i| (i / 9) as u8).collect();
    let pixels = Pixels::packed(&bytes, DType::UInt8, size, 3);
    let region = Rect { top: 3, left: 4, height: 10, width: 11 };
    for (file, tolerance) in [(encode_png(pixels), 0), (encode_jpeg(pixels, 95), 4)] {
        let (mut decoder, file) = (Decoder::new(), file.unwrap());
        let image = decoder.open(&file, Options::default()).unwrap();
        let decoded = image.decode(&Request::new(region)).unwrap().pixels.to_vec();
        let expected = pixels.crop(region).to_vec();
        assert!(decoded.iter().zip(expected).all(|(a, b)| a.abs_diff(b) <= tolerance));
        let cut = decoder.open(&file[..file.len() - 30], Options::default());
        assert!(cut.and_then(|image| image.decode(&Request::new(region))).is_err());
    }
}
