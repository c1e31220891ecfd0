//! Policies that draw from a menu of changes. Each codebase has a menu and magnitudes of its own.

mod big_vision;
mod learned;
mod timm;
mod torchvision;

pub use big_vision::BigVisionRandAugment;
pub use timm::TimmRandAugment;
pub use torchvision::{AutoAugment, RandAugment, TrivialAugmentWide};

use super::checks::check_range;
use super::warp::centre_of;
use super::{Channels, Interpolation, PaddingMode};
use crate::Plan;
use crate::affine::Affine;
use crate::chain::Shape;
use crate::error::Result;
use crate::kernels::colour::Colour;
use crate::pass::Pass;

macro_rules! changes {
    ($($name:ident),*) => {
        /// An entry of a menu, under the name that the papers give it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        enum Change {
            $($name,)*
        }

        impl Change {
            fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }
    };
}

changes!(
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    SolarizeAdd,
    AutoContrast,
    Equalize,
    Invert,
    Identity
);

/// How a policy warps.
#[derive(Clone, Copy)]
struct Warping<'a> {
    interpolation: Interpolation,
    fill: &'a Channels,
}

impl Warping<'_> {
    fn check(self, shape: &Shape) -> Result {
        shape.require_rgb_or_grey("this policy")?;
        shape.require_unit_range()?;
        self.interpolation.check_warps()?;
        self.fill.check_colour("fill", shape)
    }

    fn warp(self, map: Affine, plan: &mut Plan) -> Result {
        let border = plan.border(PaddingMode::Constant, self.fill);
        plan.warp(map, plan.size(), self.interpolation, border)
    }
}

impl Change {
    /// `amount` is a slope, pixels to the right or down, degrees anticlockwise, a factor, the bits
    /// to keep or a level.
    fn apply(self, amount: f64, warping: Warping, plan: &mut Plan) -> Result {
        let map = match self {
            Self::ShearX => Affine::shear([amount, 0.0]),
            Self::ShearY => Affine::shear([0.0, amount]),
            Self::TranslateX => Affine::shift([amount, 0.0]),
            Self::TranslateY => Affine::shift([0.0, amount]),
            Self::Rotate => Affine::turn(-amount).about(centre_of(plan.size())),
            _ => {
                self.recolour(amount as f32, plan);
                return Ok(());
            }
        };
        warping.warp(map, plan)
    }

    fn recolour(self, amount: f32, plan: &mut Plan) {
        let colour = match self {
            Self::Sharpness => return plan.push(Pass::Sharpen(amount)),
            Self::Brightness => Colour::Brightness(amount),
            Self::Color => Colour::Saturation(amount),
            Self::Contrast => Colour::Contrast(amount),
            Self::Posterize => Colour::Posterize(amount.min(8.0) as u32),
            Self::Solarize if amount <= 255.0 => Colour::Solarize(amount),
            Self::SolarizeAdd => Colour::LiftShadows(amount as u8),
            Self::AutoContrast => Colour::Autocontrast,
            Self::Equalize => Colour::Equalize,
            Self::Invert => Colour::Invert,
            _ => return,
        };
        plan.recolour(colour);
    }

    /// The menu of the RandAugment paper's code, less its Cutout.
    const PAPER: [Self; 15] = {
        use Change::*;
        [
            AutoContrast,
            Equalize,
            Invert,
            Rotate,
            Posterize,
            Solarize,
            SolarizeAdd,
            Color,
            Contrast,
            Brightness,
            Sharpness,
            ShearX,
            ShearY,
            TranslateX,
            TranslateY,
        ]
    };

    /// That code's amount at a magnitude of ten times `strength`. A shift is a share of the longest.
    fn paper_amount(self, strength: f64, sign: f64) -> f64 {
        match self {
            Self::ShearX | Self::ShearY => sign * strength * 0.3,
            Self::TranslateX | Self::TranslateY => sign * strength,
            Self::Rotate => sign * strength * 30.0,
            Self::Brightness | Self::Color | Self::Contrast | Self::Sharpness => {
                strength * 1.8 + 0.1
            }
            Self::Posterize => (strength * 4.0).trunc(),
            Self::Solarize => (strength * 256.0).trunc(),
            Self::SolarizeAdd => (strength * 110.0).trunc(),
            Self::AutoContrast | Self::Equalize | Self::Invert | Self::Identity => 0.0,
        }
    }
}

fn check_num_ops(num_ops: usize) -> Result {
    check_range("num_ops", [num_ops as f64; 2], [0.0, 1000.0])
}

/// -1 or 1.
fn draw_sign(rng: &mut crate::Rng) -> f64 {
    if rng.chance(0.5) { -1.0 } else { 1.0 }
}
