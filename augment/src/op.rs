//! Any op, and its stored form.

use std::sync::Arc;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::{Map, Value};

use crate::chain::Shape;
use crate::collage::Join;
use crate::custom::{Custom, CustomOp};
use crate::error::{Error, Result, ensure};
use crate::facts::Needs;
use crate::{Fit, Key, Plan, ops};

/// What every op does.
pub(crate) trait Transform {
    /// Refuses bad arguments, and images that the op cannot apply to. Updates what is known of them.
    fn check(&self, shape: &mut Shape) -> Result;

    /// Draws the op's parameters for one image and adds its work to the plan.
    fn plan(&self, key: Key, plan: &mut Plan) -> Result;

    /// Whether the plan may depend on the key.
    fn is_random(&self) -> bool {
        true
    }

    /// The ops that it is made of.
    fn parts(&self) -> &[Op] {
        &[]
    }

    /// Says what it needs beside the image.
    fn declare(&self, _: &mut Needs) {}

    /// Itself, if it makes one image of several.
    fn as_join(&self) -> Option<&dyn Join> {
        None
    }
}

/// One step of an image field's augmentation. Every op in [`ops`] converts into it.
///
/// In a spec it is a table of the op's name and arguments:
/// `{ op = "RandomResizedCrop", size = 224, scale = [0.08, 1.0] }`.
#[derive(Clone, Debug, PartialEq)]
pub struct Op(Kind);

impl Op {
    /// An op of your own. A pipeline that holds one cannot be saved as a spec.
    pub fn custom(op: impl CustomOp + 'static) -> Self {
        Self(Kind::Custom(Custom(Arc::new(op))))
    }

    #[doc(hidden)]
    pub fn fit(fit: Fit) -> Self {
        Self(Kind::Fit(fit))
    }
}

macro_rules! kinds {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq)]
        enum Kind {
            $($name(ops::$name),)*
            Custom(Custom),
            Fit(Fit),
        }

        $(impl From<ops::$name> for Op {
            fn from(op: ops::$name) -> Self {
                Self(Kind::$name(op))
            }
        })*

        impl Op {
            /// The op's name, as in a spec.
            pub fn name(&self) -> &'static str {
                match &self.0 {
                    $(Kind::$name(_) => stringify!($name),)*
                    Kind::Custom(op) => op.0.name(),
                    Kind::Fit(fit) => fit.target.name(),
                }
            }

            pub(crate) fn transform(&self) -> &dyn Transform {
                match &self.0 {
                    $(Kind::$name(op) => op,)*
                    Kind::Custom(op) => op,
                    Kind::Fit(fit) => fit,
                }
            }

            fn read(name: &str, table: &mut Table) -> Result<Self> {
                let op = match name {
                    $(stringify!($name) => ops::$name::read(table).map(Self::from),)*
                    _ => {
                        let names = [$(stringify!($name)),*].join(", ");
                        return Err(Error::new(format!("there is no op {name:?}; the ops are {names}")));
                    }
                };
                op.map_err(|error| Error::new(format!("{name}: {error}")))
            }

            fn write(&self, table: &mut Table) -> Result {
                table.set("op", &self.name())?;
                match &self.0 {
                    $(Kind::$name(op) => op.write(table),)*
                    Kind::Fit(_) => Err(Error::new("a spec holds what asks for a fit, not the fit")),
                    Kind::Custom(op) => Err(Error::new(format!(
                        "the custom op {} is Rust code, which a spec cannot hold; \
                         save the pipeline without it",
                        op.0.name()
                    ))),
                }
            }
        }
    };
}

kinds!(
    AutoAugment,
    BigVisionRandAugment,
    CenterCrop,
    CenterResizedCrop,
    CoarseDropout,
    ColorJitter,
    Compose,
    FiveCrop,
    GaussianBlur,
    GaussianNoise,
    Grayscale,
    InceptionCrop,
    Invert,
    Letterbox,
    MixUp,
    Mosaic,
    Normalize,
    NormalizeByFeatures,
    Pad,
    PadIfSmaller,
    PerView,
    RandAugment,
    RandomAdjustSharpness,
    RandomAffine,
    RandomApply,
    RandomAutocontrast,
    RandomChoice,
    RandomCrop,
    RandomDihedral,
    RandomEqualize,
    RandomErasing,
    RandomGainBias,
    RandomGrayscale,
    RandomHSV,
    RandomHorizontalFlip,
    RandomInvert,
    RandomIoUCrop,
    RandomPosterize,
    RandomResize,
    RandomResizedCrop,
    RandomRotation,
    RandomSolarize,
    RandomVerticalFlip,
    RandomZoomOut,
    Resize,
    ScaleJitter,
    Standardize,
    TimmRandAugment,
    TrivialAugmentWide,
    TurnIfTall,
);

/// An op's arguments as a spec holds them. Derived code would not name the argument at fault.
pub(crate) trait Stored: Sized {
    fn read(table: &mut Table) -> Result<Self>;
    fn write(&self, table: &mut Table) -> Result;
}

/// Named arguments.
pub(crate) struct Table(Map<String, Value>);

impl Table {
    pub fn allow(&self, names: &[&str]) -> Result {
        for key in self.0.keys() {
            let known = if names.is_empty() { "none".into() } else { names.join(", ") };
            ensure!(names.contains(&key.as_str()), "unknown argument {key:?}; it takes {known}");
        }
        Ok(())
    }

    pub fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(name).map(serde_json::from_value);
        value.transpose().map_err(|error| Error::new(format!("{name}: {error}")))
    }

    pub fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::new(format!("the argument {name:?} is missing")))
    }

    /// Leaves out what is unset, since TOML has no null.
    pub fn set(&mut self, name: &str, value: &impl Serialize) -> Result {
        let value = serde_json::to_value(value).map_err(|error| Error::new(error.to_string()))?;
        if !value.is_null() {
            self.0.insert(name.into(), value);
        }
        Ok(())
    }
}

impl Serialize for Op {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut table = Table(Map::new());
        self.write(&mut table).map_err(ser::Error::custom)?;
        table.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Op {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let mut table = Map::deserialize(deserializer)?;
        let Some(Value::String(name)) = table.remove("op") else {
            return Err(de::Error::custom(
                "an op needs its name under \"op\", as in { op = \"Resize\", size = 256 }",
            ));
        };
        Self::read(&name, &mut Table(table)).map_err(de::Error::custom)
    }
}
