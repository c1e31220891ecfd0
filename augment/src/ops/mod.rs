//! Augmentations, with the names, arguments and meanings of torchvision's transforms.
//!
//! Unlike torchvision's, every op interpolates bilinearly by default. Arguments are checked when
//! the pipeline is built. A size is one number or `(height, width)`, and a colour is one level from
//! 0 to 255 or one for each channel.

mod arguments;
mod checks;
mod colour;
mod compose;
mod crop;
mod declare;
mod flip;
mod inception;
mod iou_crop;
mod join;
mod noise;
mod normalize;
mod pad;
mod policy;
mod resize;
mod views;
mod warp;

pub use arguments::{
    AutoAugmentPolicy, Channels, Distribution, Erasure, Extent, Interpolation, Padding,
    PaddingMode, Shear, Span, Transforms,
};
pub use colour::{
    ColorJitter, Grayscale, Invert, RandomAdjustSharpness, RandomAutocontrast, RandomEqualize,
    RandomGrayscale, RandomHSV, RandomInvert, RandomPosterize, RandomSolarize,
};
pub use compose::{Compose, RandomApply, RandomChoice};
pub use crop::{CenterCrop, RandomCrop};
use declare::op;
pub use flip::{RandomDihedral, RandomHorizontalFlip, RandomVerticalFlip, TurnIfTall};
pub use inception::{CenterResizedCrop, InceptionCrop};
pub use iou_crop::RandomIoUCrop;
pub use join::{MixUp, Mosaic};
pub use noise::{CoarseDropout, GaussianBlur, GaussianNoise, RandomErasing};
pub use normalize::{Normalize, NormalizeByFeatures, RandomGainBias, Standardize};
pub use pad::{Pad, PadIfSmaller, RandomZoomOut};
pub use policy::{
    AutoAugment, BigVisionRandAugment, RandAugment, TimmRandAugment, TrivialAugmentWide,
};
pub use resize::{Letterbox, RandomResize, RandomResizedCrop, Resize, ScaleJitter};
pub use views::{FiveCrop, PerView};
pub use warp::{RandomAffine, RandomRotation};
