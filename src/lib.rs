//! The input pipeline that keeps accelerators busy.

pub use infeed_engine::{Batch, Error, ErrorKind, FieldShape, Result};
pub use infeed_tensor::{DType, Element, Tensor};

/// Feeding batches to a compiled step on TPUs, GPUs or the CPU, through a PJRT plugin.
pub mod device {
    pub use infeed_device::{
        Classifier, DeviceOptions, Devices, Feeder, FeederStats, Metrics, Platform, Step,
    };
}
