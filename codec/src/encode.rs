//! Pixels to JPEG and PNG files, through the `image` crate.

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType as Colour, ImageEncoder};
use infeed_tensor::{DType, Pixels};

use crate::{Error, Format};

/// A baseline JPEG of `uint8` grey or RGB pixels, with a quality from 1 to 100.
pub fn encode_jpeg(pixels: Pixels, quality: u8) -> Result<Vec<u8>, Error> {
    if !(1..=100).contains(&quality) {
        return Err(Error::new(format!("JPEG quality runs from 1 to 100, but is {quality}")));
    }
    let colour = match (pixels.dtype(), pixels.channels()) {
        (DType::UInt8, 1) => Colour::L8,
        (DType::UInt8, 3) => Colour::Rgb8,
        _ => return Err(cannot_hold(Format::Jpeg, "1 or 3 channels of uint8", pixels)),
    };
    let mut file = Vec::new();
    write(JpegEncoder::new_with_quality(&mut file, quality), Format::Jpeg, pixels, colour)?;
    Ok(file)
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
    let mut file = Vec::new();
    write(PngEncoder::new(&mut file), Format::Png, pixels, colour)?;
    Ok(file)
}

fn cannot_hold(format: Format, holds: &str, pixels: Pixels) -> Error {
    Error::new(format!(
        "{format} holds {holds}, but the image has {} of {}; choose another format",
        pixels.channels(),
        pixels.dtype()
    ))
}

fn write(
    encoder: impl ImageEncoder,
    format: Format,
    pixels: Pixels,
    colour: Colour,
) -> Result<(), Error> {
    let size = pixels.size();
    let fail = |cause: &dyn std::fmt::Display| {
        Error::new(format!("a {size} image cannot be saved as {format}: {cause}"))
    };
    let width = size.width.try_into().map_err(|error| fail(&error))?;
    let height = size.height.try_into().map_err(|error| fail(&error))?;
    encoder.write_image(&pixels.to_vec(), width, height, colour).map_err(|error| fail(&error))
}
