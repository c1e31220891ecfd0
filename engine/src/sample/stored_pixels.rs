//! Pixels that a record holds without encoding: as bytes, a serialised tensor or a list of numbers.

use std::borrow::Cow;

use infeed_augment::Layout;
use infeed_formats::{FeatureKind, TensorProto, parse_tensor};
use infeed_tensor::{DType, Size};

use super::cast::Number;
use super::numbers::NumberReader;
use crate::records::Features;
use crate::{Error, Float, Int, Result};

/// What one feature is said to hold.
#[derive(Clone, Copy)]
pub(super) struct RawForm {
    pub(super) size: Size,
    pub(super) channels: usize,
    pub(super) layout: Layout,
    /// `uint8` if it is not stated.
    pub(super) stated_dtype: Option<DType>,
}

/// A feature that has been found to fit its form.
pub(super) enum Stored<'a> {
    Bytes(&'a [u8]),
    Tensor(TensorProto<'a>),
    List { has_floats: bool },
}

impl RawForm {
    pub(super) fn dtype(self) -> DType {
        self.stated_dtype.unwrap_or(DType::UInt8)
    }

    fn values(self) -> usize {
        self.size.area() * self.channels
    }

    fn len(self) -> usize {
        self.values() * self.dtype().size()
    }

    /// Some bytes of a feature, which must be exactly the pixels.
    pub(super) fn check_bytes<'a>(self, name: &str, bytes: &'a [u8]) -> Result<&'a [u8]> {
        if bytes.len() == self.len() {
            return Ok(bytes);
        }
        let way_out = match infeed_codec::Format::of(bytes) {
            Some(format) => {
                format!("it looks like a {format} file, so use Image, or a Mask that is not raw")
            }
            None => "check the shape and the stored type".into(),
        };
        let Self { size, channels, .. } = self;
        Err(Error::data(format!(
            "feature {name:?} holds {} bytes, but {size}x{channels} {} takes {}; {way_out}",
            bytes.len(),
            self.dtype(),
            self.len(),
        )))
    }

    /// Finds out how a feature holds the pixels.
    pub(super) fn find<'a>(self, features: &Features<'a>, name: &str) -> Result<Stored<'a>> {
        let misfit = |cause: String| Error::data(format!("feature {name:?} holds {cause}"));
        let (stored, has_floats) = match features.get(name).map(|it| (it.kind(), it.len())) {
            Some((Some(kind @ (FeatureKind::Int | FeatureKind::Float)), len)) => {
                if len != self.values() {
                    let Self { size, channels, .. } = self;
                    return Err(misfit(format!(
                        "{len} numbers, not {size}x{channels}; check the shape"
                    )));
                }
                let has_floats = kind == FeatureKind::Float;
                (Stored::List { has_floats }, has_floats)
            }
            _ => {
                let bytes = features.only_bytes(name)?;
                let most = (size_of::<u64>() * self.values().max(bytes.len())) as u64;
                let tensor = (bytes.len() != self.len()).then(|| parse_tensor(bytes, most).ok());
                let Some(tensor) = tensor.flatten() else {
                    return self.check_bytes(name, bytes).map(Stored::Bytes);
                };
                if !self.has_shape(&tensor.shape) {
                    let way_out = "check shape and stored_layout";
                    return Err(misfit(format!("a tensor of shape {:?}; {way_out}", tensor.shape)));
                }
                let has_floats = tensor.dtype.is_float();
                (Stored::Tensor(tensor), has_floats)
            }
        };
        // Whether white is 1 or 255 cannot be told from the values.
        if has_floats && self.stated_dtype.is_none() {
            return Err(misfit(
                "floats; set stored_dtype to float32, or to uint8 if they are whole levels".into(),
            ));
        }
        Ok(stored)
    }

    /// Whether a tensor is flat or has the image's axes, apart from any of length 1.
    fn has_shape(self, shape: &[usize]) -> bool {
        let Self { size: Size { height, width }, channels, .. } = self;
        let axes = match self.layout {
            Layout::ChannelsFirst => [channels, height, width],
            Layout::ChannelsLast => [height, width, channels],
        };
        let is_long = |&&axis: &&usize| axis != 1;
        shape == [self.values()] || shape.iter().filter(is_long).eq(axes.iter().filter(is_long))
    }

    /// The memory that [`bytes`](Self::bytes) takes.
    pub(super) fn memory_needed(self, stored: &Stored) -> usize {
        match stored {
            Stored::Bytes(_) => 0,
            Stored::Tensor(TensorProto { dtype, bytes, .. }) => {
                let own = if let Cow::Owned(bytes) = bytes { bytes.len() } else { 0 };
                own + if *dtype == self.dtype() { 0 } else { self.len() }
            }
            Stored::List { .. } => self.len(),
        }
    }

    /// The pixels in the stated type, which every value must fit. They are copied only to convert.
    pub(super) fn bytes<'a>(
        self,
        stored: Stored<'a>,
        features: &Features,
        name: &str,
    ) -> Result<Cow<'a, [u8]>> {
        let (dtype, shape) = (self.dtype(), [self.values()]);
        let convert = |write: &dyn Fn(&mut [u8]) -> Result<()>| {
            let mut out = vec![0; self.len()];
            let written = write(&mut out).map(|()| out.into());
            written.map_err(|error| error.at(format_args!("feature {name:?}, as stored_dtype")))
        };
        match stored {
            Stored::Bytes(bytes) => Ok(bytes.into()),
            Stored::Tensor(tensor) if tensor.dtype == dtype => Ok(tensor.bytes),
            Stored::Tensor(tensor) => convert(&|out| Number::cast_all(&tensor, dtype, out)),
            Stored::List { has_floats } => {
                let reader = match has_floats {
                    true => {
                        NumberReader::floats(&Float::new(name).shape(shape).dtype(dtype).0, None)
                    }
                    false => NumberReader::ints(&Int::new(name).shape(shape).dtype(dtype).0, None),
                }?;
                convert(&|out| reader.read(features, &[], out))
            }
        }
    }
}
