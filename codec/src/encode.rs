//! Pixels to JPEG and PNG files.

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType as Colour, ImageEncoder};
use infeed_simd::Isa;
use infeed_tensor::{DType, Pixels};

use crate::{Error, Format, jpeg};

/// A baseline JPEG of `uint8` grey or RGB pixels, with a quality from 1 to 100. Colour is
/// kept at half resolution, as libjpeg does by default.
pub fn encode_jpeg(pixels: Pixels, quality: u8) -> Result<Vec<u8>, Error> {
    if !(1..=100).contains(&quality) {
        return Err(Error::new(format!("JPEG quality runs from 1 to 100, but is {quality}")));
    }
    if pixels.dtype() != DType::UInt8 || !matches!(pixels.channels(), 1 | 3) {
        return Err(cannot_hold(Format::Jpeg, "1 or 3 channels of uint8", pixels));
    }
    sides::<u16>(pixels, Format::Jpeg)?;
    Ok(jpeg::encode(pixels, quality, Isa::detect()))
}

/// A PNG of `uint8` or `uint16` pixels with one to four channels.
pub fn encode_png(pixels: Pixels) -> Result<Vec<u8>, Error> {
    let colour = match (pixels.dtype(), pixels.channels()) {
        (DType::UInt8, n @ 1..=4) => [Colour::L8, Colour::La8, Colour::Rgb8, Colour::Rgba8][n - 1],
        (DType::UInt16, n @ 1..=4) => {
            [Colour::L16, Colour::La16, Colour::Rgb16, Colour::Rgba16][n - 1]
        }
        _ => return Err(cannot_hold(Format::Png, "1 to 4 channels of uint8 or uint16", pixels)),
    };
    let (width, height) = sides(pixels, Format::Png)?;
    let mut file = Vec::new();
    (PngEncoder::new(&mut file).write_image(&pixels.to_vec(), width, height, colour))
        .map_err(|error| cannot_save(pixels, Format::Png, error))?;
    Ok(file)
}

fn cannot_hold(format: Format, holds: &str, pixels: Pixels) -> Error {
    Error::new(format!(
        "{format} holds {holds}, but the image has {} of {}; choose another format",
        pixels.channels(),
        pixels.dtype()
    ))
}

/// The width and the height, in the type that the format stores them in.
fn sides<T: TryFrom<usize>>(pixels: Pixels, format: Format) -> Result<(T, T), Error> {
    let side = |len: usize| {
        let fitting = len.try_into().ok().filter(|_| len > 0);
        fitting.ok_or_else(|| cannot_save(pixels, format, "a side is empty or too long"))
    };
    Ok((side(pixels.size().width)?, side(pixels.size().height)?))
}

fn cannot_save(pixels: Pixels, format: Format, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("a {} image cannot be saved as {format}: {cause}", pixels.size()))
}
