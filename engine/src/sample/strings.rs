//! `Bytes` fields.

use infeed_formats::{Feature, FeatureKind};
use infeed_storage::try_copy;

use super::rows::Rows;
use super::{Sample, Workspace};
use crate::records::Features;
use crate::{Bytes, Error, ErrorKind, Result};

/// What a string in a batch costs beside its own bytes.
pub(crate) const STRING_OVERHEAD: usize = 48;

pub(super) struct StringReader {
    pub(super) spec: Bytes,
}

impl StringReader {
    /// With `boxes`, the count of the boxes that the field follows, it has a row for each.
    pub(super) fn new(spec: &Bytes, boxes: Option<usize>) -> Self {
        let shape = boxes.into_iter().chain(spec.shape.iter().copied()).collect();
        Self { spec: Bytes { shape, ..spec.clone() } }
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.spec.shape
    }

    /// The most memory that one slot takes beyond the record's own bytes.
    pub(super) fn overhead(&self) -> usize {
        let default = self.spec.default.as_ref().map_or(0, String::len);
        self.spec.shape.iter().product::<usize>().saturating_mul(STRING_OVERHEAD + default)
    }

    /// The feature, or `None` if the default stands in for it.
    pub(super) fn feature<'a>(&self, features: &Features<'a>) -> Result<Option<Feature<'a>>> {
        let Bytes { feature: name, shape, default, .. } = &self.spec;
        features.unless_defaulted(name, &[FeatureKind::Bytes], shape, default.is_some())
    }

    pub(super) fn read(
        &self,
        samples: &[Sample],
        workspace: &mut Workspace,
        out: &mut Vec<Vec<u8>>,
    ) -> Result<()> {
        let end = out.len() + self.spec.shape.iter().product::<usize>();
        match self.spec.follows {
            None => self.append(&samples[0].features, &[], out)?,
            Some(_) => workspace.for_each_with_boxes(samples, |sample, buffers| {
                self.append(&sample.features, buffers.boxes_kept.of(sample.part), out)
            })?,
        }
        out.resize(end, Vec::new());
        Ok(())
    }

    fn append(
        &self,
        features: &Features,
        boxes_kept: &[bool],
        out: &mut Vec<Vec<u8>>,
    ) -> Result<()> {
        let Bytes { feature: name, shape, default, truncate, follows } = &self.spec;
        let rows = Rows::new(shape, *truncate, follows.as_ref().map(|_| boxes_kept));
        if let Some(feature) = self.feature(features)? {
            for string in rows.choose(name, feature.len(), feature.bytes())? {
                out.push(try_copy(string).map_err(|error| Error::new(ErrorKind::Io, error))?);
            }
        } else {
            out.resize(
                out.len() + rows.defaults(),
                default.clone().unwrap_or_default().into_bytes(),
            );
        }
        Ok(())
    }
}
