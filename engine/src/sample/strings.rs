//! `Bytes` fields.

use infeed_formats::{Feature, FeatureKind};

use super::values_kept;
use crate::records::Features;
use crate::{Bytes, Result};

pub(super) struct StringReader {
    pub(super) name: String,
    /// Strings in a slot.
    pub(super) count: usize,
    spec: Bytes,
}

impl StringReader {
    pub(super) fn new(name: &str, spec: &Bytes) -> Self {
        Self { name: name.into(), count: spec.shape.iter().product(), spec: spec.clone() }
    }

    /// The feature, or `None` if the default stands in for it.
    pub(super) fn feature<'a>(&self, features: &Features<'a>) -> Result<Option<Feature<'a>>> {
        let Bytes { feature: name, shape, default, .. } = &self.spec;
        let feature = features.get_of_kind(name, &[FeatureKind::Bytes])?;
        match feature.filter(|feature| !shape.is_empty() || !feature.is_empty()) {
            None if default.is_none() => {
                Err(features.missing(name, "check the name, or give a default"))
            }
            feature => Ok(feature),
        }
    }

    pub(super) fn read(&self, features: &Features, out: &mut Vec<Vec<u8>>) -> Result<()> {
        let Bytes { feature: name, shape, default, truncate } = &self.spec;
        let end = out.len() + self.count;
        match self.feature(features)? {
            Some(feature) => {
                let kept = values_kept(name, feature.len(), shape, *truncate)?;
                out.extend(feature.bytes().take(kept).map(<[u8]>::to_vec));
                out.resize(end, Vec::new());
            }
            None => out.resize(end, default.clone().unwrap_or_default().into_bytes()),
        }
        Ok(())
    }
}
