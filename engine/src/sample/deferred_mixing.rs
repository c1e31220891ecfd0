//! The mix of a batch that was loaded unmixed, and that a user's function has changed since.
//!
//! An array is treated as the spec's field of its name is, whatever its type and size are now. A new
//! one is a label if it holds floats with at most one axis for each sample.

use std::ops::Range;

use infeed_augment::{Key, Layout, Scratch};
use infeed_tensor::{Array, DType, Size};

use super::mixing::Treatment;
use super::{Group, Mixing, Recipe, in_field};
use crate::spec::ensure;
use crate::{Error, Result};

const BLENDABLE: [DType; 5] =
    [DType::UInt8, DType::UInt16, DType::Float16, DType::BFloat16, DType::Float32];

impl Recipe {
    /// Mixes the groups that have these keys, and adds the fields of partners and weights.
    pub(crate) fn mix_arrays(
        &self,
        keys: impl Iterator<Item = Key>,
        valid: &[bool],
        arrays: &mut Vec<(String, Array)>,
    ) -> Result<()> {
        let Some(planned) = self.mixing() else { return Ok(()) };
        let mixing = self.mixing_of(planned, valid.len(), arrays).map_err(|it| it.at("mix"))?;
        let (size, scratch) = (mixing.group_size(), Scratch::new());
        for (number, (key, flags)) in keys.zip(valid.chunks_exact(size)).enumerate() {
            let slots = number * size..(number + 1) * size;
            mixing.mix_with(
                key,
                flags,
                &mut ArrayGroup { arrays, rows: valid.len(), slots },
                &scratch,
            );
        }
        Ok(())
    }

    fn mixing_of(
        &self,
        planned: &Mixing,
        rows: usize,
        arrays: &mut Vec<(String, Array)>,
    ) -> Result<Mixing> {
        let (mut tensors, mut sizes) = (Vec::new(), Vec::new());
        for (index, (name, array)) in arrays.iter().enumerate() {
            let found = self.treatment_of(planned, name, array, &mut sizes).and_then(|found| {
                ensure(
                    found.is_none() || array.shape().first() == Some(&rows),
                    "a function before the mix must give it one row for each sample",
                )?;
                Ok(found)
            });
            tensors.extend(found.map_err(|error| in_field(name, error))?.map(|it| (index, it)));
        }
        let size = *sizes.first().ok_or_else(|| {
            Error::spec("a function before it left no image field; keep the image's name")
        })?;
        ensure(
            sizes.iter().all(|&other| other == size),
            "a function before it left images and masks of different sizes",
        )?;
        for &(output, treatment) in &planned.tensors {
            let name = self.shapes[output].name();
            let (treatment, dtype, shape) = match treatment {
                Treatment::Weight => (treatment, DType::Float32, vec![rows]),
                Treatment::Partner(source) => {
                    let source = self.shapes[source].name();
                    let is_source = |it: &(String, Array)| {
                        it.0 == source && it.1.shape().first() == Some(&rows)
                    };
                    let index = arrays.iter().position(is_source).ok_or_else(|| {
                        let cause = format!("a function left it no rows of {source:?} to follow");
                        in_field(name, Error::spec(cause))
                    })?;
                    let array = &arrays[index].1;
                    (Treatment::Partner(index), array.dtype(), array.shape().to_vec())
                }
                _ => continue,
            };
            let zeros = vec![0; shape.iter().product::<usize>() * dtype.size()];
            let array = Array::from_bytes(dtype, &shape, &zeros)
                .ok_or_else(|| in_field(name, Error::spec("there is no memory for it")))?;
            tensors.push((arrays.len(), treatment));
            arrays.push((name.into(), array));
        }
        Mixing::of_tensors(planned.mixer, size, tensors)
    }

    /// Also notes the array's size, if it has pixels.
    fn treatment_of(
        &self,
        planned: &Mixing,
        name: &str,
        array: &Array,
        sizes: &mut Vec<Size>,
    ) -> Result<Option<Treatment>> {
        let (dtype, shape) = (array.dtype(), array.shape());
        let Some(declared) = self.shapes.iter().position(|field| field.name() == name) else {
            ensure(
                shape.len() <= 2,
                "a function before the mix added it, and it may be an image, a mask or neither; \
                 declare a field of that name and kind, and let the function replace it",
            )?;
            let is_label = dtype.is_float() && !shape.is_empty();
            return is_label.then(|| Treatment::label(dtype)).transpose();
        };
        let treatment = planned.tensors.iter().find(|it| it.0 == declared).map(|it| it.1);
        let (treatment, layout) = match treatment {
            Some(Treatment::Image(_, layout)) => (Treatment::Image(dtype, layout), layout),
            Some(Treatment::Mask(_)) => (Treatment::Mask(dtype), Layout::ChannelsLast),
            Some(Treatment::Label(_)) => return Treatment::label(dtype).map(Some),
            _ => return Ok(None),
        };
        ensure(
            BLENDABLE.contains(&dtype) || !planned.mixer.blends(),
            format_args!("a function made it {dtype}, which cannot be blended; give float32"),
        )?;
        // If both the size and the channels are new, the function has probably moved the axes.
        let before = self.shapes[declared].shape();
        let (now, then) = (axes(shape, layout), axes(before, layout));
        let kept = now.zip(then).filter(|(now, then)| now.0 == then.0 || now.1 == then.1);
        let ((size, _), _) = kept.filter(|_| !shape.contains(&0)).ok_or_else(|| {
            Error::spec(format!(
                "a function changed each sample from {:?} to {:?}; it may change the size or the \
                 channels, but the axes must stay as the field's layout has them",
                &before[1..],
                shape.get(1..).unwrap_or_default(),
            ))
        })?;
        sizes.push(size);
        Ok(Some(treatment))
    }
}

/// The size and the channels of a batch of images or masks.
fn axes(shape: &[usize], layout: Layout) -> Option<(Size, usize)> {
    match (shape, layout) {
        (&[_, height, width], _) => Some((Size::new(height, width), 1)),
        (&[_, height, width, channels], Layout::ChannelsLast)
        | (&[_, channels, height, width], Layout::ChannelsFirst) => {
            Some((Size::new(height, width), channels))
        }
        _ => None,
    }
}

struct ArrayGroup<'a> {
    arrays: &'a mut [(String, Array)],
    rows: usize,
    slots: Range<usize>,
}

impl Group for ArrayGroup<'_> {
    fn tensor(&mut self, index: usize) -> &mut [u8] {
        let bytes = self.arrays[index].1.as_bytes_mut().expect("the arrays are not shared");
        let len = bytes.len() / self.rows;
        &mut bytes[self.slots.start * len..self.slots.end * len]
    }
}
