//! The built-in step: an image classifier made of matrix products, sized to any batch and cost.

mod network;

use infeed_engine::{Error, ErrorKind, FieldShape, Result};
use infeed_tensor::DType;

use crate::inputs::describe;
use crate::measure::RESNET_50_GFLOPS;
use crate::{Platform, Step};
use network::Network;

/// The settings of the built-in step, which trains a classifier on a batch's images.
///
/// It cuts each image into patches, runs them through a residual perceptron, averages them and
/// takes one step of Adam. Its metrics are `loss`, `accuracy` and `wrapped_labels`.
#[derive(Clone, Debug)]
pub struct Classifier {
    precision: DType,
    gflops: f64,
    classes: usize,
}

impl Classifier {
    /// Settings that suit a platform: on a CPU a light step in `float32`, and elsewhere about the
    /// arithmetic of ResNet-50 in `bfloat16`.
    pub fn new(platform: Platform) -> Self {
        let (precision, gflops) = match platform {
            Platform::Cpu => (DType::Float32, 0.025),
            _ => (DType::BFloat16, RESNET_50_GFLOPS),
        };
        Self { precision, gflops, classes: 1000 }
    }

    /// The cost to aim for, in billions of floating-point operations per sample.
    #[must_use]
    pub fn gflops_per_sample(mut self, gflops: f64) -> Self {
        self.gflops = gflops;
        self
    }

    /// The number of classes, 1,000 by default. A label outside the range is taken modulo this
    /// number, and counted in the metric `wrapped_labels`.
    #[must_use]
    pub fn classes(mut self, classes: usize) -> Self {
        self.classes = classes;
        self
    }

    /// The step for batches of these shapes.
    ///
    /// The largest field is the image. The label is the field called `label`, or else the first
    /// that holds one number per sample; with neither, every sample is of class 0.
    pub fn build(&self, fields: &[FieldShape]) -> Result<Step> {
        let refuse = |cause| Error::new(ErrorKind::Spec, format!("the built-in step {cause}"));
        if !(self.gflops > 0.0 && self.gflops.is_finite()) {
            return Err(refuse(format!(
                "cannot cost {} GFLOPs; give a positive number",
                self.gflops
            )));
        }
        if !(2..=1 << 20).contains(&self.classes) {
            return Err(refuse(format!("needs 2 to 1,048,576 classes, not {}", self.classes)));
        }
        let elements = |field: &&FieldShape| field.shape().iter().product::<usize>();
        let filled =
            || fields.iter().filter(|field| !field.shape().is_empty() && elements(field) > 0);
        let images =
            filled().rev().filter(|field| field.shape().len() > 1 && field.name() != "label");
        let image = images.max_by_key(elements).ok_or_else(|| {
            refuse(format!("needs an image field, but the batch has {}", describe(fields)))
        })?;
        let label = filled()
            .find(|field| field.name() == "label")
            .or_else(|| filled().find(|field| field.shape().len() == 1));
        Network::sized(image, label, self).step()
    }
}
