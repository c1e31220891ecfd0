//! `Int` and `Float` fields.

use infeed_formats::{Feature, FeatureKind};
use infeed_tensor::DType;

use super::cast::Number;
use super::rows::Rows;
use crate::records::Features;
use crate::spec::{Numbers, ensure};
use crate::{Error, Result};

pub(super) struct NumberReader {
    spec: Numbers,
    reads_floats: bool,
    dtype: DType,
    default: Option<Number>,
    pad: Option<Number>,
}

impl NumberReader {
    pub(super) fn ints(spec: &Numbers, boxes: Option<usize>) -> Result<Self> {
        let dtype = spec.dtype.unwrap_or(if spec.one_hot.is_some() {
            DType::Float32
        } else {
            DType::Int64
        });
        ensure((0.0..=1.0).contains(&spec.smoothing), "smoothing must be from 0 to 1")?;
        ensure(
            spec.smoothing == 0.0 || (spec.one_hot.is_some() && dtype.is_float()),
            "smoothing needs one_hot, with the number of classes, and a float dtype",
        )?;
        Self::new(spec, boxes, false, dtype)
    }

    pub(super) fn floats(spec: &Numbers, boxes: Option<usize>) -> Result<Self> {
        ensure(
            spec.offset == 0 && spec.one_hot.is_none() && spec.smoothing == 0.0,
            "offset, one_hot and smoothing are for Int fields",
        )?;
        Self::new(spec, boxes, true, spec.dtype.unwrap_or(DType::Float32))
    }

    /// With `boxes`, the count of the boxes that the field follows, it has a row for each.
    fn new(spec: &Numbers, boxes: Option<usize>, reads_floats: bool, dtype: DType) -> Result<Self> {
        let must_fit = spec.one_hot.is_none().then_some(dtype);
        let constant = |argument, value: &Option<_>| {
            value.as_ref().map(|value| Number::from_spec(argument, value, must_fit)).transpose()
        };
        // Class 0 is a class, so the labels of missing boxes are -1 where the type allows.
        let no_label = boxes.and_then(|_| Number::from_spec("pad", &(-1).into(), must_fit).ok());
        let (default, pad) = (constant("default", &spec.default)?, constant("pad", &spec.pad)?);
        let shape = boxes.into_iter().chain(spec.shape.iter().copied()).collect();
        let pad = pad.or(no_label.filter(|_| !reads_floats));
        Ok(Self { spec: Numbers { shape, ..spec.clone() }, reads_floats, dtype, default, pad })
    }

    /// Whether MixUp and CutMix blend it.
    pub(super) fn is_mixed(&self) -> bool {
        self.spec.mixed.unwrap_or(self.spec.one_hot.is_some())
    }

    pub(super) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.spec.shape.iter().copied().chain(self.spec.one_hot).collect()
    }

    /// The feature, or `None` if the default stands in for it.
    pub(super) fn feature<'a>(&self, features: &Features<'a>) -> Result<Option<Feature<'a>>> {
        let Numbers { feature: name, shape, .. } = &self.spec;
        let kinds = [FeatureKind::Float, FeatureKind::Int];
        let kinds = &kinds[usize::from(!self.reads_floats)..];
        features.unless_defaulted(name, kinds, shape, self.default.is_some())
    }

    pub(super) fn read(
        &self,
        features: &Features,
        boxes_kept: &[bool],
        out: &mut [u8],
    ) -> Result<()> {
        let Numbers { feature: name, shape, truncate, one_hot, follows, .. } = &self.spec;
        let mut cells = out.chunks_exact_mut(self.dtype.size() * one_hot.unwrap_or(1));
        let rows = Rows::new(shape, *truncate, follows.as_ref().map(|_| boxes_kept));
        if let Some(feature) = self.feature(features)? {
            let values = rows.choose(name, feature.len(), self.values(feature))?;
            values.zip(&mut cells).try_for_each(|(value, cell)| self.write(value, cell))?;
        } else {
            let mut defaults = cells.by_ref().take(rows.defaults());
            defaults.try_for_each(|cell| self.write_constant(self.default, cell))?;
        }
        cells.try_for_each(|cell| self.write_constant(self.pad, cell))
    }

    fn values(&self, feature: Feature) -> impl Iterator<Item = Number> {
        let (reads_floats, offset) = (self.reads_floats, i128::from(self.spec.offset));
        let ints = feature.ints().map(move |int| match reads_floats {
            true => Number::Float(int as f64),
            false => Number::Int(i128::from(int) + offset),
        });
        ints.chain(feature.floats().map(|float| Number::Float(float.into())))
    }

    /// Writes a default or padding, which in a one-hot field may be no class at all.
    fn write_constant(&self, constant: Option<Number>, cell: &mut [u8]) -> Result<()> {
        match constant {
            Some(value) if self.spec.one_hot.is_none() || self.class(value).is_some() => {
                self.write(value, cell)
            }
            _ => {
                cell.fill(0);
                Ok(())
            }
        }
    }

    fn class(&self, value: Number) -> Option<usize> {
        usize::try_from(value.as_int()?).ok().filter(|&class| Some(class) < self.spec.one_hot)
    }

    fn write(&self, value: Number, cell: &mut [u8]) -> Result<()> {
        let Some(classes) = self.spec.one_hot else { return value.write(self.dtype, cell) };
        let class = self.class(value).ok_or_else(|| {
            Error::data(format!(
                "the label {value} is not among the classes 0 to {}; raise one_hot, or set \
                 offset=-1 if labels count from 1",
                classes - 1
            ))
        })?;
        let (size, off) = (self.dtype.size(), self.spec.smoothing / classes as f64);
        Number::Float(off).write(self.dtype, &mut cell[..size])?;
        let mut filled = size;
        while filled < cell.len() {
            let more = filled.min(cell.len() - filled);
            cell.copy_within(..more, filled);
            filled += more;
        }
        Number::Float(1.0 - self.spec.smoothing + off)
            .write(self.dtype, &mut cell[class * size..][..size])
    }
}
