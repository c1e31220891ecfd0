//! Requests and decoding, for the JPEG targets.

use infeed_codec::{Decoder, Error, Options, Request};
use infeed_tensor::{Rect, Size};

/// Small images keep the fuzzer fast.
pub fn options() -> Options {
    Options { max_pixels: 1 << 16, ..Options::default() }
}

/// A region of an image of `size`, and a reduction up to `most`, from five arbitrary bytes.
pub fn request(size: Size, most: usize, choices: [u8; 5]) -> Request<'static> {
    let [top, left, height, width, reduction] = choices.map(usize::from);
    let reduction = most.min(1 << (reduction % 8).saturating_sub(4));
    let (rows, columns) = (size.height.div_ceil(reduction), size.width.div_ceil(reduction));
    let (top, left) = (top * rows / 256, left * columns / 256);
    let (height, width) = (1 + height * (rows - top) / 256, 1 + width * (columns - left) / 256);
    Request { region: Rect { top, left, height, width }, reduction, seek_points: None }
}

/// Pixels, and new seek points.
pub type Outcome = Result<(Vec<u8>, Option<Vec<u8>>), Error>;

/// Decodes with a fresh decoder, whose buffers are exactly as large as this request needs, so
/// that the sanitizer sees any access beyond them.
pub fn decode(mut decoder: Decoder, file: &[u8], request: &Request) -> Outcome {
    let decoded = decoder.open(file, options())?.decode(request)?;
    Ok((decoded.pixels.to_vec(), decoded.new_seek_points.map(<[u8]>::to_vec)))
}
