//! Making one sample of a plan: reading it, changing its images and renaming its features.

use infeed_catalog::{Sample, Values};
use infeed_codec::Format;
use infeed_engine::{Error, Result};
use infeed_formats::names::{IMAGE, TOKENS};
use infeed_formats::{Example, FeatureType};

use super::Plan;
use crate::bad_data;
use crate::convert::images::{Changed, Fault, ImageConverter, Role, encode_raw};
use crate::convert::options::ImageFormat;
use crate::records::image_error;

/// A finished sample.
pub struct Converted {
    pub sample: Sample,
    /// For each feature that is one JPEG.
    pub seek_points: Vec<(String, Vec<u8>)>,
    /// What may be wrong with its annotations.
    pub doubt: Option<&'static str>,
}

impl Plan {
    /// Reads and converts one row. An error of the data means that this row alone is bad.
    pub fn make(&self, row: usize, converter: &mut ImageConverter) -> Result<Converted> {
        let (mut sample, doubt) = self.load(row)?;
        if let Some(tokenizer) = &self.tokenizer {
            let text = self.catalog.columns[&tokenizer.caption].text(row).unwrap_or_default();
            let ids = tokenizer.vocabulary.encode(&text).into_iter().map(i64::from);
            sample.features.insert(TOKENS.into(), Values::Ints(ids.collect()));
        }
        let wants_points = self.options.seek_points && self.options.output_format.holds_examples();
        let (mut seek_points, mut changes) = (Vec::new(), Vec::new());
        // Beside another image, an empty one stands for one that the sample does not have.
        let has_image = self.catalog.images.iter().any(|name| {
            matches!(sample.features.get(name), Some(Values::Bytes(all)) if all.iter().any(|it| !it.is_empty()))
        });
        for name in &self.catalog.images {
            let role = match (self.types.get(name), changes.first()) {
                (Some(FeatureType::Mask), Some((_, Changed { placement, .. }))) => {
                    Role::Mask(placement.for_annotations(&sample).orientation)
                }
                (Some(FeatureType::Mask), None) => Role::Mask(Default::default()),
                _ => Role::Picture,
            };
            let Some(Values::Bytes(images)) = sample.features.get_mut(name) else { continue };
            let seeks = wants_points && images.len() == 1;
            for image in images.iter_mut().filter(|image| !(has_image && image.is_empty())) {
                let points =
                    (self.convert_image((name, role), image, seeks, converter, &mut changes))
                        .map_err(|fault| image_error(self.describe(row, name), &*fault))?;
                seek_points.extend(points.map(|points| (self.renamed(name).to_owned(), points)));
            }
        }
        if let Some((_, first)) = changes.first() {
            first.placement.update(&mut sample, &self.types, &self.catalog.images)?;
            self.describe_encoding(&mut sample, &changes, converter)
                .map_err(|fault| bad_data(self.catalog.describe(row), fault))?;
        }
        if !self.renames.is_empty() {
            let features = std::mem::take(&mut sample.features).into_iter();
            sample.features =
                features.map(|(name, it)| (self.renamed(&name).to_owned(), it)).collect();
        }
        Ok(Converted { sample, seek_points, doubt })
    }

    /// A row with encoded images and drawn masks, and what may be wrong with its annotations.
    fn load(&self, row: usize) -> Result<(Sample, Option<&'static str>)> {
        let is_verbatim = !self.options.changes_images() && self.options.rename.is_empty();
        let mut sample = self.catalog.load(row, is_verbatim).map_err(Error::storage)?;
        let fail = |cause: String| bad_data(self.catalog.describe(row), cause);
        if let Some(name) =
            self.found.required.as_ref().filter(|&name| !sample.features.contains_key(name))
        {
            return Err(fail(format!("{name:?} holds no bytes; embed the images")));
        }
        for name in &self.found.raw_images {
            encode_raw(&mut sample, name)
                .map_err(|fault| fail(format!("feature {name:?}: {fault}")))?;
        }
        let Some(annotations) = &self.annotations else { return Ok((sample, None)) };
        let as_example = |payload| Example::parse(payload).expect("we wrote it");
        let payload = sample.clone().into_payload();
        let findings = annotations.examine(&as_example(&payload)).map_err(fail)?;
        let added = findings.features.encode();
        sample.features.extend(Sample::of(&as_example(&added)).features);
        // What a mask was drawn from cannot follow the pixels.
        if let Some(drawing) = annotations
            .drawing
            .as_ref()
            .filter(|it| self.options.changes_images() && it.source() != it.feature())
        {
            sample.features.remove(drawing.source());
        }
        Ok((sample, findings.doubt))
    }

    fn convert_image<'n>(
        &self,
        (name, role): (&'n str, Role),
        image: &mut Vec<u8>,
        wants_points: bool,
        converter: &mut ImageConverter,
        changes: &mut Vec<(&'n str, Changed)>,
    ) -> Result<Option<Vec<u8>>, Fault> {
        if self.options.changes_images() {
            let mut changed = converter.change(role, image, &self.options)?;
            let bytes = changed.bytes.take();
            changes.push((name, changed));
            if let Some(bytes) = bytes {
                *image = bytes;
                let is_raw = self.options.format == Some(ImageFormat::Raw);
                if is_raw || !wants_points || Format::of(image) != Some(Format::Jpeg) {
                    return Ok(None);
                }
            }
        }
        converter.check(image, wants_points)
    }

    /// Corrects what a record says of its image's format, and gives raw pixels their shape.
    fn describe_encoding(
        &self,
        sample: &mut Sample,
        changes: &[(&str, Changed)],
        converter: &ImageConverter,
    ) -> Result<(), Fault> {
        let (first_name, first) = &changes[0];
        let is_raw = self.options.format == Some(ImageFormat::Raw);
        if let (Some(_), Values::Bytes(images)) =
            (sample.text("image/format"), &sample.features[*first_name])
        {
            let format = Format::of(&images[0]).filter(|_| !is_raw).map_or("raw", Format::name);
            sample
                .features
                .insert("image/format".into(), Values::Bytes(vec![format.to_lowercase().into()]));
        }
        let shape = |image: &Changed, stacked: usize| {
            let size = image.placement.output;
            Values::Ints(
                [size.height, size.width, image.channels * stacked].map(|n| n as i64).into(),
            )
        };
        if is_raw && self.options.layout.stack.is_empty() {
            sample
                .features
                .extend(changes.iter().map(|(name, it)| (format!("{name}_shape"), shape(it, 1))));
        } else if is_raw {
            if changes
                .iter()
                .any(|(_, it)| (shape(it, 1), it.dtype) != (shape(first, 1), first.dtype))
            {
                return Err(
                    "the files of its stack differ in size or depth; use --resize and --square"
                        .into(),
                );
            }
            let parts =
                changes.iter().filter_map(|(name, _)| match sample.features.remove(*name)? {
                    Values::Bytes(mut images) => images.pop(),
                    _ => None,
                });
            let stacked = converter.stack(&parts.collect::<Vec<_>>(), first)?;
            sample.features.insert(IMAGE.into(), Values::Bytes(vec![stacked]));
            sample.features.insert(format!("{IMAGE}_shape"), shape(first, changes.len()));
        }
        Ok(())
    }

    fn describe(&self, row: usize, feature: &str) -> String {
        match self.catalog.files_of(row).find(|(name, _)| *name == feature) {
            Some((_, blob)) => self.catalog.blobs.describe(blob),
            None => format!("{}: feature {feature:?}", self.catalog.describe(row)),
        }
    }
}
