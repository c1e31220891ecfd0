//! Numbers into elements of any type, refusing those that would change their meaning.

use std::fmt;

use half::{bf16, f16};
use infeed_formats::TensorProto;
use infeed_tensor::DType;

use crate::{Error, Result, Value};

#[derive(Clone, Copy)]
pub(super) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    /// An argument of a field, which must fit `dtype` if there is one.
    pub(super) fn from_spec(argument: &str, value: &Value, dtype: Option<DType>) -> Result<Self> {
        let number = match value {
            Value::Int(int) => Self::Int((*int).into()),
            Value::Float(float) => Self::Float(*float),
            Value::Text(text) => {
                return Err(Error::spec(format!("{argument} must be a number, not {text:?}")));
            }
        };
        let fits = dtype.map_or(Ok(()), |dtype| number.write(dtype, &mut [0; 8][..dtype.size()]));
        fits.map(|()| number).map_err(|error| Error::spec(format!("{argument}: {error}")))
    }

    /// Writes as many of a tensor's elements as `out` has room for.
    pub(super) fn cast_all(tensor: &TensorProto, dtype: DType, out: &mut [u8]) -> Result<()> {
        let values = tensor.bytes.chunks_exact(tensor.dtype.size());
        let mut cells = out.chunks_exact_mut(dtype.size()).zip(values);
        cells.try_for_each(|(cell, value)| Self::read(tensor.dtype, value).write(dtype, cell))
    }

    /// Reads one element.
    fn read(dtype: DType, bytes: &[u8]) -> Self {
        macro_rules! element {
            ($type:ty) => {
                <$type>::from_ne_bytes(bytes.try_into().expect("an element has its type's size"))
                    .into()
            };
        }
        match dtype {
            DType::Int8 => Self::Int(element!(i8)),
            DType::Int16 => Self::Int(element!(i16)),
            DType::Int32 => Self::Int(element!(i32)),
            DType::Int64 => Self::Int(element!(i64)),
            DType::UInt16 => Self::Int(element!(u16)),
            DType::UInt32 => Self::Int(element!(u32)),
            DType::UInt64 => Self::Int(element!(u64)),
            DType::Float16 => Self::Float(element!(f16)),
            DType::BFloat16 => Self::Float(element!(bf16)),
            DType::Float32 => Self::Float(element!(f32)),
            DType::Float64 => Self::Float(element!(f64)),
            _ => Self::Int(element!(u8)),
        }
    }

    /// Writes the number as one element. Floats may be rounded; nothing else may change.
    pub(super) fn write(self, dtype: DType, out: &mut [u8]) -> Result<()> {
        self.try_write(dtype, out).ok_or_else(|| {
            Error::data(format!("the value {self} does not fit {dtype}; choose a wider dtype"))
        })
    }

    fn try_write(self, dtype: DType, out: &mut [u8]) -> Option<()> {
        macro_rules! int {
            ($type:ty) => {
                out.copy_from_slice(&<$type>::try_from(self.as_int()?).ok()?.to_ne_bytes())
            };
        }
        macro_rules! float {
            ($convert:expr) => {{
                let element = $convert(self.as_float());
                self.survives_as(element.into())
                    .then(|| out.copy_from_slice(&element.to_ne_bytes()))?
            }};
        }
        match dtype {
            DType::Bool => out[0] = u8::try_from(self.as_int()?).ok().filter(|&bit| bit < 2)?,
            DType::UInt8 => int!(u8),
            DType::UInt16 => int!(u16),
            DType::UInt32 => int!(u32),
            DType::UInt64 => int!(u64),
            DType::Int8 => int!(i8),
            DType::Int16 => int!(i16),
            DType::Int32 => int!(i32),
            DType::Int64 => int!(i64),
            DType::Float16 => float!(|float| f16::from_f32(float as f32)),
            DType::BFloat16 => float!(|float| bf16::from_f32(float as f32)),
            DType::Float32 => float!(|float| float as f32),
            DType::Float64 => float!(|float: f64| float),
            _ => return None,
        }
        Some(())
    }

    pub(super) fn as_int(self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(int),
            Self::Float(float) => (float.fract() == 0.0).then_some(float as i128),
        }
    }

    fn as_float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    fn survives_as(self, rounded: f64) -> bool {
        match self {
            Self::Int(int) => rounded as i128 == int,
            Self::Float(float) => rounded.is_finite() || !float.is_finite(),
        }
    }
}

/// Writes integers plus `offset` as [`Number::write`] would, in a loop of the type's own. If that
/// is in doubt for any of them, it returns false and `out` holds nothing of use.
pub(super) fn write_ints(ints: &[i64], offset: i64, dtype: DType, out: &mut [u8]) -> bool {
    macro_rules! within {
        ($range:expr, $convert:expr) => {
            write_each(ints, out, |int| {
                let (sum, overflowed) = int.overflowing_add(offset);
                ($convert(sum).to_ne_bytes(), !overflowed & $range.contains(&sum))
            })
        };
    }
    macro_rules! int {
        ($type:ty) => {
            within!(i64::from(<$type>::MIN)..=i64::from(<$type>::MAX), |sum| sum as $type)
        };
    }
    let exact = |digits: u32| -(1 << digits)..=1_i64 << digits;
    match dtype {
        DType::Bool => within!(0..=1_i64, |sum| sum as u8),
        DType::UInt8 => int!(u8),
        DType::UInt16 => int!(u16),
        DType::UInt32 => int!(u32),
        DType::UInt64 => within!(0..=i64::MAX, |sum| sum as u64),
        DType::Int8 => int!(i8),
        DType::Int16 => int!(i16),
        DType::Int32 => int!(i32),
        DType::Int64 => within!(i64::MIN..=i64::MAX, |sum: i64| sum),
        DType::Float16 => within!(exact(f16::MANTISSA_DIGITS), |sum| f16::from_f32(sum as f32)),
        DType::BFloat16 => within!(exact(bf16::MANTISSA_DIGITS), |sum| bf16::from_f32(sum as f32)),
        DType::Float32 => within!(exact(f32::MANTISSA_DIGITS), |sum| sum as f32),
        DType::Float64 => within!(exact(f64::MANTISSA_DIGITS), |sum| sum as f64),
        _ => false,
    }
}

/// Like [`write_ints`], for floats.
pub(super) fn write_floats(floats: &[f32], dtype: DType, out: &mut [u8]) -> bool {
    macro_rules! float {
        ($convert:expr) => {
            write_each(floats, out, |float| {
                // A `Number` is an `f64`, on the way to which a signalling NaN turns quiet.
                let quiet = f32::from_bits(float.to_bits() | u32::from(float.is_nan()) << 22);
                let element = $convert(quiet);
                (element.to_ne_bytes(), element.is_finite() | !float.is_finite())
            })
        };
    }
    match dtype {
        DType::Float16 => float!(f16::from_f32),
        DType::BFloat16 => float!(bf16::from_f32),
        DType::Float32 => float!(|float: f32| float),
        DType::Float64 => float!(f64::from),
        _ => false,
    }
}

/// Whether `convert` said of every value that it fits. The loop has no exit, so it can be vectorised.
fn write_each<T: Copy, const N: usize>(
    values: &[T],
    out: &mut [u8],
    convert: impl Fn(T) -> ([u8; N], bool),
) -> bool {
    out.as_chunks_mut().0.iter_mut().zip(values).fold(true, |all_fit, (element, &value)| {
        let fits;
        (*element, fits) = convert(value);
        all_fit & fits
    })
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(int) => int.fmt(f),
            Self::Float(float) => (*float as f32).fmt(f),
        }
    }
}
