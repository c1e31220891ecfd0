//! `Int` and `Float` fields.

use std::collections::HashMap;
use std::ops::ControlFlow;

use infeed_augment::Key;
use infeed_formats::{Feature, FeatureKind};
use infeed_tensor::DType;

use super::cast::{self, Number};
use super::rows::Rows;
use crate::records::Features;
use crate::spec::{Numbers, ensure};
use crate::{Error, Result};

pub(super) struct NumberReader {
    pub(super) spec: Numbers,
    reads_floats: bool,
    dtype: DType,
    default: Option<Number>,
    pad: Option<Number>,
    /// The position of each class, by its name.
    classes: HashMap<Vec<u8>, i128>,
}

impl NumberReader {
    pub(super) fn ints(spec: &Numbers, boxes: Option<usize>) -> Result<Self> {
        let dtype = spec.dtype.unwrap_or(if spec.one_hot.or(spec.multi_hot).is_some() {
            DType::Float32
        } else {
            DType::Int64
        });
        ensure((0.0..=1.0).contains(&spec.smoothing), "smoothing must be from 0 to 1")?;
        ensure(
            spec.smoothing == 0.0 || (spec.one_hot.is_some() && dtype.is_float()),
            "smoothing needs one_hot, with the number of classes, and a float dtype",
        )?;
        ensure(
            spec.multi_hot.is_none()
                || spec.one_hot.is_none() && spec.shape.is_empty() && boxes.is_none(),
            "multi_hot takes a list of any length, so leave one_hot, shape and follows out",
        )?;
        Self::new(spec, boxes, false, dtype)
    }

    pub(super) fn floats(spec: &Numbers, boxes: Option<usize>) -> Result<Self> {
        ensure(
            spec.offset == 0 && spec.one_hot.is_none() && spec.smoothing == 0.0,
            "offset, one_hot and smoothing are for Int fields",
        )?;
        ensure(
            spec.multi_hot.is_none() && spec.classes.is_empty(),
            "multi_hot and classes are for Int fields",
        )?;
        Self::new(spec, boxes, true, spec.dtype.unwrap_or(DType::Float32))
    }

    /// With `boxes`, the count of the boxes that the field follows, it has a row for each.
    fn new(spec: &Numbers, boxes: Option<usize>, reads_floats: bool, dtype: DType) -> Result<Self> {
        ensure(!spec.feature.is_empty(), "it needs at least one feature")?;
        let is_stacked = spec.feature.len() > 1;
        ensure(
            !is_stacked || spec.shape.is_empty() && boxes.is_none(),
            "several features give one value each, so leave shape and follows out",
        )?;
        let classes: HashMap<_, _> =
            spec.classes.iter().map(|name| name.clone().into_bytes()).zip(0..).collect();
        ensure(classes.len() == spec.classes.len(), "classes lists a name twice; keep one")?;
        let must_fit = spec.one_hot.or(spec.multi_hot).is_none().then_some(dtype);
        let constant = |argument, value: &Option<_>| {
            value.as_ref().map(|value| Number::from_spec(argument, value, must_fit)).transpose()
        };
        // Class 0 is a class, so the labels of missing boxes are -1 where the type allows.
        let no_label = boxes.and_then(|_| Number::from_spec("pad", &(-1).into(), must_fit).ok());
        let (default, pad) = (constant("default", &spec.default)?, constant("pad", &spec.pad)?);
        let rows = boxes.or(is_stacked.then_some(spec.feature.len()));
        let shape = rows.into_iter().chain(spec.shape.iter().copied()).collect();
        let pad = pad.or(no_label.filter(|_| !reads_floats));
        Ok(Self {
            spec: Numbers { shape, ..spec.clone() },
            reads_floats,
            dtype,
            default,
            pad,
            classes,
        })
    }

    /// Whether MixUp and CutMix blend it.
    pub(super) fn is_mixed(&self) -> bool {
        self.spec.mixed.unwrap_or(self.class_count().is_some())
    }

    pub(super) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        let rows = self.spec.shape.iter().copied().filter(|_| self.spec.multi_hot.is_none());
        rows.chain(self.class_count()).collect()
    }

    fn class_count(&self) -> Option<usize> {
        self.spec.one_hot.or(self.spec.multi_hot)
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        self.spec.feature.iter().try_for_each(|name| self.feature(features, name).map(drop))
    }

    /// The feature, or `None` if the default stands in for it.
    fn feature<'a>(&self, features: &Features<'a>, name: &str) -> Result<Option<Feature<'a>>> {
        use FeatureKind::{Bytes, Float, Int};
        let kinds = match (self.reads_floats, self.classes.is_empty()) {
            (true, _) => &[Float, Int][..],
            (false, true) => &[Int],
            (false, false) => &[Bytes, Int],
        };
        let list = self.spec.multi_hot.as_slice();
        let shape =
            if list.is_empty() && self.spec.feature.len() == 1 { &self.spec.shape } else { list };
        features.unless_defaulted(name, kinds, shape, self.default.is_some())
    }

    pub(super) fn read(
        &self,
        features: &Features,
        boxes_kept: &[bool],
        out: &mut [u8],
    ) -> Result<()> {
        let Numbers { feature: names, shape, truncate, follows, multi_hot, .. } = &self.spec;
        let name = match &names[..] {
            _ if multi_hot.is_some() => return self.read_multi_hot(features, out),
            [name] => name,
            _ => return self.read_stacked(features, out),
        };
        let rows = Rows::new(shape, *truncate, follows.as_ref().map(|_| boxes_kept));
        let Some(feature) = self.feature(features, name)? else {
            let (defaults, padding) = out.split_at_mut(rows.defaults() * self.cell_len());
            self.fill(self.default, defaults)?;
            return self.fill(self.pad, padding);
        };
        let len = feature.len();
        let (values, padding) = out.split_at_mut(rows.values_kept(name, len)? * self.cell_len());
        if !self.classes.is_empty() {
            self.write_one_by_one(
                rows.choose(name, len, self.labels(feature)?.into_iter())?,
                values,
            )?;
        } else if !self.write_in_bulk(feature, values) {
            self.write_one_by_one(rows.choose(name, len, self.values(feature))?, values)?;
        }
        self.fill(self.pad, padding)
    }

    /// Whether each stored value of one feature gives one value.
    pub(super) fn is_plain(&self) -> bool {
        self.spec.feature.len() == 1 && self.class_count().is_none() && self.classes.is_empty()
    }

    /// A digest of all that decides [`list_len`](Self::list_len), but for the feature's name.
    pub(super) fn length_key(&self) -> Key {
        Key::new(self.reads_floats.into()).named("list").with(self.default.is_some().into())
    }

    /// The length of a plain list, however long.
    pub(super) fn list_len(&self, features: &Features) -> Result<usize> {
        Ok(self.feature(features, &self.spec.feature[0])?.map_or(0, |feature| feature.len()))
    }

    /// Replaces `out` with all of a plain list. Returns false if the default stands in for it.
    pub(super) fn read_list(&self, features: &Features, out: &mut Vec<u8>) -> Result<bool> {
        let Some(feature) = self.feature(features, &self.spec.feature[0])? else {
            out.resize(self.cell_len(), 0);
            return self.fill(self.default, out).map(|()| false);
        };
        out.resize(feature.len() * self.cell_len(), 0);
        if !self.write_in_bulk(feature, out) {
            self.write_one_by_one(self.values(feature), out)?;
        }
        Ok(true)
    }

    pub(super) fn pad(&self, cells: &mut [u8]) -> Result<()> {
        self.fill(self.pad, cells)
    }

    fn read_stacked(&self, features: &Features, out: &mut [u8]) -> Result<()> {
        for (name, cell) in self.spec.feature.iter().zip(out.chunks_exact_mut(self.cell_len())) {
            match self
                .feature(features, name)?
                .map(|feature| self.labels(feature))
                .transpose()?
                .as_deref()
            {
                None => self.fill(self.default, cell)?,
                Some(&[value]) => self.write(value, cell)?,
                Some(values) => {
                    return Err(Error::data(format!(
                        "feature {name:?} holds {} values, but one of several features must hold one",
                        values.len()
                    )));
                }
            }
        }
        Ok(())
    }

    fn read_multi_hot(&self, features: &Features, out: &mut [u8]) -> Result<()> {
        out.fill(0);
        for name in &self.spec.feature {
            let labels = match self.feature(features, name)? {
                Some(feature) => self.labels(feature)?,
                None => self.default.into_iter().filter(|&it| self.class(it).is_some()).collect(),
            };
            for label in labels {
                Number::Int(1).write(
                    self.dtype,
                    &mut out[self.class_of(label)? * self.dtype.size()..][..self.dtype.size()],
                )?;
            }
        }
        Ok(())
    }

    /// The values, or with `classes` the position of each.
    fn labels(&self, feature: Feature) -> Result<Vec<Number>> {
        if self.classes.is_empty() {
            return Ok(self.values(feature).collect());
        }
        let position = |name: infeed_formats::Cell| match self.classes.get(&*name.bytes()) {
            Some(position) => Ok(Number::Int(position + i128::from(self.spec.offset))),
            None => Err(Error::data(format!(
                "{:?} is not among the classes; add it, or filter such records out",
                name.text()
            ))),
        };
        feature.cells().map(position).collect()
    }

    /// The bytes that one stored value becomes.
    fn cell_len(&self) -> usize {
        self.dtype.size() * self.spec.one_hot.unwrap_or(1)
    }

    /// Fills `out` with the leading values if they are a plain list that clearly fits. All else,
    /// errors included, is left to [`write_one_by_one`](Self::write_one_by_one).
    fn write_in_bulk(&self, feature: Feature, mut out: &mut [u8]) -> bool {
        let (Numbers { one_hot, follows, offset, .. }, dtype) = (&self.spec, self.dtype);
        if one_hot.is_some() || follows.is_some() || self.reads_floats && !dtype.is_float() {
            return false;
        }
        let mut write = |count: usize, write_values: &dyn Fn(&mut [u8]) -> bool| {
            let len = out.len().min(count * dtype.size());
            let fits = out.split_off_mut(..len).is_some_and(write_values);
            if fits && !out.is_empty() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(fits)
            }
        };
        let outcome = match feature.kind() {
            Some(FeatureKind::Float) => feature.visit_floats(|some| {
                write(some.len(), &|out| cast::write_floats(some, dtype, out))
            }),
            _ => feature.visit_ints(|some| {
                write(some.len(), &|out| cast::write_ints(some, *offset, dtype, out))
            }),
        };
        outcome == ControlFlow::Break(true)
    }

    fn write_one_by_one(&self, values: impl Iterator<Item = Number>, out: &mut [u8]) -> Result<()> {
        let cells = out.chunks_exact_mut(self.cell_len());
        values.zip(cells).try_for_each(|(value, cell)| self.write(value, cell))
    }

    fn values(&self, feature: Feature) -> impl Iterator<Item = Number> {
        let (reads_floats, offset) = (self.reads_floats, i128::from(self.spec.offset));
        let ints = feature.ints().map(move |int| match reads_floats {
            true => Number::Float(int as f64),
            false => Number::Int(i128::from(int) + offset),
        });
        ints.chain(feature.floats().map(|float| Number::Float(float.into())))
    }

    /// Fills cells with a default or padding, which in a one-hot field may be no class at all.
    fn fill(&self, constant: Option<Number>, cells: &mut [u8]) -> Result<()> {
        let has_value =
            |&value: &Number| self.spec.one_hot.is_none() || self.class(value).is_some();
        match (constant.filter(has_value), cells.get_mut(..self.cell_len())) {
            (Some(value), Some(first)) => {
                self.write(value, first)?;
                repeat_start(cells, self.cell_len());
            }
            _ => cells.fill(0),
        }
        Ok(())
    }

    fn class(&self, value: Number) -> Option<usize> {
        usize::try_from(value.as_int()?).ok().filter(|&class| Some(class) < self.class_count())
    }

    fn class_of(&self, value: Number) -> Result<usize> {
        self.class(value).ok_or_else(|| {
            Error::data(format!(
                "the label {value} is not among the classes 0 to {}; raise {}, or set \
                 offset=-1 if labels count from 1",
                self.class_count().unwrap_or(1) - 1,
                if self.spec.one_hot.is_some() { "one_hot" } else { "multi_hot" },
            ))
        })
    }

    fn write(&self, value: Number, cell: &mut [u8]) -> Result<()> {
        let Some(classes) = self.spec.one_hot else { return value.write(self.dtype, cell) };
        let class = self.class_of(value)?;
        let (size, off) = (self.dtype.size(), self.spec.smoothing / classes as f64);
        Number::Float(off).write(self.dtype, &mut cell[..size])?;
        repeat_start(cell, size);
        Number::Float(1.0 - self.spec.smoothing + off)
            .write(self.dtype, &mut cell[class * size..][..size])
    }
}

/// Fills `bytes` with copies of their first `filled`.
pub(super) fn repeat_start(bytes: &mut [u8], mut filled: usize) {
    while filled < bytes.len() {
        let more = filled.min(bytes.len() - filled);
        bytes.copy_within(..more, filled);
        filled += more;
    }
}

#[cfg(test)]
mod tests {
    use infeed_formats::{Example, ExampleBuilder};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DTYPES: [DType; 13] = {
        use DType::*;
        [
            Bool, UInt8, UInt16, UInt32, UInt64, Int8, Int16, Int32, Int64, Float16, BFloat16,
            Float32, Float64,
        ]
    };

    fn reader(reads_floats: bool, dtype: DType, offset: i64) -> NumberReader {
        let spec = Numbers { feature: vec!["x".into()], offset, ..Numbers::default() };
        NumberReader::new(&spec, None, reads_floats, dtype).unwrap()
    }

    /// Whether the first `kept` values are written in bulk. If so, they must be the same bytes.
    fn agrees(reader: &NumberReader, record: &ExampleBuilder, kept: usize) -> bool {
        let payload = record.encode();
        let feature = Example::parse(&payload).unwrap().get("x").unwrap();
        let [mut bulk, mut single] = [0x55, 0xaa].map(|it| vec![it; kept * reader.dtype.size()]);
        let is_written = reader.write_in_bulk(feature, &mut bulk);
        if is_written {
            reader.write_one_by_one(reader.values(feature), &mut single).unwrap();
            assert_eq!(
                bulk,
                single,
                "{} of {:?}",
                reader.dtype,
                reader.values(feature).map(|it| it.to_string()).collect::<Vec<_>>()
            );
        }
        is_written
    }

    #[test]
    fn the_ends_of_every_type_are_written_alike_or_left() {
        let edges = (0..64).flat_map(|bits| [-1, 0, 1].map(|by| (1_i64 << bits).wrapping_add(by)));
        for int in edges.flat_map(|int| [int, int.wrapping_neg()]) {
            let record = ExampleBuilder::new().ints("x", [int]);
            for dtype in DTYPES {
                agrees(&reader(true, dtype, 0), &record, 1);
                for offset in [0, 1, -1, i64::MIN, i64::MAX] {
                    agrees(&reader(false, dtype, offset), &record, 1);
                }
            }
        }
        let signalling = f32::from_bits(0x7f80_0001);
        for float in [signalling, f32::NAN, f32::INFINITY, f32::MAX, 65_519.0, 65_520.0, 0.0, 1e-45]
        {
            let record = ExampleBuilder::new().floats("x", [float, -float]);
            DTYPES.into_iter().for_each(|dtype| _ = agrees(&reader(true, dtype, 0), &record, 2));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn lists_are_written_alike_or_left(
            numbers in vec(any::<i64>(), 1..200),
            (shift, offset) in (0..64, -2..3_i64),
            cut: prop::sample::Index,
        ) {
            let ints = ExampleBuilder::new().ints("x", numbers.iter().map(|it| it >> shift));
            let bits = ExampleBuilder::new().ints("x", numbers.iter().map(|it| it & 1));
            let floats = numbers.iter().map(|&it| f32::from_bits(it as u32));
            let floats = ExampleBuilder::new().floats("x", floats);
            let kept = 1 + cut.index(numbers.len());
            for dtype in DTYPES {
                agrees(&reader(false, dtype, offset), &ints, kept);
                agrees(&reader(true, dtype, 0), &ints, kept);
                prop_assert!(agrees(&reader(false, dtype, 0), &bits, kept));
                let is_wide = dtype.is_float() && dtype.size() >= 4;
                prop_assert!(agrees(&reader(true, dtype, 0), &floats, kept) || !is_wide);
            }
        }
    }
}
