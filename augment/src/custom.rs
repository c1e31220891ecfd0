//! Ops that users write in Rust.

use std::fmt::Debug;
use std::sync::Arc;

use infeed_tensor::DType;

use crate::chain::Shape;
use crate::error::Result;
use crate::form::Form;
use crate::op::Transform;
use crate::pass::{Edit, Pass};
use crate::{Key, Plan, Rng};

/// An op of your own, which edits an image in place. Wrap it with [`Op::custom`](crate::Op::custom).
///
/// Masks and boxes do not follow what it does.
pub trait CustomOp: Debug + Send + Sync {
    /// The name in messages and timings.
    fn name(&self) -> &'static str {
        "Custom"
    }

    /// Edits one sample. Batches stay reproducible as long as `rng` is the only source of chance.
    /// An error makes the sample a bad record.
    fn apply(
        &self,
        image: &mut ImageMut<'_>,
        rng: &mut Rng,
    ) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>>;
}

/// An image being edited: rows of interleaved channels, without gaps.
pub struct ImageMut<'a> {
    pub(crate) form: Form,
    pub(crate) bytes: &'a mut [u8],
}

/// The values of an [`ImageMut`].
#[non_exhaustive]
pub enum ValuesMut<'a> {
    /// An 8-bit image that has not been normalised.
    UInt8(&'a mut [u8]),
    /// Any other image, from 0 to 1 unless it has been normalised.
    Float32(&'a mut [f32]),
}

impl ImageMut<'_> {
    /// Rows.
    pub fn height(&self) -> usize {
        self.form.size.height
    }

    /// Columns.
    pub fn width(&self) -> usize {
        self.form.size.width
    }

    /// Values per pixel.
    pub fn channels(&self) -> usize {
        self.form.channels
    }

    /// All `height × width × channels` values.
    pub fn values(&mut self) -> ValuesMut<'_> {
        match self.form.dtype {
            DType::UInt8 => ValuesMut::UInt8(self.bytes),
            _ => ValuesMut::Float32(bytemuck::cast_slice_mut(self.bytes)),
        }
    }
}

/// A shared [`CustomOp`], equal only to its own clones.
#[derive(Clone, Debug)]
pub(crate) struct Custom(pub Arc<dyn CustomOp>);

impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Transform for Custom {
    fn check(&self, _: &mut Shape) -> Result {
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let index = plan.op_index();
        plan.push(Pass::Edit(Edit::Custom { op: self.clone(), key, index }));
        Ok(())
    }
}
