//! What some ops need to know of a record beside its pixels.

use infeed_tensor::Size;

use crate::Op;
use crate::error::{Result, ensure};

/// What a chain's ops ask of their field.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The name of an op that is of use only if boxes follow the image.
    pub boxes: Option<&'static str>,
    /// The features whose numbers they read.
    pub features: Vec<String>,
    /// Each op that tells views apart, and how many it knows.
    pub views: Vec<(&'static str, usize)>,
    /// Whether a pixel may come from two records at once.
    pub blends: bool,
}

impl Needs {
    pub(crate) fn of(ops: &[Op]) -> Result<Self> {
        let mut needs = Self::default();
        needs.add(ops, None)?;
        Ok(needs)
    }

    fn add(&mut self, ops: &[Op], outer: Option<&str>) -> Result {
        for op in ops {
            if let Some(outer) = outer {
                ensure!(
                    op.transform().as_join().is_none(),
                    "{} cannot be inside {outer}; put it in the field's own list, and use its p",
                    op.name()
                );
            }
            op.transform().declare(self);
            self.add(op.transform().parts(), Some(op.name()))?;
        }
        Ok(())
    }
}

/// What is known of one record before its image is decoded.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The image's size.
    pub size: Size,
    /// Whether its values are finer than bytes.
    pub is_deep: bool,
    /// Whether its floats run from 0 to 255, as those of YCbCr do, and not from 0 to 1.
    pub is_unscaled: bool,
    /// `x0, y0, x1, y1` in its pixels, if the chain [needs](Needs::boxes) boxes.
    pub boxes: Vec<[f64; 4]>,
    /// The numbers of each feature that the chain [needs](Needs::features).
    pub features: Vec<(String, Vec<f64>)>,
}

impl Facts {
    /// An image of bytes, of which nothing else is known.
    pub fn of_size(size: Size) -> Self {
        Self { size, ..Self::default() }
    }

    pub(crate) fn feature(&self, name: &str) -> &[f64] {
        self.features.iter().find(|it| it.0 == name).map_or(&[], |it| &it.1)
    }
}
