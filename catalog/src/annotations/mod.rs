//! Holding a sample's boxes, points and masks to its image.
//!
//! This needs the image's header, so it is done as the sample is read, and not when it is listed.

mod draw;
mod shapes;
mod types;

use infeed_codec::{Decoder, Options};
use infeed_formats::names::UPRIGHT;
use infeed_formats::{Example, ExampleBuilder, FeatureType, FeatureTypes};
use infeed_tensor::Size;
use serde::{Deserialize, Serialize};

pub use self::draw::{CROWD, Drawing, IGNORED, SEGMENTATION};
pub use self::types::{
    LARGEST_FRACTION, SIZE_NAMES, declared_types, faulty_box, has_type, may_hold_coordinates,
    numbers_in, numbers_of, with_usual_types,
};
use crate::Frame;

const UNKNOWN_FRAME: &str = "the photo has an EXIF orientation, and nothing shows which way up its annotations were \
    drawn; they are taken to be on the pixels as stored, which --frame upright changes";
const OTHER_SIZE: &str =
    "the image has another size than its annotations state, so they may not fit it";

/// What a dataset's samples have, beside their images.
#[derive(Clone, Serialize, Deserialize)]
pub struct Annotations {
    /// The feature of the image that they are on.
    pub image: String,
    pub types: FeatureTypes,
    pub drawing: Option<Drawing>,
    pub frame: Option<Frame>,
    /// Whether a stated size is known to be the image's, so that another is an error.
    pub has_exact_sizes: bool,
}

/// What a look at a sample's image gave.
#[derive(Default)]
pub struct Findings {
    /// Drawn masks, and which way up the annotations are.
    pub features: ExampleBuilder,
    /// What may be wrong.
    pub doubt: Option<&'static str>,
}

impl Annotations {
    /// Fails if they cannot belong to the image. A broken image is left for its decoder to report.
    pub fn examine(&self, example: &Example) -> Result<Findings, String> {
        let (mut findings, mut decoder) = (Findings::default(), Decoder::new());
        let mut sizes_of = |feature: &str| {
            let bytes = example.get(feature)?.bytes().next()?;
            let mut open = |apply_exif_orientation| {
                let options =
                    Options { apply_exif_orientation, max_pixels: u64::MAX, ..Options::default() };
                decoder
                    .open(bytes, options)
                    .ok()
                    .map(|it| (it.size(), it.orientation().is_upright()))
            };
            let (upright, is_upright) = open(true)?;
            Some((if is_upright { upright } else { open(false)?.0 }, upright, is_upright))
        };
        let Some((stored, upright, is_upright)) = sizes_of(&self.image) else {
            return Ok(findings);
        };
        let masks = self.types.iter().filter(|it| *it.1 == FeatureType::Mask);
        let mask = masks.into_iter().find_map(|(name, _)| sizes_of(name));
        let stated = mask.map(|(_, upright, _)| upright).or_else(|| self.stated_size(example));
        // Fractions also fit an image that was scaled after they were drawn.
        let is_scalable = mask.is_none() && !self.has_pixels(example);
        let fits = |size: Size| {
            stated.is_none_or(|it| it == size || is_scalable && has_same_shape(it, size))
        };
        let marked = example.get(UPRIGHT).and_then(|it| it.ints().next());
        let marked = marked.map(|flag| if flag == 0 { Frame::Stored } else { Frame::Upright });
        let frame = match (fits(stored), fits(upright), stated) {
            (true, false, _) => Frame::Stored,
            (false, true, _) => Frame::Upright,
            (false, false, Some(stated)) if self.has_exact_sizes => {
                let what =
                    if mask.is_some() { "its mask is" } else { "its annotations are for one of" };
                return Err(format!(
                    "the image is {stored}, but {what} {stated}; correct one of them"
                ));
            }
            (is_fitting, ..) => {
                // A mask with a tag of its own was saved as the photo was.
                let known =
                    marked.or(self.frame).or(mask.filter(|it| !it.2).map(|_| Frame::Upright));
                let is_open = known.is_none() && !is_upright && self.has_geometry(example);
                findings.doubt =
                    if is_fitting { is_open.then_some(UNKNOWN_FRAME) } else { Some(OTHER_SIZE) };
                known.unwrap_or(Frame::Stored)
            }
        };
        if !is_upright {
            findings.features = findings.features.ints(UPRIGHT, [(frame == Frame::Upright).into()]);
        }
        if let Some(drawing) = &self.drawing {
            let size = if frame == Frame::Upright { upright } else { stored };
            let (feature, masks) = drawing.draw(example, size, stated)?;
            findings.features = findings.features.bytes(feature, masks);
        }
        findings.doubt = findings.doubt.or_else(|| faulty_box(example, &self.types));
        Ok(findings)
    }

    /// `width` and `height` may be a box's own.
    fn stated_size(&self, example: &Example) -> Option<Size> {
        let is_typed = |name| has_type(&self.types, name);
        let side = |name| {
            Some(*numbers_of(example, name).filter(|_| !is_typed(name))?.first()? as usize)
                .filter(|&it| it > 0)
        };
        SIZE_NAMES.iter().find_map(|&[height, width]| Some(Size::new(side(height)?, side(width)?)))
    }

    fn coordinates<'a>(&'a self, example: &'a Example) -> impl Iterator<Item = f64> + 'a {
        let placed = self.types.iter().filter(|it| it.1.is_boxes() || *it.1 == FeatureType::Points);
        placed
            .flat_map(|(names, _)| names.split(','))
            .flat_map(|name| numbers_of(example, name))
            .flatten()
    }

    fn has_pixels(&self, example: &Example) -> bool {
        matches!(self.drawing, Some(Drawing::Runs { .. }))
            || self.coordinates(example).any(|it| it > LARGEST_FRACTION)
    }

    fn has_geometry(&self, example: &Example) -> bool {
        let names = self.types.keys().flat_map(|names| names.split(','));
        self.drawing.is_some()
            || names.filter_map(|name| example.get(name)).any(|it| !it.is_empty())
    }
}

/// To within the pixel that scaling rounds to.
fn has_same_shape(a: Size, b: Size) -> bool {
    let [ah, aw, bh, bw] = [a.height, a.width, b.height, b.width].map(|side| side as f64);
    (ah * bw - bh * aw).abs() <= ah.max(aw).max(bh).max(bw)
}
