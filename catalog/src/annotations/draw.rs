//! Masks that are stored as run lengths or as polygons, drawn as PNG files.

use std::ops::Range;

use infeed_codec::{Options, encode_png};
use infeed_formats::Example;
use infeed_formats::names::{LABEL, MASK, OBJECT_LABEL};
use infeed_tensor::{DType, Pixels, Size};
use serde::{Deserialize, Serialize};

use super::shapes::{coco_runs, listed_runs};

/// The JSON of each object's shape.
pub const SEGMENTATION: &str = "image/object/segmentation";
/// Whether each object is a crowd.
pub const CROWD: &str = "image/object/is_crowd";
/// A mask for each object.
const INSTANCES: &str = "image/object/mask";
/// What crowds are drawn as, since `Mask` ignores it by default.
pub const IGNORED: u16 = 255;

/// How a dataset's masks are made.
#[derive(Clone, Serialize, Deserialize)]
pub enum Drawing {
    /// From a table's column. A run's pixels get its row's label plus `first_class`, or else 1.
    Runs { feature: String, is_by_row: bool, first_class: i64 },
    /// From COCO's shapes: all in one mask, each as its label plus 1, or a mask for each.
    Shapes { as_instances: bool },
}

impl Drawing {
    /// The feature that it makes.
    pub fn feature(&self) -> &'static str {
        if matches!(self, Self::Shapes { as_instances: true }) { INSTANCES } else { MASK }
    }

    /// The feature that it is made from.
    pub fn source(&self) -> &str {
        if let Self::Runs { feature, .. } = self { feature } else { SEGMENTATION }
    }

    /// Polygons are in the pixels of the `stated` size, or else in fractions.
    pub(super) fn draw(
        &self,
        example: &Example,
        size: Size,
        stated: Option<Size>,
    ) -> Result<(&'static str, Vec<Vec<u8>>), String> {
        if size.area() as u64 > Options::default().max_pixels {
            return Err(format!("the image is {size}, which is too large to draw a mask for"));
        }
        let ints =
            |name| example.get(name).into_iter().flat_map(|it| it.ints()).collect::<Vec<_>>();
        let sources = example.get(self.source()).into_iter().flat_map(|it| it.bytes());
        let sources = sources.map(String::from_utf8_lossy).enumerate();
        let value = |label: i64| {
            u16::try_from(label).map_err(|_| format!("a mask cannot hold the label {label}"))
        };
        let (mut canvas, mut masks) = (Canvas::new(size), Vec::new());
        let (labels, crowds) =
            (ints(if let Self::Runs { .. } = self { LABEL } else { OBJECT_LABEL }), ints(CROWD));
        for (at, source) in sources {
            let label = labels.get(at).or(labels.first());
            match *self {
                Self::Runs { is_by_row, first_class, .. } => {
                    let value =
                        label.map_or(Ok(1), |label| value(label.saturating_add(first_class)))?;
                    canvas.paint(&listed_runs(&source, size)?, is_by_row, value);
                }
                Self::Shapes { as_instances: true } => {
                    canvas.paint(&coco_runs(&source, size, stated)?, false, 1);
                    masks.push(std::mem::replace(&mut canvas, Canvas::new(size)).into_png()?);
                }
                Self::Shapes { .. } => {
                    let value = if crowds.get(at) == Some(&1) {
                        IGNORED
                    } else {
                        value(label.map_or(1, |it| it + 1))?
                    };
                    canvas.paint(&coco_runs(&source, size, stated)?, false, value);
                }
            }
        }
        if self.feature() == MASK {
            masks.push(canvas.into_png()?);
        }
        Ok((self.feature(), masks))
    }
}

struct Canvas {
    size: Size,
    labels: Vec<u16>,
}

impl Canvas {
    fn new(size: Size) -> Self {
        Self { size, labels: vec![0; size.area()] }
    }

    fn paint(&mut self, runs: &[Range<usize>], is_by_row: bool, value: u16) {
        let Size { height, width } = self.size;
        for at in runs.iter().cloned().flatten() {
            self.labels[if is_by_row { at } else { at % height * width + at / height }] = value;
        }
    }

    fn into_png(self) -> Result<Vec<u8>, String> {
        let (dtype, bytes): (_, Vec<_>) = match self.labels.iter().any(|&label| label > 255) {
            true => (DType::UInt16, self.labels.iter().flat_map(|it| it.to_ne_bytes()).collect()),
            false => (DType::UInt8, self.labels.iter().map(|&it| it as u8).collect()),
        };
        encode_png(Pixels::packed(&bytes, dtype, self.size, 1)).map_err(|error| error.to_string())
    }
}
