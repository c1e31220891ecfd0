//! Conversions between Rust's values and PJRT's.

use std::ffi::c_int;
use std::slice;

use infeed_engine::Result;
use infeed_tensor::DType;

use super::sys;
use crate::failure;

/// The value of an option that a client is created with.
#[derive(Clone, Copy)]
pub(crate) enum Setting {
    Int(i64),
    Float(f32),
    Bool(bool),
}

impl Setting {
    pub(super) fn named(self, name: &'static str) -> sys::NamedValue {
        let (r#type, int64_value) = match self {
            Self::Int(value) => (sys::VALUE_INT64, value),
            Self::Float(value) => {
                let [a, b, c, d] = value.to_ne_bytes();
                (sys::VALUE_FLOAT, i64::from_ne_bytes([a, b, c, d, 0, 0, 0, 0]))
            }
            Self::Bool(value) => {
                (sys::VALUE_BOOL, i64::from_ne_bytes([value.into(), 0, 0, 0, 0, 0, 0, 0]))
            }
        };
        let (name, name_size) = (name.as_ptr(), name.len());
        sys::NamedValue { name, name_size, r#type, int64_value, value_size: 1, ..<_>::default() }
    }
}

/// The number in a named value, if it holds one.
pub(super) fn number(value: &sys::NamedValue) -> Option<f64> {
    let [a, b, c, d, ..] = value.int64_value.to_ne_bytes();
    match value.r#type {
        sys::VALUE_INT64 => Some(value.int64_value as f64),
        sys::VALUE_FLOAT => Some(f32::from_ne_bytes([a, b, c, d]).into()),
        _ => None,
    }
}

pub(super) fn element_type(dtype: DType) -> Result<c_int> {
    Ok(match dtype {
        DType::Bool => sys::PRED,
        DType::UInt8 => sys::U8,
        DType::UInt16 => sys::U16,
        DType::UInt32 => sys::U32,
        DType::UInt64 => sys::U64,
        DType::Int8 => sys::S8,
        DType::Int16 => sys::S16,
        DType::Int32 => sys::S32,
        DType::Int64 => sys::S64,
        DType::Float16 => sys::F16,
        DType::BFloat16 => sys::BF16,
        DType::Float32 => sys::F32,
        DType::Float64 => sys::F64,
        other => return Err(failure(format!("devices do not take {other} tensors"))),
    })
}

/// StableHLO text as a program, which borrows it.
pub(super) fn program(text: &str) -> sys::Program {
    const FORMAT: &str = "mlir";
    sys::Program {
        code: text.as_ptr().cast_mut(),
        code_size: text.len(),
        format: FORMAT.as_ptr(),
        format_size: FORMAT.len(),
        ..<_>::default()
    }
}

/// An array that a plugin returned.
///
/// # Safety
/// Unless `len` is 0, `start` points to `len` values that outlive the result.
pub(super) unsafe fn array<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's contract.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

/// A copy of a string that a plugin returned.
///
/// # Safety
/// As for [`array`].
pub(super) unsafe fn text(start: *const u8, len: usize) -> String {
    // SAFETY: the caller's contract.
    String::from_utf8_lossy(unsafe { array(start, len) }).into_owned()
}
