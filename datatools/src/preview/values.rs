//! One slot's values of any type, as floats or as text.

use half::{bf16, f16};
use infeed_engine::Names;
use infeed_tensor::{Array, DType};

use super::{Shown, Values};

/// The numbers in one slot; none if the tensor has no such slot.
pub(super) fn numbers(tensor: &Array, slot: usize) -> Vec<f64> {
    let len = tensor.shape().iter().skip(1).product::<usize>() * tensor.dtype().size();
    let bytes = tensor.as_bytes().get(slot * len..(slot + 1) * len).unwrap_or_default();
    macro_rules! all {
        ($type:ty) => {
            all!($type, |value| value as f64)
        };
        ($type:ty, $widen:expr) => {
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| <$type>::from_ne_bytes(bytes))
                .map($widen)
                .collect()
        };
    }
    match tensor.dtype() {
        DType::Int8 => all!(i8),
        DType::Int16 => all!(i16),
        DType::Int32 => all!(i32),
        DType::Int64 => all!(i64),
        DType::UInt16 => all!(u16),
        DType::UInt32 => all!(u32),
        DType::UInt64 => all!(u64),
        DType::Float16 => all!(f16, f64::from),
        DType::BFloat16 => all!(bf16, f64::from),
        DType::Float32 => all!(f32),
        DType::Float64 => all!(f64, f64::from),
        _ => all!(u8),
    }
}

/// Each value in one of `slots` slots, as short text.
pub(super) fn texts(field: &Shown, slot: usize, slots: usize) -> Vec<String> {
    match field.values {
        Values::Array(tensor) => {
            numbers(tensor, slot).into_iter().map(|it| named(it, &field.names)).collect()
        }
        Values::Strings(strings) => {
            let count = strings.len() / slots;
            let text =
                |bytes: &Vec<u8>| String::from_utf8_lossy(&bytes[..bytes.len().min(200)]).into();
            strings[slot * count..][..count].iter().map(text).collect()
        }
    }
}

pub(super) fn number_text(number: f64) -> String {
    if number.fract() == 0.0 { format!("{number}") } else { format!("{number:.2}") }
}

/// A class or a token by its name, and any other number as it is.
pub(super) fn named(number: f64, names: &Names) -> String {
    let name = names.get(number as i64).filter(|_| number.fract() == 0.0);
    name.map_or_else(|| number_text(number), str::to_owned)
}
