//! Pixel values of each type, to and from floats that run from 0 to 1.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;
use infeed_tensor::DType;

/// A value as it lies in memory, at any alignment.
pub(crate) trait Value: Pod {
    /// What stands for 1.
    const FULL: f32;

    /// The value on its own scale.
    fn get(self) -> f32;

    /// The sum of two, on their own scale.
    #[inline(always)]
    fn plus(self, other: Self) -> f32 {
        self.get() + other.get()
    }

    /// From its own scale. Integers round to even and clip.
    fn put(value: f32) -> Self;
}

/// Rounds within `0..=most` by adding 2^23, which vectorises where a cast does not.
#[inline(always)]
fn whole(value: f32, most: f32) -> u32 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < most { value } else { most };
    (value + 8_388_608.0).to_bits()
}

impl Value for u8 {
    const FULL: f32 = 255.0;

    #[inline(always)]
    fn get(self) -> f32 {
        self.into()
    }

    #[inline(always)]
    fn plus(self, other: Self) -> f32 {
        (i32::from(self) + i32::from(other)) as f32
    }

    #[inline(always)]
    fn put(value: f32) -> Self {
        whole(value, Self::FULL) as u8
    }
}

/// A `uint16`.
pub(crate) type Word = [u8; 2];

impl Value for Word {
    const FULL: f32 = 65535.0;

    #[inline(always)]
    fn get(self) -> f32 {
        u16::from_ne_bytes(self).into()
    }

    #[inline(always)]
    fn put(value: f32) -> Self {
        (whole(value, Self::FULL) as u16).to_ne_bytes()
    }
}

/// A `float32`.
pub(crate) type Float = [u8; 4];

impl Value for Float {
    const FULL: f32 = 1.0;

    #[inline(always)]
    fn get(self) -> f32 {
        f32::from_ne_bytes(self)
    }

    #[inline(always)]
    fn put(value: f32) -> Self {
        value.to_ne_bytes()
    }
}

/// The nearest integer, ties to even, of a value within 2^22 of zero.
#[inline(always)]
pub(super) fn round(value: f32) -> i32 {
    const SHIFT: f32 = 12_582_912.0;
    (value + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i32
}

/// A range that an `i32` can hold.
#[derive(Clone, Copy)]
pub(super) struct Limits(f32, f32);

impl Limits {
    #[inline(always)]
    pub fn new(least: f32, most: f32) -> Self {
        assert!(least.abs() < 1e9 && most.abs() < 1e9);
        Self(least, most)
    }

    /// Clamps a value, and returns its whole part and the value. NaN becomes the lower limit. A
    /// plain cast would check the range again, one value at a time.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn truncate(self, value: f32) -> (i32, f32) {
        let value = if value > self.0 { value } else { self.0 };
        let value = if value < self.1 { value } else { self.1 };
        // SAFETY: the value lies between two numbers that an `i32` can hold, and is not NaN.
        (unsafe { value.to_int_unchecked() }, value)
    }
}

/// Reads values of `dtype` as floats, on that type's own scale.
#[inline(always)]
pub(crate) fn load(bytes: &[u8], dtype: DType, out: &mut [f32]) {
    #[inline(always)]
    fn each<T: Pod>(bytes: &[u8], out: &mut [f32], get: impl Fn(T) -> f32) {
        out.iter_mut().zip(cast_slice(bytes)).for_each(|(out, &value)| *out = get(value));
    }

    match dtype {
        DType::UInt8 => each(bytes, out, u8::get),
        DType::UInt16 => each(bytes, out, Word::get),
        DType::Float16 => cast_slice::<_, f16>(bytes).convert_to_f32_slice(out),
        DType::BFloat16 => {
            each(bytes, out, |bytes| f32::from_bits(u32::from(u16::from_ne_bytes(bytes)) << 16))
        }
        _ => each(bytes, out, Float::get),
    }
}

/// Writes floats as values of `dtype`, on that type's own scale.
#[inline(always)]
pub(crate) fn store(values: &[f32], dtype: DType, out: &mut [u8]) {
    #[inline(always)]
    fn each<T: Pod>(values: &[f32], out: &mut [u8], put: impl Fn(f32) -> T) {
        for (out, &value) in cast_slice_mut(out).iter_mut().zip(values) {
            *out = put(value);
        }
    }

    match dtype {
        DType::UInt8 => each(values, out, u8::put),
        DType::UInt16 => each(values, out, Word::put),
        DType::Float16 => {
            cast_slice_mut::<_, f16>(out).convert_from_f32_slice(values);
        }
        DType::BFloat16 => each(values, out, |value| {
            let bits = if value.is_nan() { f32::NAN } else { value }.to_bits() as i32;
            ((bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as i16).to_ne_bytes()
        }),
        _ => each(values, out, Float::put),
    }
}

/// What stands for 1 in `dtype`.
pub(crate) fn full(dtype: DType) -> f32 {
    match dtype {
        DType::UInt8 => u8::FULL,
        DType::UInt16 => Word::FULL,
        _ => 1.0,
    }
}
