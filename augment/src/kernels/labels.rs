//! Integers that change type and keep their values.

#![allow(clippy::unnecessary_cast, reason = "one of the types is `i64` itself")]

use std::ops::RangeInclusive;

use bytemuck::{cast_slice, cast_slice_mut};
use infeed_tensor::{DType, Pixels};

use super::Isa;
use crate::custom::ImageMut;
use crate::error::{Result, ensure};
use crate::form::Form;
use crate::scratch::{Arena, Room};

/// Evaluates `$body` with `$type` as the Rust type of labels of `$dtype`, or else `$other`.
macro_rules! for_label_type {
    ($dtype:expr, $type:ident => $body:expr, $other:expr) => {
        for_label_type!($dtype, $type => $body, $other,
            UInt8 u8 Int8 i8 UInt16 u16 Int16 i16 UInt32 u32 Int32 i32 Int64 i64 Float32 f32)
    };
    ($dtype:expr, $type:ident => $body:expr, $other:expr, $($name:ident $rust:ident)*) => {
        match $dtype {
            $(DType::$name => {
                type $type = $rust;
                $body
            })*
            _ => $other,
        }
    };
}

/// The labels that `dtype` holds, if it is a type of labels.
pub(crate) fn range(dtype: DType) -> Option<RangeInclusive<i64>> {
    if dtype == DType::Float32 {
        return Some(-(1 << 24)..=1 << 24);
    }
    for_label_type!(dtype, T => Some(T::MIN as i64..=T::MAX as i64), None)
}

#[inline(always)]
pub(super) fn store(labels: &[i64], dtype: DType, out: &mut [u8]) {
    for_label_type!(dtype, T => {
        let pairs = cast_slice_mut(out).iter_mut().zip(labels);
        pairs.for_each(|(out, &label)| *out = (label as T).to_ne_bytes());
    }, unreachable!("{dtype} holds no labels"));
}

pub(crate) fn room(from: Form) -> Room {
    Room::NONE.with::<i64>(from.row_values())
}

pub(crate) fn cast(isa: Isa, from: Pixels, to: ImageMut, mut arena: Arena) -> Result {
    let (labels, dtype) = (arena.take::<i64>(to.form.row_values()), to.form.dtype);
    let fits = range(dtype).expect("the format was checked");
    isa.vectorize(
        #[inline(always)]
        || {
            for (row, out) in
                from.rows().zip(to.bytes.chunks_exact_mut(labels.len() * dtype.size()))
            {
                for_label_type!(from.dtype(), T => {
                    let pairs = labels.iter_mut().zip(cast_slice(row));
                    pairs.for_each(|(label, &bytes)| *label = T::from_ne_bytes(bytes) as i64);
                }, unreachable!("the source was checked"));
                ensure!(
                    labels.iter().fold(true, |all, label| all & fits.contains(label)),
                    "the mask holds {}, which does not fit {dtype}; use a wider type",
                    labels.iter().find(|label| !fits.contains(label)).unwrap_or(&0)
                );
                store(labels, dtype, out);
            }
            Ok(())
        },
    )
}
