//! Reading a serialised `TensorProto`, as `tf.io.serialize_tensor` writes it.

use std::borrow::Cow;

use infeed_runtime::Thousands;
use infeed_tensor::DType;

use super::wire::{self, Encoding, Fields, Malformed};

/// TensorFlow's own limit.
const MAX_RANK: usize = 254;

/// A dense tensor, borrowed from its record where the bytes can be used as they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorProto<'a> {
    /// The element type.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements in row-major order and native byte order, with no promise of alignment.
    pub bytes: Cow<'a, [u8]>,
}

/// Why some bytes cannot be read as a tensor.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TensorError {
    /// They are something else.
    #[error("not a serialised TensorProto: {0}")]
    Malformed(&'static str),
    /// Its elements are not plain numbers.
    #[error("the tensor holds {0}; only booleans, integers and floats can be read")]
    Unsupported(&'static str),
    /// It is larger than the caller allows.
    #[error("a {dtype} tensor of shape {shape:?} is larger than the {} bytes allowed", Thousands(*max_bytes))]
    TooLarge {
        /// Its element type.
        dtype: DType,
        /// Its shape.
        shape: Vec<usize>,
        /// The bound that it exceeds.
        max_bytes: u64,
    },
}

impl From<Malformed> for TensorError {
    fn from(cause: Malformed) -> Self {
        Self::Malformed(cause)
    }
}

/// Reads a tensor of at most `max_bytes`, a bound that is checked before anything is allocated.
pub fn parse_tensor(message: &[u8], max_bytes: u64) -> Result<TensorProto<'_>, TensorError> {
    let (mut code, mut shape, mut content) = (0, Vec::new(), &[][..]);
    for field in Fields(message) {
        match field? {
            (1, value) => code = value.varint()?,
            (2, value) => read_shape(value.bytes()?, &mut shape)?,
            (4, value) => content = value.bytes()?,
            _ => {}
        }
    }
    let (dtype, list_field, encoding) = element_type(code)?;
    let len = shape.iter().try_fold(dtype.size(), |len, &axis| len.checked_mul(axis));
    let Some(len) = len.filter(|&len| len as u64 <= max_bytes) else {
        return Err(TensorError::TooLarge { dtype, shape, max_bytes });
    };
    let mut bytes = match content.len() {
        0 => Cow::Owned(read_list(message, list_field, encoding, dtype, len)?),
        found if found == len => Cow::Borrowed(content),
        _ => return Err("its content is not as long as its shape and type require".into()),
    };
    if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
        return Err("a boolean is neither 0 nor 1".into());
    }
    if cfg!(target_endian = "big") {
        bytes.to_mut().chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    Ok(TensorProto { dtype, shape, bytes })
}

/// For a `DataType`: our name for it, and the field and encoding of its list of values.
fn element_type(code: u64) -> Result<(DType, u32, Encoding), TensorError> {
    Ok(match code {
        1 => (DType::Float32, 5, Encoding::Fixed32),
        2 => (DType::Float64, 6, Encoding::Fixed64),
        3 => (DType::Int32, 7, Encoding::Varint),
        4 => (DType::UInt8, 7, Encoding::Varint),
        5 => (DType::Int16, 7, Encoding::Varint),
        6 => (DType::Int8, 7, Encoding::Varint),
        9 => (DType::Int64, 10, Encoding::Varint),
        10 => (DType::Bool, 11, Encoding::Varint),
        14 => (DType::BFloat16, 13, Encoding::Varint),
        17 => (DType::UInt16, 7, Encoding::Varint),
        19 => (DType::Float16, 13, Encoding::Varint),
        22 => (DType::UInt32, 16, Encoding::Varint),
        23 => (DType::UInt64, 17, Encoding::Varint),
        0 => return Err("it names no element type".into()),
        7 => return Err(TensorError::Unsupported("strings")),
        8 | 18 => return Err(TensorError::Unsupported("complex numbers")),
        _ => return Err(TensorError::Unsupported("a quantised or otherwise special type")),
    })
}

fn read_shape(message: &[u8], shape: &mut Vec<usize>) -> Result<(), Malformed> {
    const UNKNOWN: Malformed = "its shape is not fully known";
    wire::for_each(message, 3, |unknown_rank| match unknown_rank.varint()? {
        0 => Ok(()),
        _ => Err(UNKNOWN),
    })?;
    wire::for_each(message, 2, |axis| {
        let mut size = 0;
        wire::for_each(axis.bytes()?, 1, |value| value.varint().map(|found| size = found as i64))?;
        shape.push(size.try_into().map_err(|_| UNKNOWN)?);
        if shape.len() > MAX_RANK { Err("it has too many axes") } else { Ok(()) }
    })
}

/// `len` little-endian bytes from a list of values. As in TensorFlow, a short list is filled up
/// with its last value, or with zeros if it has none, and a long one is cut.
fn read_list(
    message: &[u8],
    field: u32,
    encoding: Encoding,
    dtype: DType,
    len: usize,
) -> Result<Vec<u8>, Malformed> {
    let mut bytes = vec![0; len];
    let mut elements = bytes.chunks_exact_mut(dtype.size());
    let mut last = 0;
    let store = |element: &mut [u8], number: u64| {
        element.copy_from_slice(&number.to_le_bytes()[..dtype.size()]);
    };
    wire::for_each(message, field, |values| {
        for number in values.numbers(encoding) {
            last = number?;
            if let Some(element) = elements.next() {
                store(element, last);
            }
        }
        Ok(())
    })?;
    elements.for_each(|element| store(element, last));
    Ok(bytes)
}
