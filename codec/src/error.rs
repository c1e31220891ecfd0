//! Why an image cannot be decoded or encoded.

use std::fmt::Display;

use crate::Format;
use crate::format::foreign_format;

/// The cause and the way out. The caller knows the file and the record, and adds them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    is_limit: bool,
    is_out_of_memory: bool,
}

impl Error {
    /// Whether the image may be sound, but is larger than allowed or than memory can hold.
    pub fn is_limit(&self) -> bool {
        self.is_limit
    }

    /// Whether the machine is at fault, and not the image.
    pub fn is_out_of_memory(&self) -> bool {
        self.is_out_of_memory
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_limit: false, is_out_of_memory: false }
    }

    pub(crate) fn not_an_image(data: &[u8]) -> Self {
        if data.is_empty() {
            return Self::new("the image has no bytes; check that the feature holds an image file");
        }
        if let Some((name, converter)) = foreign_format(data) {
            return Self::new(format!(
                "{name} images are not supported; save this one as a JPEG or PNG first, for \
                 example with {converter}"
            ));
        }
        Self::new(format!(
            "these {} bytes, starting \"{}\", are not a JPEG, PNG, WebP, GIF, BMP, TIFF, ICO, PNM \
             or QOI image; convert other formats first, and read raw pixels with RawImage",
            data.len(),
            data[..data.len().min(12)].escape_ascii()
        ))
    }

    pub(crate) fn damaged(format: Format, cause: impl Display) -> Self {
        let cause = cause.to_string();
        let cause = cause.trim_end_matches(['\n', '.', ' ']);
        Self::new(format!("the {format} image is damaged: {cause}; replace or remove it"))
    }

    pub(crate) fn unsupported(format: Format, kind: impl Display) -> Self {
        Self::new(format!(
            "this kind of {format} is not supported: {kind}; save it again as an ordinary JPEG or PNG"
        ))
    }

    /// For a failure that does not show whether the file or the decoder is at fault.
    pub(crate) fn undecodable(format: Format, cause: impl Display) -> Self {
        Self::new(format!(
            "the {format} decoder cannot read this image: {cause}; if other programs open it, save \
             it again as an ordinary JPEG or PNG, and otherwise remove it"
        ))
    }

    pub(crate) fn too_many_pixels(size: impl Display, max_pixels: u64) -> Self {
        let message = format!(
            "the image is {size}, which is more than max_image_pixels ({max_pixels}); raise that \
             limit or shrink the image"
        );
        Self { is_limit: true, ..Self::new(message) }
    }

    pub(crate) fn out_of_memory(bytes: usize) -> Self {
        let message = format!(
            "the system refused {bytes} bytes for decoding; free memory or shrink the image"
        );
        Self { message, is_limit: true, is_out_of_memory: true }
    }
}

/// Runs a library's decoder, whose panic becomes an ordinary error.
pub(crate) fn contain<T>(
    format: Format,
    library: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    infeed_runtime::contain_panic(library).map_err(|cause| Error::undecodable(format, cause))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_not_called_damage() {
        let error = contain(Format::Gif, || Ok(Vec::<u8>::new().remove(3))).unwrap_err();
        let text = error.to_string();
        assert!(text.contains("GIF decoder cannot read") && text.contains("index"), "{text}");
        assert!(!text.contains("damaged") && !error.is_limit());
    }
}
